"""The lock of a future, and the sleep of threads that have no slot to lend."""

import threading
from collections.abc import Callable
from operator import attrgetter

from taskgroup._base import WakeSignal, new_wake_signal, wake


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
        self.signals: list[
            WakeSignal
        ] = []  # No lock: each sleeper adds and removes its own, atomically.

    def notify_all(self) -> None:
        for signal in self.signals.copy():
            wake(signal)

    def sleep(self, done: Callable[[], bool], timeout: float | None) -> None:
        """Sleep until notified, unless `done()`. The caller does not hold the lock."""
        signal = new_wake_signal()
        self.signals.append(signal)
        try:
            # Not `park`: the standard class does not poll for signals either, and it is not free.
            if not done():
                signal.acquire(True, -1 if timeout is None else timeout)
        finally:
            self.signals.remove(signal)

    def wait(self, timeout: float | None = None) -> None:
        """For those who call the standard future's methods directly."""
        signal = new_wake_signal()
        self.signals.append(signal)
        self.lock.release()
        try:
            signal.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        finally:
            self.lock.acquire()
            self.signals.remove(signal)
