"""Making a schedule shorter while it still ends the same way.

A sampled schedule switches threads dozens of times, and two or three of those matter. Joining each
turn to the same thread's previous or next one, where the end survives it, leaves those.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator

from repro.explorer._access import PATIENCE
from repro.explorer._runtime import ControlledThread, Op, Run, unpack
from repro.explorer._search.session import Session

_MAX_RUNS = 1500
_MAX_DELAYS = 60
_RUN_ON = -1  # in an order: the running thread goes on for as long as that is the default


class _Attempt:
    """Runs `run`, and keeps who was chosen wherever there was a choice."""

    def __init__(self, session: Session, run: Run) -> None:
        self.run = run
        self.order: list[int] = []
        self.preemptions = 0
        self.pauses: list[int] = []  # where in `order` a thread is preempted before an access
        run.before_step = self._note
        session.execute(run)

    def _note(self, chosen: ControlledThread, default: ControlledThread) -> None:
        run = self.run
        if run.current.branch or default is not run.current:
            self.order.append(chosen.index)
        if chosen is not default:
            self.preemptions += next(o.cost for o in run.options(default) if o.thread is chosen)
            if default is run.current and default.op is Op.ACCESS:
                self.pauses.append(len(self.order) - 1)

    @property
    def length(self) -> tuple[int, int, int]:
        return self.preemptions, len(list(itertools.groupby(self.order))), self.run.steps


def same_end(run: Run, other: Run) -> bool:
    return run.outcome == other.outcome and type(run.error) is type(other.error)


def shrink(session: Session, run: Run, early_timeouts: bool, stop: Callable[[], bool]) -> Run:
    best = _Attempt(session, run.again())
    if not same_end(run, best.run):
        return run
    budget = min(_MAX_RUNS, 500_000 // (run.steps + 1))
    skip = fruitless = 0  # Go on from where the last gain was, and stop after a round without one.
    while True:
        orders = list(itertools.islice(_rearranged(best.order, session.version), budget))
        if fruitless >= len(orders) or stop():
            return _pausing_late(session, best, early_timeouts, stop)
        budget -= 1
        skip %= len(orders)
        attempt = _Attempt(session, _following(run, orders[skip](), early_timeouts))
        if same_end(run, attempt.run) and attempt.length < best.length:
            best, fruitless = attempt, 0
        else:
            skip, fruitless = skip + 1, fruitless + 1


def _pausing_late(
    session: Session, best: _Attempt, early_timeouts: bool, stop: Callable[[], bool]
) -> Run:
    """Let each preempted thread go on for as long as the run still ends the same way.

    The access that it then stands before is one that matters, and the report names that one.
    """
    settled = 0
    for _ in range(_MAX_DELAYS):
        if settled >= len(best.pauses) or not best.pauses[settled] or stop():
            break
        at = best.pauses[settled]
        paused, rest = best.order[at - 1], best.order[at:]
        if paused in rest:
            rest.remove(paused)
        order = [*best.order[:at], paused, *rest]
        attempt = _Attempt(session, _following(best.run, order, early_timeouts))
        if same_end(best.run, attempt.run) and attempt.preemptions <= best.preemptions:
            best = attempt
        else:
            settled += 1
    return best.run


def with_fewest_points(session: Session, run: Run) -> Run:
    """The same run without the switch points at which it does not switch, if it ends the same."""
    if not run.points:
        return run
    needed: set[int] = set()
    whole = run.again()

    def note(chosen: ControlledThread, default: ControlledThread) -> None:
        if chosen is not whole.current and whole.current.op is Op.ACCESS:
            needed.add(whole.current.target.serial)

    whole.before_step = note
    session.execute(whole)
    unneeded = run.points - needed - PATIENCE
    steps = map(unpack, whole.log)
    order = [s.thread for s in steps if s.op is not Op.ACCESS or s.serial not in unneeded]
    shorter = Run(dict(enumerate(order)), events=tuple(run.accepted))
    shorter.points = run.points - unneeded
    session.execute(shorter)
    return shorter if same_end(run, shorter) else run


def _rearranged(order: list[int], version: int) -> Iterator[Callable[[], list[int]]]:
    turns = [list(turn) for _, turn in itertools.groupby(order)]

    def run_on(turn: int) -> Callable[[], list[int]]:
        end = sum(map(len, turns[: turn + 1]))
        return lambda: [*order[:end], _RUN_ON, *order[end:]]

    def pick(*stretches: slice) -> Callable[[], list[int]]:
        return lambda: [index for part in stretches for turn in turns[part] for index in turn]

    def gather(start: int, end: int) -> Callable[[], list[int]]:
        """Between these turns, each thread takes all its steps in one."""

        def build() -> list[int]:
            steps = Counter(pick(slice(start, end))())
            return [*pick(slice(start))(), *steps.elements(), *pick(slice(end, None))()]

        return build

    # A long walk has hundreds of turns, too many to join one by one.
    width = len(turns) // 2 if version > 1 else 0
    while width >= 4:
        yield from (gather(start, start + width) for start in range(0, len(turns), width))
        width //= 2
    for at, turn in enumerate(turns):
        before, this = slice(at), slice(at, at + 1)
        yield pick(before)
        again = next((n for n in range(at + 1, len(turns)) if turns[n][0] == turn[0]), None)
        if again is None:
            yield pick(before, slice(at + 1, None))
        else:
            between, that = slice(at + 1, again), slice(again, again + 1)
            yield pick(before, this, that, between, slice(again + 1, None))
            yield pick(before, between, this, that, slice(again + 1, None))
        if version > 1:
            yield run_on(at)


def _following(original: Run, order: list[int], early_timeouts: bool) -> Run:
    """A run that keeps to `order` as far as it can, passing over threads that cannot run."""

    def choose(run: Run, default: ControlledThread) -> ControlledThread:
        if order[:1] == [_RUN_ON]:
            if default is run.current and default.runnable():
                return default
            del order[0]
        options = {
            option.thread.index: option.thread
            for option in run.options(default)
            if early_timeouts or not option.unfair
        }
        for at, index in enumerate(order):
            if index in options:
                del order[at]
                return options[index]
        return default

    run = Run({}, choose, events=tuple(original.accepted))
    run.points = original.points
    return run
