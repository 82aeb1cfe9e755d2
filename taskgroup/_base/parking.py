"""Putting a thread to sleep, waking it, and holding a lock, in ways that Ctrl-C cannot break.

A wake signal is a plain lock that starts out held and serves for one sleep. The sleeper registers
it where wakers will look, checks its condition *again*, and only then parks. A waker changes the
state first and wakes second. So either the sleeper sees the change or the waker sees the signal.

`threading.Condition` would be shorter, but Ctrl-C inside its Python code can leave its lock held.
Waking is one call into C and may be repeated, so an interrupted waker just wakes again.
"""

import os
import threading
import time
from _thread import LockType as WakeSignal
from _thread import RLock
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

__all__ = ["WakeSignal", "locked", "new_wake_signal", "park", "park_for", "wake"]

R = TypeVar("R")
Ts = TypeVarTuple("Ts")

# Python runs signal handlers on the main thread, but does not wake it for a signal that the system
# gave to another thread, for `_thread.interrupt_main`, or on Windows. So a parked main thread
# wakes this often to let the handlers run.
_SIGNAL_CHECK_SECONDS = 0.05
# The real main thread. The explorer's stand-in for it gets no signals, and must not poll.
_main_ident = threading.main_thread().ident


def new_wake_signal() -> WakeSignal:
    signal = threading.Lock()
    signal.acquire()
    return signal


def park(signal: WakeSignal) -> None:
    """Sleep until `wake(signal)` is called, or return at once if it has been."""
    if threading.get_ident() != _main_ident:
        signal.acquire()
        return
    while not signal.acquire(timeout=_SIGNAL_CHECK_SECONDS):
        pass


def park_for(signal: WakeSignal, seconds: float) -> bool:
    """Like `park`, but for no longer than `seconds`. Returns whether it was woken."""
    on_main = threading.get_ident() == _main_ident
    most = _SIGNAL_CHECK_SECONDS if on_main else threading.TIMEOUT_MAX
    end = time.monotonic() + seconds
    while seconds > most:
        if signal.acquire(timeout=most):
            return True
        seconds = end - time.monotonic()
    return signal.acquire(timeout=max(seconds, 0))


def wake(signal: WakeSignal) -> None:
    """End the sleep on `signal`, or the one that is about to begin. It never blocks."""
    if signal.locked():
        try:  # noqa: SIM105 - a hot path
            signal.release()
        except RuntimeError:  # another waker came first
            pass


def locked(lock: RLock, fn: Callable[[*Ts], R], *args: *Ts) -> R:
    """`with lock: return fn(*args)`, for code that the main thread runs.

    CPython 3.14 handles signals between a `with` statement's `__enter__` and its body, where an
    exception leaves the lock held for good (python/cpython#148874).
    """
    try:
        lock.acquire()
        return fn(*args)
    finally:
        try:  # noqa: SIM105 - a call before the release could be interrupted too
            lock.release()
        except RuntimeError:  # interrupted while it waited for the lock
            pass


def _after_fork() -> None:
    global _main_ident
    _main_ident = threading.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
