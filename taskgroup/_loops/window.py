"""The loop behind `parallel_imap`, whose results are taken one at a time while it runs."""

import itertools
import sys
import warnings
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

from taskgroup._base import WakeSignal, wake
from taskgroup._core import UNBOUNDED, ScopeFrame, flush_item, local, this_thread
from taskgroup._loops.plan import Plan
from taskgroup._loops.stream import AHEAD_PER_WORKER, MOST_AHEAD, StreamLoop

_IN_MEMORY = {type(iter([])), type(iter(())), type(iter(range(0)))}  # iterators that never block


class Window(StreamLoop):
    """A loop that stays at most `size` items ahead of its consumer, which is its owner."""

    __slots__ = (
        "__weakref__", "claims_first", "consumer", "early", "ended", "handed", "head", "in_order",
        "size",
    )  # fmt: skip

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
        # Only the consumer changes these.
        self.consumer: WakeSignal  # on which it sleeps, or last slept
        self.head = 0  # the lowest item that has not been handed over
        self.handed: set[int] = set()  # the higher ones that have
        self.early: set[int] = set()  # in order: ended, and waiting for their turn

    def item_ended(self, index: int) -> None:
        self.ended.append(index)
        # Not `wake_waiters`: without the GIL, the workers would queue for the lock of that dict.
        if self.waiters and (index == self.head or not self.in_order):
            wake(self.consumer)

    def add_waiter(self, signal: WakeSignal, index: int | None) -> None:
        self.consumer = signal
        StreamLoop.add_waiter(self, signal, index)

    def context_closed(self) -> None:
        if self.parent is None:
            self.abort(RuntimeError("the context was closed while this parallel_imap was open"))

    def generate(self) -> Generator[Any, None, None]:
        try:
            next(self.shard.loops)
            self.shard.open[self.weak or self] = None
            while True:
                self._fill()
                if self.solo and self.head in self.waiting:
                    yield from self._run_solo()
                    self.tree.on_stop.pop(self.weak, None)
                    if not self.solo:
                        self.offer()  # the item that it read last, if that read was slow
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
            if self.exhausted and self.head == self.count:
                self.deadlines = ()  # every result was in time, however slow the consumer was
            if self.solo:
                self.share()
            self.join()
            self.unlist()
        except GeneratorExit:
            self._drop()
            raise
        except BaseException as error:
            self.give_up(error)
            raise
        self.conclude()

    def _run_solo(self) -> Iterator[Any]:
        """Run, yield and read one item at a time, until anything needs the general path.

        Each step here costs a twentieth of a trivial item, so the options share one test.
        """
        state, frame, go_on = this_thread(), ScopeFrame(self), [True]
        outer, waiting, diagnostics = state.frame, self.waiting, self.diagnostics
        run, body = self.own_variables().run, self.body
        source: Any = self.source
        # An input that has ended counts as an option, since `read` then does nothing.
        options = source is None or self.permits is not None or self.progress is not None
        options = options or bool(self.deadlines)
        index, count = self.head, self.count
        reading, is_plain = (outer, self.reader), self.claims_first and not options
        self.halt_with(go_on)
        if not go_on or not self._may_start():
            return
        while True:
            try:
                value = waiting.pop(index)
            except KeyError:
                return self._after_item(index, counts=False)
            try:
                frame.offset = index
                state.frame = frame
                value = run(body, value)
                state.frame = outer
            except BaseException as error:
                state.frame, value = outer, None
                self._after_item(index, counts=self.record_error(index, error))
                return self.ended.append(index)
            if options:
                self._after_item(index, counts=True)
                if self.cutoff() != UNBOUNDED:
                    go_on.clear()
            if not go_on:
                self.record(index, value)
                return self.ended.append(index)
            if diagnostics:
                flush_item(self, index)
            self.head = index = index + 1
            yield (value, value := None)[0]  # so that this frame does not keep it alive
            if not go_on or local.state is not state or state.frame is not outer:
                return  # halted, or with another consumer
            if is_plain:
                try:
                    waiting[count] = next(source)
                except StopIteration as end:
                    return self.input_ended(end)
                self.count = count = count + 1
            elif options:
                self.read(1, bool, offer=False)
                if not go_on or not self._may_start():
                    return
            else:
                redirect = state.redirect
                try:
                    state.redirect = reading
                    waiting[count] = next(source)
                    state.redirect = redirect
                except BaseException as error:
                    state.redirect = redirect
                    return self.input_ended(error)
                self.count = count = count + 1
                if not go_on:
                    return

    def _may_start(self) -> bool:
        return self.cutoff() >= 0 and (self.permits is None or self.take_permit())

    def _after_item(self, index: int, *, counts: bool) -> None:
        if counts and self.progress is not None:
            self.count_finished(index, 1)
        if self.permits is not None:
            self.return_permit()

    def find_oldest(self) -> int:
        if self.oldest < self.head:  # a solo run moves only the head
            self.oldest = self.head
        return StreamLoop.find_oldest(self)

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
            if not self._may_run():
                self.wait(
                    lambda: self._ready() or self._over() or self._may_run(),
                    self.head if self.in_order else None,
                    standby=not self.in_order,
                    at=self.abstain_until,
                )
            elif self.in_order:
                self.take_turn([self.head])
            else:
                self.take_turn(itertools.islice(self.candidates(), 1))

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
        self.unlist()
        if self.deadline is not None:
            self.deadline.lift()
        if self.owns_context and not closed:  # `close` joins only the workers that have stayed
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
