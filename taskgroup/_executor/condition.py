"""The lock of a future, and the sleep of threads that have no slot to lend."""

import os
import threading
from collections.abc import Callable
from operator import attrgetter

from taskgroup._base import WakeSignal, new_wake_signal, park, wake

# On Windows, Ctrl-C does not wake a thread that waits for a lock, so the main thread must poll.
_POLLS_FOR_CTRL_C = os.name == "nt"


class FutureCondition:
    """As much of `threading.Condition` as a future needs, cheaper, and safer under Ctrl-C.

    `with` goes straight to the lock. In the standard class it goes through Python code, where an
    interrupt can leave the lock held, and the future's worker would then hang.
    """

    __slots__ = ("__enter__", "__exit__", "lock", "signals")
    acquire = property(attrgetter("lock.acquire"))
    release = property(attrgetter("lock.release"))

    def __init__(self) -> None:
        self.lock = lock = threading.RLock()
        self.__enter__, self.__exit__ = lock.__enter__, lock.__exit__
        # It needs no lock: each sleeper adds and removes its own, and both are atomic.
        self.signals: list[WakeSignal] = []

    def notify_all(self) -> None:
        for signal in self.signals.copy():
            wake(signal)

    def sleep(self, done: Callable[[], bool], timeout: float | None) -> None:
        """Sleep until notified, unless `done()`. The caller does not hold the lock."""
        signal = new_wake_signal()
        self.signals.append(signal)
        try:
            if done():
                return
            if _POLLS_FOR_CTRL_C and timeout is None:
                park(signal)
            else:
                signal.acquire(True, -1 if timeout is None else timeout)
        finally:
            self.signals.remove(signal)

    def wait(self, timeout: float | None = None) -> None:
        """Sleep until notified. Only direct calls of the standard future's methods come here."""
        signal = new_wake_signal()
        self.signals.append(signal)
        self.lock.release()
        try:
            signal.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        finally:
            self.lock.acquire()
            self.signals.remove(signal)
