"""A loop over an iterator, which only the calling thread reads.

Items that have been read wait in a dict, from which any thread claims them one by one. While they
prove quick, the owner goes *solo*: it runs them itself, and wakes nobody. The items stay in the
dict all the same, and an idle thread watches the pace. If that drops, the items are shared again.
So solo is only a hint, and no item is lost or run twice whenever it changes.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from taskgroup._core import (
    UNBOUNDED,
    WATCH_SECONDS,
    ScopeFrame,
    StrandedError,
    local,
    reached,
    this_thread,
)
from taskgroup._loops.chunks import Chunk
from taskgroup._loops.loop import MISSING, QUICK_ITEM_SECONDS, Loop
from taskgroup._loops.plan import Plan
from taskgroup._loops.reader import Reader

AHEAD_PER_WORKER = 4
MOST_AHEAD = 1024
_QUICK_TURN_SECONDS = 1e-3
_QUICK_ITEMS = 32  # before the owner goes solo
_LONGEST_PAUSE = 30  # seconds


class StreamLoop(Loop):
    """A loop whose owner reads the items, a bounded way ahead of those that have started."""

    __slots__ = (
        "abstain_until", "count", "cursor", "exhausted", "input_failed_at", "low", "oldest",
        "owners_share", "pace", "quick_items", "reader", "remaining", "share_until", "solo",
        "source", "uncounted", "waiting", "width",
    )  # fmt: skip

    owner_stays_outside = True

    def __init__(self, plan: Plan, source: Iterator[Any], results: Any, keeps: bool) -> None:
        Loop.__init__(self, plan, results, keeps)
        self.width = plan.width if self.shared else 1
        self.owners_share = 0  # if n, other threads leave every n-th item until last
        # Only the owner changes these.
        self.source: Iterator[Any] | None = source  # None once there is no more to read
        self.exhausted = False  # the input has ended by itself
        self.input_failed_at = -1
        self.count = 0  # items read; raised *after* the item is in `waiting`
        self.reader: Reader | None = Reader(self)
        self.low = 0  # it wants to read again when only this many items wait
        self.remaining: list[Any] = []  # of its solo run, which any thread halts by emptying this
        self.share_until = 0.0  # it does not go solo before then
        self.abstain_until = 0.0  # until then it takes no item while the others are all at work
        # No lock guards these two. To pop an entry, in one atomic step, is to claim it.
        self.waiting: dict[int, Any] = {}  # read and not yet started, by index
        self.uncounted: dict[None, Chunk] = {}  # the owner's chunk, if a bar has yet to see it
        # The writers of these may race, as any value that was once true still serves.
        self.oldest = 0  # no lower item waits
        self.cursor = 0  # no lower item waits, but for the owner's share
        self.quick_items = 0
        self.solo = False
        self.pace = (0.0, 0)  # a time, and the steps taken by then

    def unclaimed(self) -> bool:
        return bool(self.waiting)

    def has_work(self) -> bool:
        return bool(self.waiting or self.uncounted) and not self.solo and self.has_permit()

    def has_permit(self) -> bool:
        return self.permits != []

    # Reading.

    def read(self, most: int, enough: Callable[[], bool], *, offer: bool) -> None:
        """Read up to `most` items, or `enough`. `offer` each at once if the next may be slow."""
        source, reader, state = self.source, self.reader, local.state or this_thread()
        if source is None or reader is None:
            return
        redirect = state.redirect
        try:
            state.redirect = state.frame, reader
            reader.begin()
            for index in range(self.count, self.count + most):
                if index > self.cutoff():
                    self.source = None
                    return
                if enough():
                    return
                try:
                    self.waiting[index] = next(source)
                except BaseException as error:
                    self.input_ended(error)
                    return
                self.count = index + 1
                if offer and not self.solo:
                    self.offer()
        finally:
            state.redirect = redirect
            reader.end()

    def _read_solo(self, source: Iterator[Any], reader: Reader, most: int) -> None:
        """`read`, with no checks between items. A stop or `share` halts it instead."""
        waiting, state, index = self.waiting, this_thread(), self.count - 1
        redirect, indexes = state.redirect, list(range(self.count, self.count + most))
        deadlines = self.deadlines
        try:
            state.redirect = state.frame, reader
            reader.begin()
            self.halt_with(indexes)
            for index in indexes:
                self.count = index
                if deadlines and reached(self.soonest) and self.cutoff() < 0:
                    break
                try:
                    waiting[index] = next(source)
                except BaseException as error:
                    self.input_ended(error)
                    break
            else:
                self.count = index + 1
        finally:
            state.redirect = redirect
            reader.end()
            self.tree.on_stop.pop(self.weak or self, None)
        if not self.solo:
            self.offer()

    def halt_with(self, remaining: list[Any]) -> None:
        """Have `remaining` emptied once the loop is stopped or shared, or now if it has been."""
        self.remaining = remaining
        self.tree.on_stop[self.weak or self] = remaining.clear
        if not self.solo or self.cutoff() != UNBOUNDED:
            remaining.clear()

    def input_ended(self, error: BaseException) -> None:
        self.source = None
        self.exhausted = isinstance(error, StopIteration)
        if not self.exhausted:
            self.input_failed_at = self.count
            self.fail(self.count, error, stop=True)

    def should_run(self) -> bool:
        """Whether the owner should take an item. While it runs one it cannot read or yield."""
        if not self.has_work() or (self.width > 1 and self.pool.has_spare()):
            return False
        others_at_work = self.source is not None and len(self.inside) >= self.width - 1
        return not (others_at_work and time.monotonic() < self.abstain_until)

    def take_turn(self, indexes: Iterable[int]) -> None:
        """The owner runs these items. If the others run out meanwhile, it abstains for a while.

        That idled up to `width - 1` threads to use one, and abstaining idles one. So a pause in
        proportion keeps either loss within a small multiple of the least possible.
        """
        # A small window runs out in any turn, and then needs the owner all the more.
        began, had_plenty = time.monotonic(), len(self.waiting) >= 2 * self.width
        self.help(indexes)
        if had_plenty and self.width > 2 and not self.waiting:
            now = time.monotonic()
            self.abstain_until = now + min(2 * (self.width - 2) * (now - began), _LONGEST_PAUSE)

    def drive(self) -> None:
        if self.width == 1:
            return self.help(self._one_by_one(this_thread().frame))
        least = ahead = AHEAD_PER_WORKER * self.width
        waiting = self.waiting

        def is_full() -> bool:
            return len(waiting) >= ahead

        def has_plenty() -> bool:
            return len(waiting) > self.low

        while self.source is not None:
            began, self.low = time.perf_counter(), ahead // 2
            self._make_room(2 * ahead)
            if self.solo and self.reader is not None and not self.failures:
                self._read_solo(self.source, self.reader, ahead - len(waiting))
            else:
                self.read(2 * ahead, is_full, offer=True)
            if self.solo:
                # It leaves some, so that the others have items to run if one of these is slow.
                self.help(self.count - (0 if self.source is None else least // 2))
            elif self.source is not None:
                try:
                    self.wait(
                        lambda: not has_plenty() or self.should_run() or self.stopped,
                        standby=True,
                        at=self.abstain_until,
                    )
                except StrandedError as error:
                    self.abort(error)
                if self.stopped:  # a thread that Ctrl-C struck may have left with the only permit
                    break
                if has_plenty():
                    self.take_turn(self.candidates(leave=self.low))
                if time.perf_counter() >= self.share_until:
                    self.go_solo_if_quick()
            # Items may be large, so read further ahead only while they come and go so quickly
            # that turning between reading and running is the main cost.
            if time.perf_counter() - began > _QUICK_TURN_SECONDS:
                ahead = max(least, ahead // 2)
            elif 2 * ahead <= MOST_AHEAD:
                ahead *= 2
        if self.solo:
            self.share()

    def _one_by_one(self, outer: ScopeFrame | None) -> Iterator[int]:
        """Read each item only when the one before has ended, as the plain loop does."""
        state = this_thread()
        while self.source is not None:
            self._make_room(1)
            frame, state.frame = state.frame, outer  # the input is no part of any item
            self.read(1, bool, offer=False)
            state.frame = frame
            yield self.count - 1

    def _make_room(self, count: int) -> None:
        results = self.results
        if type(results) is list and len(results) < self.count + count:
            results += self.blanks(max(count, 64))

    # Going solo, and sharing again.

    def _count_quick(self, seconds: float) -> None:
        """A slower item cancels as many quick ones as it is worth.

        It does not reset the count, since a reduction combines several values at every 32nd item.
        """
        # A test may have frozen the clock, and nobody could then see the pace drop.
        change = -int(seconds / QUICK_ITEM_SECONDS) or int(seconds > 0)
        self.quick_items = max(0, min(self.quick_items + change, 2 * _QUICK_ITEMS))

    def go_solo_if_quick(self) -> None:
        if self.quick_items >= _QUICK_ITEMS:
            self.pace = time.perf_counter(), self._steps()
            self.solo = True
            self.pool.watched[self.weak or self] = None
            self.offer()  # so that a thread which sleeps without a timeout starts to watch

    def _steps(self) -> int:
        """How many reads and claims there have been."""
        return 2 * self.count - len(self.waiting)

    def check_pace(self) -> None:
        (then, before), now, steps = self.pace, time.perf_counter(), self._steps()
        if now - then >= WATCH_SECONDS / 2:
            self.pace = now, steps
            if not self.solo or now - then > (steps - before) * QUICK_ITEM_SECONDS:
                self.share()

    def share(self) -> None:
        # In this order, the reverse of going solo, so that no race leaves it solo and unwatched.
        self.pool.watched.pop(self.weak or self, None)
        self.quick_items = 0
        self.solo = False
        self.remaining.clear()
        self.offer()

    def unlist(self) -> None:
        self.pool.watched.pop(self.weak or self, None)
        self.tree.on_stop.pop(self.weak or self, None)
        Loop.unlist(self)

    # Claiming and running.

    def find_oldest(self) -> int:
        index, count = self.oldest, self.count
        while index < count and index not in self.waiting:
            index += 1
        self.oldest = index
        return index

    def candidates(self, skip_every: int = 0, leave: int = 0) -> Iterator[int]:
        """The indexes worth trying to claim, lowest first, but each `skip_every`-th one last."""
        waiting = self.waiting
        while len(waiting) > leave and not self.solo:
            index = self.find_oldest()
            if skip_every and not index % skip_every:
                later, count = max(index, self.cursor), self.count
                while later < count and not (later % skip_every and later in waiting):
                    later += 1
                self.cursor = later
                if later < count:
                    index = later
            yield index

    def work(self, frame: ScopeFrame, only: Iterable[int] | int | None) -> None:
        """Run any items, or those at the given indexes, or as a chunk those below one index."""
        if self.permits is not None and not self.take_permit():
            if isinstance(only, int):
                self.share()
            return
        waiting, run, first = self.waiting, self.own_variables().run, True
        if isinstance(only, int):
            start = self.find_oldest()
            chunk = Chunk(start, list(range(start, only)))
            if self.progress is not None:
                self.uncounted[None] = chunk
            began = time.perf_counter()
            ran = run(chunk.run, self, frame, map(waiting.pop, chunk.entries))
            self._after_chunk(chunk, ran, time.perf_counter() - began)
            only = ()
        elif self.uncounted and (stalled := self.uncounted.pop(None, None)) is not None:
            run(stalled.count_so_far, self)
        if only is None:
            abstains = self.abstain_until and time.monotonic() < self.abstain_until
            only = self.candidates(0 if abstains else self.owners_share)
        for index in only:
            item = waiting.pop(index, MISSING)
            if item is MISSING:
                continue
            if first:
                first = False
                self.offer_rest()
            if self.waiters and len(waiting) <= self.low:
                self.wake_waiters(-1)  # the owner has more to read
            if index <= self.cutoff():
                frame.offset = index
                self._count_quick(run(self.run_item, index, item))
                item = None
                self.item_ended(index)
        if self.permits is not None:
            self.return_permit()

    def _after_chunk(self, chunk: Chunk, ran: int, seconds: float) -> None:
        self.uncounted.clear()
        chunk.agree("counted", 0)
        self.oldest = chunk.start + len(chunk.done)
        chunk.done.clear()
        if seconds > 2 * ran * QUICK_ITEM_SECONDS + WATCH_SECONDS:
            # An item was slow, and the owner could not read meanwhile. Where that keeps happening,
            # this pause holds the loss to a small part of the whole.
            self.share_until = time.perf_counter() + seconds * min(self.width, 16)
            self.share()
        elif not ran:
            self.share()

    def item_ended(self, index: int) -> None:
        """Called on the item's thread, once its result or failure is recorded."""

    def conclude(self) -> Any:
        if type(self.results) is list:
            del self.results[self.count :]
        return Loop.conclude(self)

    def release(self) -> None:
        self.source = self.reader = None
        self.waiting.clear()
        self.uncounted.clear()
        Loop.release(self)
