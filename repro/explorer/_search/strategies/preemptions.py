"""Every schedule within a bound, those with the fewest preemptions first.

A run follows a plan and then the default order. Each other choice that it passes becomes the plan
of a later run, filed under its number of preemptions, so no schedule runs twice.

Pruning drops a plan that leads to a state which another plan reaches at no greater cost. (Sleep
sets would lose schedules under a bound, since the equivalent order may need more preemptions.)
Two states are the same if each lock saw the same steps in the same order, and:

- "trusted": nothing more, which is sound if shared data is touched only under locks. The state
  after a step is then known before it runs.
- "checked": the program's data is the same too, which takes a run to find out. Operands that a
  thread holds in the middle of an expression cannot be read, so the state in which it took them
  stands in for them.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

from repro.explorer._runtime import SLICE, ControlledThread, Event, Op, Option, Run
from repro.explorer._search.fingerprint import Fingerprints

# With no bound on preemptions, how often one schedule may be unfair. See `Option.unfair`.
MAX_UNFAIR = 2
# More plans than this are not kept. No search could run them all, and it ends as incomplete.
MAX_PLANS = 1_500_000

Pruning = Literal["off", "checked", "trusted"]


# By index, the threads that hold operands: their `past`, and the choice that led to it.
_Held = dict[int, tuple[int, Hashable]]


class _Plan(NamedTuple):
    earlier: tuple[tuple[int, int], ...]
    last: tuple[tuple[int, int], ...]  # one switch, or none in the first plan
    signature: int | None
    unfair: int
    state: Hashable
    held: _Held
    events: tuple[tuple[int, int], ...] = ()
    steps: int = 0  # that come before its last event


def _independent(run: Run) -> ControlledThread | None:
    """A thread whose next step no other thread can affect or see, so it may as well go first."""
    if not run.trusts_locks() or run.steps > SLICE:  # In a long run it might be the same for ever.
        return None
    for thread in run.live:
        alone = thread.op in (Op.BEGIN, Op.JOIN) or (
            thread.op is Op.ACQUIRE and thread.target.is_private()
        )
        if alone and thread.runnable():
            return thread
    return None


class FewestPreemptions:
    def __init__(
        self,
        bound: int | None,
        *,
        pruning: Pruning,
        early_timeouts: bool,
        library: tuple[str, ...] = (),
    ) -> None:
        self._bound = bound
        self.pruning = pruning
        self._fingerprints = Fingerprints(library)
        self.pruned = 0  # plans dropped
        self._early_timeouts = early_timeouts
        self._plans: defaultdict[int, list[_Plan]] = defaultdict(list)  # by preemptions
        self._waiting = 0
        self._cheapest: dict[Hashable, int] = {}  # the fewest preemptions that reach each state
        self._dropped_at: int | None = None
        self._unfair = 0  # of the plan being run
        self._held: _Held = {}  # at the latest choice of this run
        self._latest: Hashable = None  # that choice
        self.level = 0  # the preemptions of the plan being run

    @property
    def covered(self) -> int:
        """Every schedule with up to this many preemptions has run. -1 if not even 0."""
        return min(self.level, self.level if self._dropped_at is None else self._dropped_at) - 1

    @property
    def complete(self) -> bool:
        return self._dropped_at is None and not self._plans

    def __iter__(self) -> Iterator[Run]:
        self._plans[0].append(_Plan((), (), None, 0, None, {}))
        while self._plans:
            self.level = min(self._plans)
            plans = self._plans[self.level]
            while plans:
                plan = plans.pop()
                self._waiting -= 1
                if (
                    self._bound is not None
                    and self._cheapest.get(plan.state, self.level) < self.level
                ):
                    continue
                self._unfair, self._held = plan.unfair, plan.held
                self._latest = plan.state or (plan.signature, plan.last)
                run = Run(
                    dict(plan.earlier + plan.last),
                    self._choose,
                    events=plan.events,
                    expect=plan.signature,
                    hashing=self.pruning != "off",
                )
                run.planned = max(run.planned, plan.steps - 1)
                run.event_chooser = self._offered
                yield run
            del self._plans[self.level]

    def _choose(self, run: Run, default: ControlledThread) -> ControlledThread:
        goes_on = default is run.current and default.runnable()
        if self.level == self._bound and goes_on and self.pruning != "trusted":
            return default
        if (
            self.pruning == "trusted"
            and self._bound is None
            and (alone := _independent(run)) is not None
        ):
            if not self._is_new(self._state_after(run, alone, self._unfair), self.level):
                run.chooser = None
            return alone
        onward = True
        earlier = tuple(run.switches)
        options = [option for option in run.options(default) if self._allowed(option)]
        data = None
        if self.pruning == "checked" and len(options) > 1:
            data = self._data(run)
        for option in options:
            cost = self.level + option.cost
            unfair = self._unfair + option.unfair
            state = None
            if self.pruning == "trusted":
                state = self._state_after(run, option.thread, unfair)
            elif data is not None:
                state = hash((run.key, data, option.thread.index, self._bound is None and unfair))
            if option.thread is default and len(options) > 1:
                self._latest = state or run.signature
            if state is not None and not self._is_new(state, cost):
                self.pruned += 1
                onward = onward and option.thread is not default
                continue
            if option.thread is not default:
                last = ((run.steps, option.thread.index),)
                self._file(
                    cost,
                    _Plan(
                        earlier, last, run.signature, unfair, state, self._held, tuple(run.accepted)
                    ),
                )
        if not onward:
            run.chooser = None  # Another run covers what follows. This one just finishes.
        return default

    def _offered(self, run: Run, event: Event) -> bool:
        """An event costs a preemption, and is unfair since it could happen again and again."""
        me = run.current
        if (event != "delay" or self._early_timeouts) and self._affords(1, True):
            events = (*run.accepted, (me.offers, me.index))
            plan = _Plan(
                tuple(run.switches), (), None, self._unfair + 1, None, {}, events, run.steps
            )
            self._file(self.level + 1, plan)
        return False

    def _data(self, run: Run) -> Hashable:
        data = self._fingerprints.of(run)
        if data is None:
            return None
        before, self._held = self._held, {}
        for thread in self._fingerprints.holding:
            past, choice = before.get(thread.index, (None, None))
            self._held[thread.index] = thread.past, choice if past == thread.past else self._latest
        return data, frozenset(self._held.items())

    def _allowed(self, option: Option) -> bool:
        if option.unfair and not self._early_timeouts and not option.thread.runnable():
            return False
        return self._affords(option.cost, option.unfair)

    def _affords(self, cost: int, unfair: bool) -> bool:
        if self._bound is None:
            return self._unfair + unfair <= MAX_UNFAIR
        return self.level + cost <= self._bound

    def _state_after(self, run: Run, thread: ControlledThread, unfair: int) -> Hashable:
        past = run.past_after(thread)
        key = run.key - thread.past + past
        # Under a bound it matters who is running, as that thread goes on for free.
        return hash((key, unfair if self._bound is None else past))

    def _is_new(self, state: Hashable, cost: int) -> bool:
        known = self._cheapest.get(state)
        if known is not None and (self._bound is None or known <= cost):
            return False
        if len(self._cheapest) < 4 * MAX_PLANS:
            self._cheapest[state] = cost
        return True

    def _file(self, cost: int, plan: _Plan) -> None:
        if self._waiting < MAX_PLANS or (cost == self.level and self._waiting < 2 * MAX_PLANS):
            self._plans[cost].append(plan)
            self._waiting += 1
        elif self._dropped_at is None or cost < self._dropped_at:
            self._dropped_at = cost
