"""A short list with no options, which is most loops, and nearly all of those in a recursion.

Such a loop spends its time on beginning and ending, so this does each in as few calls as it can.
Whatever is unusual, a failure or a cancellation, goes the way of every other loop.
"""

import contextvars
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from taskgroup._core import NO_VARIABLES, Context, Scope, ScopeFrame, local
from taskgroup._loops.loop import Loop, size_change

MOST_ITEMS = 256


class ShortLoop(Loop):
    """A loop whose items are all claimed singly, from one counter."""

    __slots__ = ("claims", "given", "items", "left")

    errors = "raise"
    owns_context = False
    owner_stays_outside = True
    permits = None

    def __init__(
        self, fn: Callable[[Any], Any], given: Sequence[Any], context: Context, keeps: bool
    ) -> None:
        Scope.__init__(self, context, None)
        self.fn = self.body = fn
        self.given, self.items = given, given[:]
        self.results = [None] * len(self.items) if keeps else None
        self.claims = itertools.count()
        self.left = True  # whether a claim may still succeed; only ever turns false
        self.variables = contextvars.copy_context()
        self.failures, self.collected = {}, {}

    def unclaimed(self) -> bool:
        return self.left

    has_work = unclaimed

    def run(self) -> Any:
        shard, state = self.shard, local.state
        assert state is not None
        outer = state.frame
        try:
            next(shard.loops)
            shard.open[self] = None
            state.frame = frame = ScopeFrame(self)
            contextvars.copy_context().run(self._run_items, frame, self.pool.most_workers)
            state.frame = outer
            if self.inside:  # whoever claimed an item was inside by then
                self.join()
            shard.ready.pop(self, None)
            shard.open.pop(self, None)
        except BaseException as error:
            state.frame = outer
            self.give_up(error)
            raise
        results, changed = self.results, len(self.given) != len(self.items) and type(self.given)
        if self.tree.epoch or self.failures or self.diagnostics or self.deadlines or self.stopped:
            self.conclude()
        else:
            self.fn = self.body = self.results = None  # type: ignore[assignment]
            self.given, self.items, self.variables = (), (), NO_VARIABLES
        if changed:
            raise size_change(changed)
        return results

    def work(self, frame: ScopeFrame, only: None) -> None:
        self.variables.copy().run(self._run_items, frame, True)

    def _run_items(self, frame: ScopeFrame, share: object) -> None:
        body, items, results, tree = self.body, self.items, self.results, self.tree
        stop, seen = len(items), -1
        for offset in self.claims:
            if tree.epoch != seen:  # always so at the first claim, and under a deadline
                if share:
                    share = False
                    if offset + 1 >= stop:
                        self.left = False
                    if self.inside:
                        self.offer_rest()
                    elif self.left:  # the owner was not woken, so it has no wake-up to pass on
                        self.offer()
                if not self.deadlines:
                    seen = tree.epoch  # before the cutoff, or a change between them is missed
                if seen or self.bound < stop or self.stopped:
                    stop = min(stop, self.cutoff() + 1)
            if offset >= stop:
                break
            frame.offset = offset
            try:
                if results is None:
                    body(items[offset])
                else:
                    results[offset] = body(items[offset])
            except BaseException as error:
                self.fail(offset, error)
                seen = -1
        self.left = False

    def release(self) -> None:
        self.given = self.items = ()
        Loop.release(self)
