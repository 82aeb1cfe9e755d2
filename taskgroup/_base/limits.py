"""The system's limits on threads and on the stack, met where the error can be handled."""

import sys
import threading
from collections.abc import Callable


def new_thread(name: str, target: Callable[..., object], *args: object) -> threading.Thread:
    """A daemon thread, or an ordinary one in a subinterpreter, which refuses daemons."""
    try:
        return threading.Thread(None, target, name, args, daemon=True)
    except RuntimeError:
        return threading.Thread(None, target, name, args, daemon=False)


def refusal_of(start: Callable[[], object]) -> Exception | None:
    """Call `start`, which starts a thread. Returns the error if the system refused, else None."""
    handling = sys.exception()
    try:
        start()
    except (RuntimeError, OSError, MemoryError) as error:
        # Ctrl-C inside `Thread.start` can come out as "release unlocked lock".
        cause = error.__context__
        if isinstance(cause, KeyboardInterrupt | SystemExit) and cause is not handling:
            raise cause from None
        return error
    return None


def need_stack(frames: int) -> None:
    """Raise RecursionError unless `frames` more calls fit, before a step that must not fail."""
    if frames:
        need_stack(frames - 1)
