"""A loop over a list, a tuple or a range, where any thread can fetch any item.

Each item not yet started lies in one of three places:

- a *span*, a stretch of indexes that nobody has touched, at first all past the first batch;
- a *batch*, cut from a span, whose counter hands single items to any thread, in input order. So a
  few slow items that sit together still spread out;
- a *chunk*, cut from a span by a thread that has found the items quick, and run by that thread
  alone. Another thread can halt a chunk at any moment and take back its rest as a span, so a slow
  item in it holds up no other.

No lock guards them: each step is one atomic operation. Between two places a stretch shows in none.
The thread that moves it is inside the loop, does not leave while it sees any item, and tells the
others before it runs one.
"""

import itertools
import time
from collections.abc import Iterator, Sequence, Sized
from typing import Any

from taskgroup._core import Scope, ScopeFrame
from taskgroup._loops.chunks import Chunk
from taskgroup._loops.loop import QUICK_ITEM_SECONDS, Loop, size_change
from taskgroup._loops.plan import Plan, Zipped

_BATCH = 256  # offsets this small are shared int objects, so a claim allocates nothing
_FIRST_BATCH = 32  # of a longer loop; enough to see whether its items are quick
_CHUNK = 4096
_ROOM = 65_536  # for results, made this much at a time: the loop may be vast, and end early

# Its first index, its items, and the counter that hands out offsets.
_Batch = tuple[int, Sequence[Any], Iterator[int]]


class IndexedLoop(Loop):
    """A loop whose items all exist from the start."""

    __slots__ = ("batches", "chunks", "given", "items", "size", "spans")

    drive = Scope.help

    def __init__(
        self,
        plan: Plan,
        given: Sized,
        items: Sequence[Any] | Zipped,  # `given` itself, or a copy
        results: Any,
        keeps: bool,
    ) -> None:
        Loop.__init__(self, plan, results, keeps)
        self.given, self.items = given, items
        self.size = size = len(items)
        # All three by first index. To pop a span or a chunk is to own it.
        first = size if size <= _BATCH else min(_FIRST_BATCH, _BATCH)
        self.spans: dict[int, int] = {first: size} if size > first else {}
        self.batches: dict[int, _Batch] = {0: (0, items[:first], itertools.count())} if size else {}
        self.chunks: dict[int, Chunk] = {}
        if type(results) is list:
            results += self.blanks(size if size < _ROOM else _ROOM)

    def unclaimed(self) -> bool:
        return bool(self.batches or self.spans or self.chunks)

    def has_work(self) -> bool:
        return self.permits != [] and bool(self.batches or self.spans or self.chunks)

    def work(self, frame: ScopeFrame, only: None) -> None:
        if self.permits is not None and not self.take_permit():
            return
        run = self.own_variables().run
        if self.size <= _BATCH and (batch := self.batches.get(0)):  # the only one there will be
            run(self._share_batch, frame, batch)
        quick = 0  # how many items this thread has just run, if they were quick
        while self.spans or self.batches or self.chunks:
            # A failure ends a chunk, so where many items fail the chunks stay short.
            most = min(16 * quick, _CHUNK)
            if self.chunks and not self.batches and not (quick and self.spans):
                most = min(most, self._take_back() // 2)  # the other half is for its runner
            if most >= min(_FIRST_BATCH, _CHUNK) and self.spans:
                quick = run(self._run_chunk, frame, most)
            elif batch := self._next_batch():
                quick = run(self._share_batch, frame, batch)
        if self.permits is not None:
            self.return_permit()

    def _cut(self, most: int) -> tuple[int, list[Any]]:
        """Take up to `most` items from the lowest span; none if another thread came first."""
        start = min(self.spans.copy(), default=0)
        end = min(self.spans.pop(start, 0), self.cutoff() + 1)
        if start + most < end:
            self.spans[start + most] = end
        items = self.items[start : max(start, min(start + most, end))]
        results = self.results
        while type(results) is list and items and len(results) < start + len(items):
            results.extend(self.blanks(_ROOM))
        return start, items if type(items) is list else list(items)

    def _next_batch(self) -> _Batch | None:
        if self.batches and (batches := self.batches.copy()):
            return batches[min(batches)]
        start, items = self._cut(_BATCH)
        if not items:
            return None
        batch = self.batches[start] = (start, items, itertools.count())
        return batch

    def _share_batch(self, frame: ScopeFrame, batch: _Batch) -> int:
        """Run a batch's items, one claim at a time. Returns how many, if they were quick."""
        body, tree, results, keeps = self.body, self.tree, self.results, self.keeps
        plain = self.progress is None and (type(results) is list or not keeps)
        timed = plain and self.size > _BATCH  # as a whole; `run_item` times each item
        start, items, claims = batch
        frame.base, size = start, len(items)
        seen, stop, ran, seconds = -1, -1, 0, 0.0
        for offset in claims:
            if tree.epoch != seen:  # always so at the first claim, and under a deadline
                if not ran:
                    if offset + 1 >= size:
                        self.batches.pop(start, None)
                    if offset < size:
                        self.offer_rest()
                    if timed:
                        seconds = -time.perf_counter()
                if not self.deadlines:
                    seen = tree.epoch  # before the cutoff, or a change between them is missed
                stop = min(size, self.cutoff() + 1 - start)
            if offset >= stop:
                break
            frame.offset = offset
            ran += 1
            try:
                if not plain:
                    seconds += self.run_item(start + offset, items[offset])
                    if self.failures:
                        seen = -1
                elif not keeps:
                    body(items[offset])
                elif seen < 0:  # under a deadline
                    self.record(start + offset, body(items[offset]))
                else:
                    results[start + offset] = body(items[offset])
            except BaseException as error:
                self.record_error(start + offset, error)
                seen = -1
        self.batches.pop(start, None)
        if timed:
            seconds += time.perf_counter()
        return ran if seconds < ran * QUICK_ITEM_SECONDS else 0

    def _run_chunk(self, frame: ScopeFrame, most: int) -> int:
        """Run up to `most` items alone. Returns how many, if they were quick."""
        start, items = self._cut(most)
        if not items:
            return 0
        chunk = self.chunks[start] = Chunk(start, items)
        began = time.perf_counter()
        ran = chunk.run(self, frame, items)
        seconds = time.perf_counter() - began
        self.chunks.pop(start, None)
        if start + ran < (split := chunk.agree("split", chunk.end)):
            self.spans[start + ran] = split
        chunk.done.clear()
        return ran if seconds < ran * QUICK_ITEM_SECONDS else 0

    def _take_back(self) -> int:
        """Halt the lowest chunk, and make a span of what its runner has not reached.

        Returns about how many items that is.
        """
        start = min(self.chunks.copy(), default=-1)
        if (chunk := self.chunks.pop(start, None)) is None:
            return 0
        chunk.entries.clear()
        # After that, its runner fetches nothing more. It holds at most one item past those done,
        # and if it does not, it puts that one back itself.
        split = start + len(chunk.done) + 1
        if split < chunk.end and chunk.agree("split", split) == split:
            self.spans[split] = chunk.end
        chunk.count_so_far(self)
        return chunk.end - split

    def conclude(self) -> Any:
        if self.size > _ROOM and type(self.results) is list:
            del self.results[self.size :]
        changed = None if len(self.given) == self.size else type(self.given)
        results = Loop.conclude(self)
        if changed is not None:
            raise size_change(changed)
        return results

    def release(self) -> None:
        self.given = self.items = ()
        if self.spans or self.batches or self.chunks:
            self.spans.clear()
            self.batches.clear()
            self.chunks.clear()
        Loop.release(self)
