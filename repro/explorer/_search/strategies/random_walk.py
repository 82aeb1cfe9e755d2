"""A seeded sample: at each choice, any thread that can run is as likely as another."""

import random
from collections.abc import Iterator

from repro.explorer._runtime import ControlledThread, Run

# How often a timed wait may expire early at a choice. Rare, or timeouts would end most runs.
_EARLY = 0.05


def random_walk(seed: int, *, early_timeouts: bool) -> Iterator[Run]:
    rng = random.Random(seed)

    def choose(run: Run, default: ControlledThread) -> ControlledThread:
        early = early_timeouts and run.timed and rng.random() < _EARLY
        return rng.choice([o.thread for o in run.options(default) if early or not o.unfair])

    while True:
        yield Run({}, choose)
