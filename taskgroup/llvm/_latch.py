"""The latch: a count of unfinished tasks that threads can wait on."""

from __future__ import annotations

import operator
import threading


class Latch:
    """A count that `inc` raises, `dec` lowers and `sync` waits on. Any thread may call each.

    Args:
        count: Where the count starts.

    Raises:
        TypeError: `count` is not an integer.
        ValueError: `count` is negative.

    Example:
        >>> latch = Latch(1)
        >>> threading.Thread(target=latch.dec).start()
        >>> latch.sync()  # returns once the other thread has called dec
    """

    def __init__(self, count: int = 0) -> None:
        if operator.index(count) < 0:
            raise ValueError(f"a latch's count cannot be negative, got {count}")
        self._mutex = threading.Lock()
        self._count = count  # never negative; guarded by _mutex
        # The condition variable: one held lock for each sleeper. Empty whenever the count is 0;
        # guarded by _mutex. Ctrl-C can leave a threading.Condition locked, but not a plain lock.
        self._sleepers: list[threading.Lock] = []

    def inc(self) -> None:
        """Add one to the count."""
        with self._mutex:
            self._count += 1

    def dec(self) -> None:
        """Take one from the count, and at zero wake every waiter.

        Raises:
            RuntimeError: The count is zero already.
        """
        with self._mutex:
            if self._count == 0:
                raise RuntimeError("Latch.dec() was called with the count already at zero")
            self._count -= 1
            # Wake with the mutex held, as LLVM does: there, a woken waiter frees the latch.
            while self._count == 0 and self._sleepers:
                self._sleepers.pop().release()

    def _is_zero(self) -> bool:
        with self._mutex:
            return self._count == 0

    def sync(self) -> None:
        """Block until the count reaches zero. The thread runs no task meanwhile."""
        with self._mutex:
            if self._count == 0:
                return
            reached_zero = threading.Lock()
            reached_zero.acquire()
            self._sleepers.append(reached_zero)
        reached_zero.acquire()
