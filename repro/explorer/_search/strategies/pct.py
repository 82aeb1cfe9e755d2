"""A seeded sample by probabilistic concurrency testing (Burckhardt et al., ASPLOS 2010).

Threads get random priorities and the highest that can run does. At d - 1 random choices the
running thread drops below all others. A bug that needs d orderings, among n threads and k choices,
shows with probability 1 / (n * k ** (d - 1)) or more in a run of that depth. Runs take the depths
in turn.
"""

import itertools
import random
from collections.abc import Iterator

from repro.explorer._runtime import ControlledThread, Run

_DEPTHS = (1, 2, 3, 4, 5)


class _Priorities:
    def __init__(self, rng: random.Random, changes: set[int], early_timeouts: bool) -> None:
        self._rng = rng
        self._changes = changes
        self._early_timeouts = early_timeouts
        self._priority: dict[ControlledThread, float] = {}
        self.choices = 0

    def choose(self, run: Run, default: ControlledThread) -> ControlledThread:
        options = run.options(default)
        if len(options) == 1:
            return default
        self.choices += 1
        for thread in run.live:
            if thread not in self._priority:
                self._priority[thread] = self._rng.random()
        change = self.choices in self._changes
        polling = any(o.unfair and o.thread is run.current and o.thread.runnable() for o in options)
        if change or polling:
            self._priority[run.current] = -self.choices
        early = change and self._early_timeouts
        allowed = (option.thread for option in options if early or not option.unfair)
        return max(allowed, key=self._priority.__getitem__)


def pct_runs(seed: int, *, early_timeouts: bool) -> Iterator[Run]:
    rng = random.Random(seed)
    longest = 1
    for depth in itertools.cycle(_DEPTHS):
        changes = {rng.randint(1, longest) for _ in range(depth - 1)}
        priorities = _Priorities(rng, changes, early_timeouts)
        yield Run({}, priorities.choose)
        longest = max(longest, priorities.choices)
