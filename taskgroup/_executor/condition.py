"""The lock of a future, and the sleep of threads that have no slot to lend."""

import threading
from collections.abc import Callable
from operator import attrgetter

from taskgroup._parking import Bell, new_bell, ring


class Condition:
    """As much of `threading.Condition` as a future needs, cheaper, and safer under Ctrl-C.

    `with` goes straight to the lock. In the standard class it goes through Python code, where an
    interrupt can leave the lock held, and the future's worker would then hang.
    """

    __slots__ = ("__enter__", "__exit__", "bells", "lock")
    acquire = property(attrgetter("lock.acquire"))
    release = property(attrgetter("lock.release"))

    def __init__(self) -> None:
        self.lock = lock = threading.RLock()
        self.__enter__, self.__exit__ = lock.__enter__, lock.__exit__
        self.bells: list[Bell] = []  # No lock: each sleeper adds and removes its own, atomically.

    def notify_all(self) -> None:
        for bell in self.bells.copy():
            ring(bell)

    def sleep(self, done: Callable[[], bool], timeout: float | None) -> None:
        """Sleep until notified, unless `done()`. The caller does not hold the lock."""
        bell = new_bell()
        self.bells.append(bell)
        try:
            # Not `park`: the standard class does not poll for signals either, and it is not free.
            if not done():
                bell.acquire(True, -1 if timeout is None else timeout)
        finally:
            self.bells.remove(bell)

    def wait(self, timeout: float | None = None) -> None:
        """For those who call the standard future's methods directly."""
        bell = new_bell()
        self.bells.append(bell)
        self.lock.release()
        try:
            bell.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        finally:
            self.lock.acquire()
            self.bells.remove(bell)
