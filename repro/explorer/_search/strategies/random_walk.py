"""A seeded sample: at each choice, any thread that can run is as likely as another."""

import random
from collections.abc import Callable, Iterator

from repro.explorer._runtime import ControlledThread, Event, Run

# How often a timed wait may expire early at a choice, or an event happen. Rare, or they would end
# most runs.
_EARLY = 0.05


def random_runs(seed: int, *, early_timeouts: bool) -> Iterator[Run]:
    rng = random.Random(seed)

    def choose(run: Run, default: ControlledThread) -> ControlledThread:
        early = early_timeouts and run.timed and rng.random() < _EARLY
        return rng.choice([o.thread for o in run.options(default) if early or not o.unfair])

    while True:
        yield Run({}, choose)


def random_events(seed: int, *, early_timeouts: bool) -> Callable[[Run, Event], bool]:
    """Decides, for the runs of any sample, which offered events happen."""
    rng = random.Random(seed)
    return lambda run, event: (early_timeouts or event != "delay") and rng.random() < _EARLY
