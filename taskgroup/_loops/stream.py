"""A loop over an iterator, which only the calling thread reads."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from taskgroup._core import ScopeFrame, StrandedError, this_thread
from taskgroup._loops.loop import Loop, Plan, Store

AHEAD_PER_WORKER = 4
_MOST_AHEAD = 1024
_QUICK_TURN_SECONDS = 1e-3
_TAKEN = object()


class StreamLoop(Loop):
    owners_share = 0  # if n, other threads take every n-th item only when there is no other
    # Only the owner changes these two.
    low = 0  # it wants to read again when only this many items wait
    exhausted = False  # the input has ended by itself

    def __init__(self, plan: Plan, source: Iterator[Any], store: Store | None) -> None:
        Loop.__init__(self, plan, store)
        self.width = plan.width
        # Only the owner changes these three.
        self.source: Iterator[Any] | None = source  # None once there is no more to read
        self.count = 0  # items read; raised *after* the item is in `waiting`
        self.reader: ScopeFrame | None = ScopeFrame(
            self
        )  # files what the input emits before its next item
        # Read and not yet claimed, by index. To pop an item, in one atomic step, is to claim it.
        self.waiting: dict[int, Any] = {}
        self.cursor = 0  # where to look next. Only a hint, so its writers may race

    def unclaimed(self) -> bool:
        return bool(self.waiting)

    def read(self, wanted: Callable[[], bool], *, offer: bool) -> None:
        """Read items while they are `wanted`. `offer` each at once if the next may be slow."""
        source, reader, redirect = self.source, self.reader, this_thread.redirect
        if source is None or reader is None:
            return
        try:
            this_thread.redirect = this_thread.frame, reader
            while wanted():
                reader.offset = index = self.count
                if index > self.cutoff():
                    self.source = None
                    return
                try:
                    self.waiting[index] = next(source)
                except BaseException as error:
                    self.source = None
                    self.exhausted = isinstance(error, StopIteration)
                    if not self.exhausted:
                        self.input_failed_at = index
                        self.fail(index, error, stop=True)
                    return
                self.count = index + 1
                if offer:
                    self.offer()
        finally:
            this_thread.redirect = redirect

    def should_run(self) -> bool:
        """Whether the owner should take an item. While it runs one it cannot read or yield."""
        return self.has_work() and (self.width == 1 or not self.pool.has_spare())

    def turns(self) -> Iterator[Iterable[int]]:
        least = ahead = AHEAD_PER_WORKER * self.width if self.width > 1 else 1
        waiting = self.waiting

        def has_room() -> bool:
            return len(waiting) < ahead

        def has_plenty() -> bool:
            return len(waiting) > self.low

        while True:
            began, self.low = time.monotonic(), ahead // 2
            self.read(has_room, offer=self.width > 1)
            if self.source is None:
                return
            try:
                self.wait(
                    lambda: not has_plenty() or self.should_run() or self.stopped, standby=True
                )
            except StrandedError as error:
                self.abort(error)
            if self.stopped:  # a thread that Ctrl-C struck may have left with the only permit
                return
            if has_plenty():
                yield self.candidates(leave=self.low)
            # Items may be large, so read further ahead only while they come and go so quickly
            # that turning between reading and running is the main cost.
            if time.monotonic() - began > _QUICK_TURN_SECONDS:
                ahead = max(least, ahead // 2)
            elif self.width > 1 and 2 * ahead <= _MOST_AHEAD:
                ahead *= 2

    def candidates(self, skip_every: int = 0, leave: int = 0) -> Iterator[int]:
        """The indexes worth trying to claim, lowest first, but each `skip_every`-th one last."""
        index = 0
        while len(self.waiting) > leave:
            index = max(index, self.cursor)
            if index >= self.count:
                yield from itertools.islice(self.waiting.copy(), 1)
                continue
            self.cursor = index + 1
            if not skip_every or index % skip_every:
                yield index
            index += 1

    def work(self, frame: ScopeFrame, only: Iterable[int] | None) -> None:
        waiting, first = self.waiting, True
        for index in self.candidates(self.owners_share) if only is None else only:
            item = waiting.pop(index, _TAKEN)
            if item is _TAKEN:
                continue
            if first:
                first = False
                self.offer_rest()
            if self.waiters and len(waiting) <= self.low:
                self.wake_waiters(-1)  # the owner has more to read
            if index <= self.cutoff():
                frame.offset = index
                self.run_item(index, item)
                item = None
                self.item_ended(index)

    def item_ended(self, index: int) -> None:
        """Called on the item's thread, once its result or failure is recorded."""

    def release(self) -> None:
        Loop.release(self)
        self.source = self.reader = None
        self.waiting.clear()
