"""The lists in which threads find work, split so that busy threads do not share one."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any, Protocol


class Work(Protocol):
    """What the pool knows of a scope."""

    depth: int

    def has_work(self) -> bool:
        """Whether a thread that joined now might find something to run."""

    def help(self) -> None:
        """Run what there is. Whatever this raises, the work's owner has been told."""

    def offer(self) -> None: ...

    def check_pace(self) -> None: ...

    def context_closed(self) -> None: ...


# A `parallel_imap` is listed by a weak reference, so that it can be collected while it is open.
Listing = dict[Work | weakref.ref[Any], None]


def listed(listing: Listing) -> list[Work]:
    found = (key() if type(key) is weakref.ref else key for key in listing.copy())
    return [work for work in found if work is not None]  # type: ignore[misc]


class Shard:
    """The scopes that some of a pool's threads have opened. Any thread may search it.

    Without the GIL a dict has a lock, and a recursion on one shared list would mostly wait for it.
    """

    __slots__ = ("groups", "loops", "open", "ready", "tasks")

    def __init__(self) -> None:
        # For statistics. `next` is atomic.
        self.loops, self.groups, self.tasks = (itertools.count() for _ in range(3))
        self.reset()

    def reset(self) -> None:
        # No lock guards these. Each change is one atomic operation, and readers take copies.
        self.open: Listing = {}  # every scope that has begun and not ended
        self.ready: Listing = {}  # those that may have work, oldest first, so outer before inner

    def find(self, wanted: Callable[[Any], bool] | None) -> Work | None:
        """The oldest `wanted` scope that has work. It unlists those that have none."""
        try:
            # The first usually serves, which saves a copy that grows with the depth of nesting.
            oldest = next(iter(self.ready))
        except (RuntimeError, StopIteration):  # another thread has changed the dict
            pass
        else:
            if (work := self._with_work(oldest)) and (wanted is None or wanted(work)):
                return work
        for key in self.ready.copy():
            if (work := self._with_work(key)) and (wanted is None or wanted(work)):
                return work
        return None

    def _with_work(self, key: Any) -> Work | None:
        work: Work | None = key() if type(key) is weakref.ref else key
        if work is None:
            self.ready.pop(key, None)
            return None
        if work.has_work():
            return work
        try:
            self.ready.pop(key, None)
            if not work.has_work():
                return None
            work.offer()  # it got more just before it was unlisted, and others may have missed it
        except BaseException:
            work.offer()
            raise
        return work
