"""The loop behind `parallel_imap`, whose results are taken one at a time while it runs."""

import itertools
import sys
import warnings
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

from taskgroup._core import UNBOUNDED, ScopeFrame, flush_item, local, this_thread
from taskgroup._loops.loop import MISSING
from taskgroup._loops.plan import Plan
from taskgroup._loops.stream import AHEAD_PER_WORKER, MOST_AHEAD, StreamLoop

_IN_MEMORY = {type(iter([])), type(iter(())), type(iter(range(0)))}  # iterators that never block


class Window(StreamLoop):
    """A loop that stays at most `size` items ahead of its consumer, which is its owner."""

    def __init__(self, plan: Plan, source: Iterator[Any], ordered: bool, size: int | None) -> None:
        StreamLoop.__init__(self, plan, source, {}, True)
        # The body may refer to whatever holds the iterator, which the pool must not keep alive.
        self.weak = weakref.ref(self)
        self.in_order = ordered
        self.claims_first = ordered and type(source) in _IN_MEMORY
        if ordered and 1 < self.width == self.pool.size:
            # The consumer runs only the item that it needs next. If workers always took the lowest
            # item, they would always have that one, and the consumer's core would stand idle.
            self.owners_share = self.width
        self.size = size or (AHEAD_PER_WORKER * self.width if self.width > 1 else 1)
        self.ended: deque[int] = deque()  # any thread appends; only the consumer pops
        # Only the consumer touches these.
        self.head = 0  # the lowest item that has not been handed over
        self.handed: set[int] = set()  # the higher ones that have
        self.early: set[int] = set()  # in order: ended, and waiting for their turn
        self.solo_frame: ScopeFrame | None = None

    def item_ended(self, index: int) -> None:
        self.ended.append(index)
        if self.waiters:
            self.wake_waiters(index)

    def context_closed(self) -> None:
        if self.parent is None:
            self.abort(RuntimeError("the context was closed while this parallel_imap was open"))

    def generate(self) -> Generator[Any, None, None]:
        try:
            next(self.pool.loops)
            self.pool.open[self.weak or self] = None
            while True:
                self._fill()
                if self.solo and self.head in self.waiting:
                    yield from self._run_solo()
                    self._leave_solo()
                    self._fill()
                if (index := self._take()) is None:
                    break
                self.handed.add(index)
                while self.head in self.handed:
                    if self.diagnostics and self.head <= self.bound:
                        flush_item(self, self.head)
                    self.handed.remove(self.head)
                    self.head += 1
                if index in self.results and index < self.bound:
                    yield self.results.pop(index)
                # Never if unordered: there, a slow item on this thread would hold up the results.
                if self.in_order and not self.solo:
                    self.go_solo_if_quick()
            if self.exhausted and self.head == self.count and self.deadline is not None:
                self.deadline.lift()  # every result was in time, however slow the consumer was
            if self.solo:
                self.share()
            self.join()
            self.unlist()
        except GeneratorExit:
            self._drop()
            raise
        except BaseException as error:
            self._leave_solo()
            self.give_up(error)
            raise
        self.conclude()

    def _run_solo(self) -> Iterator[Any]:
        """Run, yield and read one item at a time, until anything needs the general path."""
        state = this_thread()
        outer, waiting, tree, diagnostics = state.frame, self.waiting, self.tree, self.diagnostics
        run, body, source, permits = self.own_variables().run, self.body, self.source, self.permits
        frame = self.solo_frame = ScopeFrame(self)
        self.inside[frame] = None  # so that whoever stops the loop changes the epoch
        seen, timed, index = tree.epoch, bool(self.deadlines), self.head
        held: list[Any] = []  # a local variable would keep the result alive past the yield
        if self.cutoff() != UNBOUNDED:
            return
        reading = outer, self.reader
        while permits is None or self.take_permit():
            item = waiting.pop(index, MISSING)
            if item is not MISSING:
                counts = True
                try:
                    frame.offset = self.oldest = index
                    state.frame = frame
                    held.append(run(body, item))
                except BaseException as error:
                    held.clear()
                    counts = self.record_error(index, error)
                finally:
                    state.frame = outer
                    item = None
                if self.progress is not None and counts:
                    self.count_finished(index, 1)
            if permits is not None:
                self.return_permit()
            if item is MISSING:
                return
            if not held or tree.epoch != seen or (timed and self.cutoff() < 0):
                if held:
                    self.record(index, held.pop())
                self.ended.append(index)
                return
            if diagnostics:
                flush_item(self, index)
            self.head = index = index + 1
            yield held.pop()
            if local.state is not state or state.frame is not outer:  # another consumer
                return
            if not self.solo or tree.epoch != seen or (timed and self.cutoff() < 0):
                return
            if source is not None:
                redirect, count = state.redirect, self.count
                try:
                    state.redirect = reading
                    waiting[count] = next(source)
                except BaseException as error:
                    source = None
                    self.input_ended(error)
                else:
                    self.count = count + 1
                finally:
                    state.redirect = redirect
                if not self.solo:  # the read was slow, so the others should hear of its item
                    self.offer()
                    return
                if tree.epoch != seen or (timed and self.cutoff() < 0):
                    return

    def _leave_solo(self) -> None:
        if self.solo_frame is not None:
            self.leave(self.solo_frame)
            self.solo_frame = None

    def _owed(self) -> int:
        """How many items have been read and not handed over."""
        return self.count - self.head - len(self.handed)

    def _fill(self) -> None:
        before = self.count

        def enough() -> bool:
            # Two reads for each result fill the window in time, and a slow input holds back a
            # result that is ready by no more than those two.
            return self.count >= before + 2 and self._ready()

        room = (min(self.size, MOST_AHEAD) if self.solo else self.size) - self._owed()
        if room <= 0:
            return
        self.read(room, enough, offer=self.width > 1 and not self.claims_first)
        # If it runs an item now, the consumer tells the others itself, after it has its claim.
        untold = self.claims_first and self.count > before and not self.solo
        if untold and (self._ready() or not self._may_run()):
            self.offer()

    def _take(self) -> int | None:
        """The next item to hand over, once it has ended. None when the loop is over."""
        while True:
            ready = self._ready()  # first: an item that was cancelled may return half a result
            if self._over():
                return None
            if ready and self.in_order:
                self.early.remove(self.head)
                return self.head
            if ready:
                return self.ended.popleft()
            if self._may_run():
                self.help([self.head] if self.in_order else itertools.islice(self.candidates(), 1))
            else:
                self.wait(
                    lambda: self._ready() or self._over() or self._may_run(),
                    self.head if self.in_order else None,
                    standby=not self.in_order,
                )

    def _ready(self) -> bool:
        if not self.in_order:
            return bool(self.ended)
        while self.ended:
            self.early.add(self.ended.popleft())
        return self.head in self.early

    def _over(self) -> bool:
        return self.head == self.count or self.head >= self.cutoff()

    def _may_run(self) -> bool:
        if self.in_order:
            return self.head in self.waiting and self.has_permit()
        return self.should_run()

    def _passed_over(self) -> list[int]:
        """The collected failures that the consumer has got past."""
        return [i for i in self.collected.copy() if i < self.head or i in self.handed]

    def _drop(self) -> None:
        """Stop without waiting: this may be the collector, on any thread and under any lock."""
        closed = self.stopped  # `close` cancels first
        self.cancel()
        if sys.is_finalizing():
            self.pool.forget_workers()
        self._leave_solo()
        self.unlist()
        if self.plan.owns_context:
            self.pool.abandon()
        self.source = self.reader = None
        self.waiting.clear()
        self.results.clear()
        if not closed and (failed := self._passed_over()):
            warnings.warn(
                f"{self.name_of(min(failed))} failed, but the parallel_imap was dropped before "
                "it could raise what it collected. Use it in a `with` block.",
                RuntimeWarning,
                stacklevel=3,
            )

    def close(self) -> None:
        """Wait for what is running, and raise the failures that iteration has passed over."""
        try:
            self.join()
        except BaseException as error:
            self.unwind(error)
            raise
        # The plain loop would never have got to the others.
        self.collected = {index: self.collected[index] for index in self._passed_over()}
        group = self.collected_group()
        self.diagnostics.clear()
        self.release()
        if group is not None:
            raise group

    def release(self) -> None:
        if self.results:
            self.results.clear()
        StreamLoop.release(self)
