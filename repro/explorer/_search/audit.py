"""Testing what pruning takes for granted: that steps on different locks can swap places.

Run a random schedule up to a random point. Run the same steps again in another order that keeps
each thread's and each lock's own. If shared data is touched only under locks, the program takes
the same steps and holds the same data. One difference proves that it is not so; none is evidence.
"""

import random
from collections.abc import Callable

from repro.explorer._runtime import ControlledThread, Run
from repro.explorer._search.fingerprint import Fingerprints
from repro.explorer._search.session import Session

PAIRS = 300


class _Pair:
    def __init__(self, rng: random.Random, fingerprints: Fingerprints, cut: int) -> None:
        self._rng = rng
        self._fingerprints = fingerprints
        self._cut = cut
        self._loyalty = rng.random()  # how likely a thread is to go on: short turns, or long
        self.steps: set[int] = set()  # taken by the first run, and not yet by the second
        self.data: list[int | None] = []

    def first(self, run: Run, default: ControlledThread) -> ControlledThread | None:
        if len(self.steps) >= self._cut:
            return self._pick(run, [])
        chosen = self._pick(run, [o.thread for o in run.options(default) if not o.unfair])
        assert chosen is not None
        self.steps.add(run.past_after(chosen))
        return chosen

    def second(self, run: Run, default: ControlledThread) -> ControlledThread | None:
        threads = (option.thread for option in run.options(default))
        chosen = self._pick(run, [a for a in threads if run.past_after(a) in self.steps])
        if chosen is not None:
            self.steps.remove(run.past_after(chosen))
        return chosen

    def _pick(self, run: Run, threads: list[ControlledThread]) -> ControlledThread | None:
        if not threads:
            self.data.append(self._fingerprints.of(run))
            return None
        loyal = run.current in threads and self._rng.random() < self._loyalty
        return run.current if loyal else self._rng.choice(threads)


def order_is_irrelevant(session: Session, stop: Callable[[], bool]) -> bool:
    rng = random.Random(0)
    fingerprints = Fingerprints(session.library)
    longest = 0
    for _ in range(PAIRS):
        watched = len(session.watched)
        pair = _Pair(rng, fingerprints, rng.randint(1, longest + 1) if longest else 10**9)
        outcome = session.execute(Run({}, pair.first, hashing=True))
        longest = max(longest, len(pair.steps))
        if outcome not in ("paused", "finished") or stop():
            return False
        same = session.execute(Run({}, pair.second, hashing=True)) == outcome and not pair.steps
        if None in pair.data or any(f.startswith(session.lock_free) for f in fingerprints.files):
            return False
        # When a release turns out to be a choice, the two runs cannot be compared.
        if len(session.watched) == watched and not (same and len(set(pair.data)) <= 1):
            return False
    return True
