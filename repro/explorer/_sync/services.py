"""The process's own services, which outlive a run: signals, exit, child processes and logging."""

import atexit
import logging
import os
import signal
import subprocess
import sys
import threading
from _thread import get_ident
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from repro.explorer._runtime import CONTROLLED, Run, is_installed, is_standard
from repro.explorer._sync.locks import HandlerLock, RLock
from repro.explorer._sync.patches import Patches, atomically

_real_signal, _real_register, _real_unregister = signal.signal, atexit.register, atexit.unregister
_logging: Any = logging
_subprocess: Any = subprocess
_threading: Any = threading


def _after_fork() -> None:
    """A child has nobody to hand over to, so its one thread becomes an ordinary main thread."""
    controlled = get_ident() in CONTROLLED
    CONTROLLED.clear()
    if controlled:
        _threading._active.clear()
        _threading._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _set_signal(number: int, handler: Any) -> object:
    """The program's main thread is not the interpreter's, and no signal is sent to it."""
    return signal.getsignal(number) if get_ident() in CONTROLLED else _real_signal(number, handler)


def _register(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """The program's own hooks run at the end of its run. A library's is meant for the process."""
    me = CONTROLLED.get(get_ident())
    file = sys._getframe(1).f_code.co_filename
    if me is None or me.atomic or is_standard(file) or is_installed(file):
        return _real_register(function, *args, **kwargs)
    me.run.atexit.append((function, partial(function, *args, **kwargs)))
    return function


def _unregister(function: Callable[..., object], /) -> None:
    if (me := CONTROLLED.get(get_ident())) is not None:
        me.run.atexit[:] = [hook for hook in me.run.atexit if hook[0] != function]
    _real_unregister(function)


REPLACEMENTS: list[tuple[object, object]] = [
    (_real_signal, _set_signal),
    (_real_register, _register),
    (_real_unregister, _unregister),
]


def install(patches: Patches, undo: ExitStack) -> None:
    # It takes a lock each time it polls, and how often that is depends on the child.
    patches.set(subprocess.Popen, "_wait", atomically(_subprocess.Popen._wait))

    def control(handler: Any) -> None:
        real = getattr(handler, "lock", None)
        if isinstance(real, RLock):
            handler.lock = HandlerLock.standing_in_for(getattr(real, "_real", real), "of a handler")

    def create_lock(handler: logging.Handler, real: Any = logging.Handler.createLock) -> None:
        atomically(real)(handler)
        if get_ident() in CONTROLLED:
            control(handler)

    for handler in _handlers():
        control(handler)
    undo.callback(_give_locks_back)
    patches.set(logging.Handler, "createLock", create_lock)
    patches.set(logging.Logger, "addHandler", _replacing(logging.Logger.addHandler))


def _handlers() -> list[Any]:
    return [reference() for reference in list(_logging._handlerList)]


def _give_locks_back() -> None:
    for handler in _handlers():
        if type(getattr(handler, "lock", None)) is HandlerLock:
            handler.lock = handler.lock._real


def _replacing(add: Callable[[logging.Logger, logging.Handler], None]) -> Callable[..., None]:
    """A handler takes the place of those that the same line added in an earlier run."""
    added: dict[object, list[tuple[Run, logging.Handler]]] = {}

    def add_handler(logger: logging.Logger, hdlr: logging.Handler) -> None:
        if (me := CONTROLLED.get(get_ident())) is not None:
            caller = sys._getframe(1)
            earlier = added.setdefault(
                (logger.name, caller.f_code.co_filename, caller.f_lineno), []
            )
            while earlier and earlier[0][0] is not me.run:
                logger.removeHandler(earlier.pop(0)[1])
            earlier.append((me.run, hdlr))
        add(logger, hdlr)

    return add_handler
