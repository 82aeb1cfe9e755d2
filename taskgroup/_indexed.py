"""A loop over a list, a tuple or a range, where any thread can fetch any item.

Threads claim one item at a time, so a few slow items that sit together still spread out. The input
is cut into blocks, each with its own counter and results. Threads share the oldest block, which
keeps the starts in input order. A thread that finds the items quick takes a block for itself,
since without the GIL a shared counter would cost more than they do.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

from taskgroup._loop import Loop, Plan, Store
from taskgroup._scope import Frame

_BLOCK = 256  # offsets this small are shared int objects, so a claim allocates nothing
_QUICK_BLOCK_SECONDS = 0.001

# Its first index, its items, a place for their results, and the counter that hands out offsets.
_Block = tuple[int, Sequence[Any], list[Any] | None, Iterator[int]]


class IndexedLoop(Loop):
    def __init__(self, plan: Plan, items: Sequence[Any], store: Store | None, keep: bool) -> None:
        Loop.__init__(self, plan, store)
        self.items = items
        self.size = len(items)
        # No lock guards these. Each step on them is one atomic operation.
        self.bases = itertools.count(0, _BLOCK)
        self.more_blocks = self.size > 0  # only ever turns false
        self.active: dict[int, _Block] = {}  # by base; removed by whoever finds one used up
        self.kept: dict[int, list[Any]] | None = {} if keep else None  # results, by base

    def unclaimed(self) -> bool:
        # A block that is taken and not yet active shows in neither. Its taker is inside the loop,
        # will not leave it unfinished, and offers it after the first claim.
        return self.more_blocks or bool(self.active)

    def drive(self) -> None:
        self.help()

    def drain(self, frame: Frame, only: None) -> None:
        fn, epoch = self.fn, self.epoch
        direct = self.store is None and self.progress is None
        quick = False
        while (block := self._next_block(quick)) is not None:
            base, items, results, claims = block
            began = time.monotonic() if self.more_blocks else None
            frame.base = base
            seen = stop = -1
            for offset in claims:
                if epoch[0] != seen:  # always so at the first claim, and under a deadline
                    if stop < 0 and offset < len(items):
                        self._share(base, last=offset + 1 == len(items))
                    if self.deadline is None:
                        seen = epoch[0]  # before the cutoff, or a change between them is missed
                    stop = max(0, min(len(items), self.cutoff() + 1 - base))
                if offset >= stop:
                    break
                frame.offset = offset
                try:
                    if results is not None:
                        results[offset] = fn(items[offset])
                    elif direct:
                        fn(items[offset])
                    else:
                        self.run_item(base + offset, items[offset])
                except BaseException as error:
                    self.fail(base + offset, error)
            self.active.pop(base, None)
            quick = began is not None and time.monotonic() - began < _QUICK_BLOCK_SECONDS

    def _share(self, base: int, *, last: bool) -> None:
        if last:
            self.active.pop(base, None)
        self.pool.pass_on()
        if self.has_work():
            self.rouse_above()

    def _next_block(self, quick: bool) -> _Block | None:
        if self.more_blocks and (quick or not self.active):
            base = next(self.bases)
            if base + _BLOCK >= self.size:
                self.more_blocks = False
            if base > self.cutoff():
                self.more_blocks = False
            elif base < self.size:
                items = self.items[base : min(base + _BLOCK, self.size)]
                if type(items) is range:
                    items = list(items)  # indexing a range is slow
                results = None
                if self.kept is not None:
                    results = self.kept[base] = [None] * len(items)
                block = self.active[base] = (base, items, results, itertools.count())
                return block
        while self.active or self.more_blocks:
            if active := self.active.copy():
                return active[min(active)]
            if self.more_blocks:
                return self._next_block(True)
        return None

    def release(self) -> None:
        Loop.release(self)
        self.more_blocks = False
        self.items = ()
        self.kept = None
        self.active.clear()
