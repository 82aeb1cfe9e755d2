"""The lock of a future, and the sleep of threads that have no slot to lend."""

import threading
from collections.abc import Callable
from operator import attrgetter

from taskgroup._parking import Bell, locked, new_bell, park, ring


class Condition:
    """As much of `threading.Condition` as a future needs, cheaper, and safer under Ctrl-C.

    `with` goes straight to the lock. In the standard class it goes through Python code, where an
    interrupt can leave the lock held, and the future's worker would then hang. Python 3.14
    can do that in any `with`, so what the main thread runs here goes through `locked`.
    """

    __slots__ = ("__enter__", "__exit__", "bells", "lock")
    acquire = property(attrgetter("lock.acquire"))
    release = property(attrgetter("lock.release"))

    def __init__(self) -> None:
        self.lock = lock = threading.RLock()
        self.__enter__, self.__exit__ = lock.__enter__, lock.__exit__
        self.bells: tuple[Bell, ...] = ()  # changed under `lock`

    def notify_all(self) -> None:
        for bell in self.bells:
            ring(bell)

    def sleep(self, done: Callable[[], bool], timeout: float | None) -> None:
        """Sleep until notified, unless `done()`, which never turns false again. Hold no lock."""
        bell = new_bell()
        try:
            locked(self.lock, self._hang, bell)
            if done():
                return
            if timeout is None:
                park(bell)
            else:
                bell.acquire(timeout=timeout)
        finally:
            if not done():
                locked(self.lock, self._take_down, bell)

    def wait(self, timeout: float | None = None) -> None:
        """For those who call the standard future's methods directly."""
        bell = new_bell()
        self._hang(bell)
        self.lock.release()
        try:
            bell.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        finally:
            self.lock.acquire()
            self._take_down(bell)

    def _hang(self, bell: Bell) -> None:
        self.bells += (bell,)

    def _take_down(self, bell: Bell) -> None:
        self.bells = tuple(each for each in self.bells if each is not bell)
