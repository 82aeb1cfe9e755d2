"""A loop whose results are taken one at a time, while it runs."""

import itertools
import sys
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from taskgroup._base import is_second_interrupt
from taskgroup._core import flush_item, note_others, this_thread
from taskgroup._loops.loop import Plan
from taskgroup._loops.stream import AHEAD_PER_WORKER, StreamLoop

R_co = TypeVar("R_co", covariant=True)

_IN_MEMORY = {type(iter([])), type(iter(())), type(iter(range(0)))}  # iterators that never block


class _Window(StreamLoop):
    def __init__(self, plan: Plan, source: Iterator[Any], ordered: bool, size: int | None) -> None:
        self.results: dict[int, Any] = {}  # no two threads write one key
        StreamLoop.__init__(self, plan, source, self.results.__setitem__)
        self.ordered = ordered
        self.claims_first = ordered and type(source) in _IN_MEMORY
        if ordered and self.permits is None:
            # The consumer runs only the item that it needs next. If workers always took the lowest
            # item, they would always have that one, and the consumer's core would stand idle.
            self.owners_share = self.width
        self.size = size or (AHEAD_PER_WORKER * self.width if self.width > 1 else 1)
        self.ended: deque[int] = deque()  # any thread appends; only the consumer pops
        # Only the consumer touches these.
        self.owed: set[int] = set()  # read, and not yet handed over
        self.head = 0  # the lowest of those
        self.early: set[int] = set()  # in order: ended, and waiting for their turn

    def item_ended(self, index: int) -> None:
        self.ended.append(index)
        if self.waiters:
            self.wake_waiters(index)

    def context_closed(self) -> None:
        if self.parent is None:
            self.abort(RuntimeError("the context was closed while this parallel_imap was open"))

    def generate(self) -> Generator[Any, None, None]:
        try:
            self.begin()
            while (index := self._take()) is not None:
                self.owed.remove(index)
                while self.head < self.count and self.head not in self.owed:
                    if self.diagnostics and self.head <= self.bound:
                        flush_item(self, self.head)
                    self.head += 1
                if index in self.results and index < self.bound:
                    yield self.results.pop(index)
            if self.exhausted and not self.owed:
                self.deadline = None  # every result was in time, however slow the consumer was
            self.join()
            self.pool.open.pop(self, None)
        except GeneratorExit:
            dropped = not self.stopped  # `close` cancels first
            # This may be the collector, on any thread and under any lock, so it must not wait.
            self.cancel()
            if sys.is_finalizing():
                self.pool.forget_workers()
            self.pool.open.pop(self, None)
            self.source = self.reader = None
            self.waiting.clear()
            self.results.clear()
            if dropped and (failed := self.collected.copy().keys() - self.owed):
                warnings.warn(
                    f"{self._name(min(failed))} failed, but the parallel_imap was dropped before "
                    "it could raise what it collected. Use it in a `with` block.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            raise
        except BaseException as error:
            self.give_up(error)
            raise
        self.conclude()

    def _take(self) -> int | None:
        """The next item to hand over, once it has ended. None when the loop is over."""
        before = self.count

        def wanted() -> bool:
            # Two reads for each result fill the window in time, and a slow input holds back a
            # result that is ready by no more than those two.
            fresh = self.count - before
            return len(self.owed) + fresh < self.size and (fresh < 2 or not self._ready())

        self.read(wanted, offer=self.width > 1 and not self.claims_first)
        self.owed.update(range(before, self.count))
        # If it runs an item now, the consumer tells the others itself, after it has its claim.
        if self.claims_first and self.count > before and (self._ready() or not self._may_run()):
            self.offer()
        while True:
            ready = self._ready()  # first: an item that was cancelled may return half a result
            if self._over():
                return None
            if ready and self.ordered:
                self.early.remove(self.head)
                return self.head
            if ready:
                return self.ended.popleft()
            if self._may_run():
                self.help([self.head] if self.ordered else itertools.islice(self.candidates(), 1))
            else:
                self.wait(
                    lambda: self._ready() or self._over() or self._may_run(),
                    self.head if self.ordered else None,
                    standby=not self.ordered,
                )

    def _ready(self) -> bool:
        if not self.ordered:
            return bool(self.ended)
        while self.ended:
            self.early.add(self.ended.popleft())
        return self.head in self.early

    def _over(self) -> bool:
        return not self.owed or self.head >= self.cutoff()

    def _may_run(self) -> bool:
        if self.ordered:
            return self.head in self.waiting and self.has_work()
        return self.should_run()

    def close(self) -> None:
        """Wait for what is running, and raise the failures that iteration has passed over."""
        try:
            self.join()
        except BaseException as error:
            self.unwind(error)
            raise
        for index in self.owed:
            self.collected.pop(index, None)  # the plain loop would never have got there
        group = self.collected_group()
        self.diagnostics.clear()
        self.release()
        if group is not None:
            raise group

    def release(self) -> None:
        StreamLoop.release(self)
        self.results.clear()


class ResultIterator(Generic[R_co]):
    """What `parallel_imap` returns: an iterator that can be closed, and a context manager."""

    def __init__(self, plan: Plan, source: Iterator[Any], ordered: bool, size: int | None) -> None:
        self._arguments: tuple[Plan, Iterator[Any], bool, int | None] | None
        self._arguments = (plan, source, ordered, size)
        self._window: _Window | None = None
        self._results: Generator[R_co, None, None] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> R_co:
        if self._results is None:
            if self._arguments is None:
                raise StopIteration
            # The loop begins here and not at the call, so it nests in the work that consumes it.
            self._arguments[0].context._check_open()
            self._window = _Window(*self._arguments)
            self._results = self._window.generate()
            self._arguments = None
        return next(self._results)

    def close(self) -> None:
        """Start no more items, cancel those that are running, and wait for them to end."""
        self._close(wait=True)

    def _close(self, *, wait: bool) -> None:
        self._arguments = None
        window, results = self._window, self._results
        if window is None or results is None:
            return
        window.cancel()
        try:
            results.close()
        except ValueError:  # it is inside `next`, which will do the waiting and raise
            return
        frame = this_thread.frame
        own = frame is not None and (frame.scope is window or frame.scope.is_beneath(window))
        if wait and not own:
            window.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, KeyboardInterrupt) and self._window is not None:
            self._window.abort(error)
        try:
            self._close(wait=not is_second_interrupt(error))
        except ExceptionGroup as passed_over:
            if error is None:
                raise
            note_others(error, [("parallel_imap", passed_over)])
