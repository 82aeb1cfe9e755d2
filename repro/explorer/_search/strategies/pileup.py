"""A seeded sample in which threads pile up at one place in the code.

Each run picks a place or two, and a thread that gets there stands back until no other can run.
A pool starves when all its workers are caught at the same point. For n workers that takes n - 1
particular preemptions, which other strategies seldom hit, and here it takes one lucky pick.
"""

import itertools
import random
import sys
from collections import Counter
from collections.abc import Iterator

from repro.explorer._runtime import ControlledThread, Run, program_frames

# The calls that led to a step.
_Place = tuple[tuple[str, int], ...]


class _Pile:
    def __init__(
        self, rng: random.Random, known: dict[_Place, None], places: list[_Place], bound: int | None
    ) -> None:
        self._rng = rng
        self._known = known
        self._places = places
        self._left = sys.maxsize if bound is None else bound
        self._visits: Counter[tuple[ControlledThread, _Place]] = Counter()
        self._nth = rng.choice((1, 1, 1, 2, 2, 3))  # the visit at which a thread stands back
        self._standing: list[ControlledThread] = []

    def choose(self, run: Run, default: ControlledThread) -> ControlledThread:
        me = run.current
        options = [option for option in run.options(default) if not option.unfair]
        free = [option.thread for option in options if not option.cost]
        if len(options) > 1 and free == [me] and me.runnable():
            place = tuple((f.f_code.co_name, f.f_lineno) for f in program_frames(sys._getframe()))
            self._known[place] = None
            self._visits[me, place] += 1
            others = [o.thread for o in options if o.cost and o.thread not in self._standing]
            if (
                self._left
                and others
                and place in self._places
                and self._visits[me, place] == self._nth
            ):
                self._left -= 1
                self._standing.append(me)
                return self._rng.choice(others)
        chosen = self._rng.choice([a for a in free if a not in self._standing] or free)
        if chosen in self._standing:
            self._standing.remove(chosen)
        return chosen


def pileup_runs(seed: int, *, early_timeouts: bool, bound: int | None = None) -> Iterator[Run]:
    """No run has more than `bound` preemptions, and none ends a timed wait early."""
    rng = random.Random(seed)
    known: dict[_Place, None] = {}  # in the order first seen
    for count in itertools.cycle((1, 1, 2)):
        places = rng.sample(list(known), min(count, len(known)))
        yield Run({}, _Pile(rng, known, places, bound).choose)
