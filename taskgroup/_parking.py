"""Putting a thread to sleep, and waking it.

A bell is a plain lock that starts out held and serves for one sleep. The sleeper hangs it where
wakers will look, checks its condition *again*, and only then parks. A waker changes the state
first and rings second. So either the sleeper sees the change or the waker sees the bell.

`threading.Condition` would be shorter, but Ctrl-C inside its Python code can leave its lock held.
Ringing is one call into C and may be repeated, so an interrupted waker just rings again.
"""

import threading
from _thread import LockType as Bell

__all__ = ["Bell", "new_bell", "park", "ring"]

# Python runs signal handlers on the main thread, but does not wake it for a signal that the system
# gave to another thread, for `_thread.interrupt_main`, or on Windows. So it looks up this often.
_SIGNAL_CHECK_SECONDS = 0.05


def new_bell() -> Bell:
    bell = threading.Lock()
    bell.acquire()
    return bell


def park(bell: Bell) -> None:
    """Sleep until `bell` is rung."""
    if threading.get_ident() != threading.main_thread().ident:
        bell.acquire()
        return
    while not bell.acquire(timeout=_SIGNAL_CHECK_SECONDS):
        pass


def ring(bell: Bell) -> None:
    if bell.locked():
        try:  # noqa: SIM105 - a hot path
            bell.release()
        except RuntimeError:  # another waker came first
            pass
