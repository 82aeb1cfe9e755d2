"""Getting a thread out of the program once its run has ended."""

import sys
from _thread import get_ident
from collections.abc import Callable
from types import FrameType
from typing import Any

from repro.explorer._runtime.files import program_frames

# How many more operations an unwinding thread gets before each harsher measure.
_POLITE = 200
_FORCEFUL = 400


class Abort(BaseException):
    """Raised in a controlled thread to unwind it."""


def ignoring_abort(hook: Callable[[Any], object]) -> Callable[[Any], object]:
    """For `sys.unraisablehook`: a run may end inside a finalizer, which is no error of its own."""
    return lambda error: error.exc_type is Abort or hook(error)


def refuse(refusals: int, can_proceed: bool, block: Callable[[], None]) -> None:
    """Stand in for a step after the run's end. Clean-up code may go on, but may not wait."""
    if refusals > _FORCEFUL:
        block()  # Nothing gets it out. The session gives up on it.
    if refusals > _POLITE:
        _raise_in_handler()
    elif can_proceed:
        return
    raise Abort


def _raise_in_handler() -> None:
    """Raise again at the next line of the program: in the `except` clause that would retry."""

    def tracer(frame: FrameType, event: str, arg: object) -> Any:
        if event == "line" and isinstance(sys.exception(), Abort):
            raise Abort
        return tracer

    for frame in program_frames(sys._getframe()):
        frame.f_trace = tracer
    sys.settrace(lambda frame, event, arg: None)


def interrupt(ident: int) -> None:
    """Raise Abort in a thread that takes no steps, as soon as it next runs Python code."""
    import ctypes

    send = ctypes.pythonapi.PyThreadState_SetAsyncExc
    send(ctypes.c_ulong(ident), ctypes.py_object(Abort))
    if sys.version_info < (3, 12):
        # Until some thread takes such an exception, 3.11 keeps a flag up that makes traced code
        # spin. A blocked thread may never take it, so this one does.
        try:
            send(ctypes.c_ulong(get_ident()), ctypes.py_object(Abort))
            while True:
                pass
        except Abort:
            pass
