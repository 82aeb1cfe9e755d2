"""A loop over a list, a tuple or a range, where any thread can fetch any item.

Each item not yet started lies in one of three places:

- a *span*, a stretch of indexes that nobody has touched, at first all past the first block;
- a *block*, cut from a span, whose counter hands single items to any thread, in input order. So a
  few slow items that sit together still spread out;
- a *stride*, cut from a span by a thread that has found the items quick, and run as a plain `for`
  loop, since a claim would cost more than such an item. Another thread can halt a stride at any
  moment and take back its rest as a span, so a slow item in it holds up no other.

No lock guards them: each step is one atomic operation. Between two places a stretch shows in none.
The thread that moves it is inside the loop, does not leave while it sees any item, and tells the
others before it runs one.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from taskgroup._core import ScopeFrame
from taskgroup._loops.loop import Loop, Plan, Store

_BLOCK = 256  # offsets this small are shared int objects, so a claim allocates nothing
_STRIDE = 4096
_ROOM = 65_536  # for results, made this much at a time: the loop may be vast, and end early
_QUICK_ITEM_SECONDS = 2e-6

# Its first index, its items, and the counter that hands out offsets.
_Block = tuple[int, Sequence[Any], Iterator[int]]


class _Stride(NamedTuple):
    end: int
    items: list[Any]  # emptied to halt it
    done: list[Any]  # an entry for each item that has ended
    split: dict[None, int]  # the index from which its items are not its runner's; set once


class IndexedLoop(Loop):
    __slots__ = ("blocks", "given", "items", "results", "size", "spans", "strides")

    def __init__(
        self,
        plan: Plan,
        given: Any,
        items: Sequence[Any],  # `given` itself, or a copy
        store: Store | None,
        results: list[Any] | None = None,  # an empty list to fill, quicker than a `store`
    ) -> None:
        Loop.__init__(self, plan, store)
        self.given, self.items = given, items
        self.size = size = len(items)
        # All three by first index. To pop a span or a stride is to own it.
        self.spans: dict[int, int] = {_BLOCK: size} if size > _BLOCK else {}
        self.blocks: dict[int, _Block] = {}
        self.strides: dict[int, _Stride] = {}
        self.results = results  # no two threads write one place
        if results is not None:
            results += [None] * (size if size < _ROOM else _ROOM)
        if size:
            self.blocks[0] = (0, items[:_BLOCK], itertools.count())

    def unclaimed(self) -> bool:
        return bool(self.spans or self.blocks or self.strides)

    def work(self, frame: ScopeFrame, only: None) -> None:
        plain = self.store is None and self.progress is None
        quick = False
        if self.size <= _BLOCK:  # the usual case, in few steps
            if block := self.blocks.get(0):
                self._share_block(frame, block, plain)
            return
        while self.spans or self.blocks or self.strides:
            began = time.monotonic()
            if quick and self.spans:
                count = self._stride(frame)
            elif block := self._next_block():
                count = self._share_block(frame, block, plain)
            else:
                continue
            if plain and self.deadline is None:  # a stride never looks at the clock
                quick = time.monotonic() - began < count * _QUICK_ITEM_SECONDS

    def _cut(self, most: int) -> tuple[int, list[Any]]:
        """Take up to `most` items from the lowest span; none if another thread came first."""
        start = min(self.spans.copy(), default=0)
        end = min(self.spans.pop(start, 0), self.cutoff() + 1)
        if start + most < end:
            self.spans[start + most] = end
        items = self.items[start : max(start, min(start + most, end))]
        results = self.results
        while results is not None and items and len(results) < start + len(items):
            results.extend([None] * _ROOM)
        return start, items if type(items) is list else list(items)

    def _next_block(self) -> _Block | None:
        if self.blocks and (blocks := self.blocks.copy()):
            return blocks[min(blocks)]
        if self.strides:
            self._take_back()
        start, items = self._cut(_BLOCK)
        if not items:
            return None
        block = self.blocks[start] = (start, items, itertools.count())
        return block

    def _share_block(self, frame: ScopeFrame, block: _Block, plain: bool) -> int:
        """Run a block's items, one claim at a time. Returns how many were left on arrival."""
        fn, tree, results = self.fn, self.tree, self.results
        start, items, claims = block
        frame.base, size = start, len(items)
        seen = left = stop = -1
        for offset in claims:
            if tree.epoch != seen:  # always so at the first claim, and under a deadline
                if left < 0:
                    left = size - offset if offset < size else 0
                    if left <= 1:
                        self.blocks.pop(start, None)
                    if left:
                        self.offer_rest(left > 1 and self.permits is None)
                if self.deadline is None:
                    seen = tree.epoch  # before the cutoff, or a change between them is missed
                stop = min(size, self.cutoff() + 1 - start) if seen else size
            if offset >= stop:
                break
            frame.offset = offset
            try:
                if results is not None:
                    results[start + offset] = fn(items[offset])
                elif plain:
                    fn(items[offset])
                else:
                    self.run_item(start + offset, items[offset])
            except BaseException as error:
                self.fail(start + offset, error)
        self.blocks.pop(start, None)
        return left

    def _stride(self, frame: ScopeFrame) -> int:
        """Run a stretch of items alone, until it ends, fails or is halted. Returns how many ran."""
        start, items = self._cut(_STRIDE)
        if not items:
            return 0
        fn, results, end = self.fn, self.results, start + len(items)
        done: list[Any] = []
        stride = self.strides[start] = _Stride(end, items, done, {})
        frame.base, frame.done = start, done
        try:
            self.tree.strides[frame] = items
            self.offer_rest()
            if end - 1 > self.cutoff():  # once it is listed, as any later stop empties `items`
                items.clear()
            try:
                if results is not None:
                    for item in items:
                        done.append(fn(item))
                else:
                    for item in items:
                        fn(item)
                        done.append(None)
            except BaseException as error:
                self.fail(start + len(done), error)
                done.append(None)
        finally:
            frame.done = None
            self.tree.strides.pop(frame, None)
        self.strides.pop(start, None)
        if results is not None:
            results[start : start + len(done)] = done
        if start + len(done) < (split := stride.split.setdefault(None, end)):
            self.spans[start + len(done)] = split
        return len(done)

    def _take_back(self) -> None:
        """Halt the lowest stride, and make a span of what its runner cannot have reached."""
        start = min(self.strides.copy(), default=-1)
        if (stride := self.strides.pop(start, None)) is None:
            return
        stride.items.clear()
        # After that, its runner fetches nothing more. It holds at most one item past those done,
        # and if it does not, it puts that one back itself.
        split = start + len(stride.done) + 1
        if split < stride.end and stride.split.setdefault(None, split) == split:
            self.spans[split] = stride.end

    def conclude(self) -> None:
        if self.size > _ROOM and self.results is not None:
            del self.results[self.size :]
        changed = None if len(self.given) == self.size else type(self.given)
        Loop.conclude(self)
        if changed is not None:
            raise RuntimeError(
                f"the {changed.__name__} changed size during the parallel loop. "
                "For work that makes more work, use a TaskGroup."
            )

    def release(self) -> None:
        Loop.release(self)
        self.given = self.items = ()
        self.results = None
        if self.spans or self.blocks or self.strides:
            self.spans.clear()
            self.blocks.clear()
            self.strides.clear()
