"""Every schedule within a bound, those with the fewest preemptions first.

A run follows a plan and then the default order. Each other choice that it passes becomes the plan
of a later run, filed under its number of preemptions, so no schedule runs twice.

Pruning drops a plan that leads to a state which another plan reaches at no greater cost. (Sleep
sets would lose schedules under a bound, since the equivalent order may need more preemptions.)
Two states are the same if the same steps led to them, with every two that depend on each other in
the same order. `Run.key` is a hash of just that. There are two ways to compare:

- "predicted": threads affect each other only through steps, so the state after a step is known
  before it runs.
- "observed": some accesses race between steps. Their order enters the hash only once they have
  happened, so it takes a run to find that a state is not new.

A predicted search that watches accesses also leaves a preemption dormant until the step that it
would put off has been seen to race. See `step_races`.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from repro.explorer._access import Detector, next_branch
from repro.explorer._runtime import (
    SLICE,
    ControlledThread,
    Event,
    Op,
    Option,
    Run,
    op_of,
    thread_of,
)

# With no bound on preemptions, how often one schedule may be unfair. See `Option.unfair`.
MAX_UNFAIR = 2
# More plans than this are not kept. No search could run them all, and it ends as incomplete.
MAX_PLANS = 1_500_000
_MANY = 20

Pruning = Literal["off", "observed", "predicted"]
# No other thread can affect or see these.
_UNSEEN = (Op.BEGIN, Op.JOIN)
_Pairs = tuple[tuple[int, int], ...]


class _Plan(NamedTuple):
    earlier: _Pairs  # switches
    last: _Pairs  # one more, or none
    events: _Pairs
    log: Sequence[int]  # of the run that filed it
    steps: int  # how many of those come before its last choice
    unfair: int
    state: Hashable
    place: Hashable = None  # what kind of choice its last one is, and where


def _independent(run: Run) -> ControlledThread | None:
    """A thread whose next step no other thread can affect or see, so it may as well go first."""
    if not run.trusts_locks() or run.steps > SLICE:  # In a long run it might be the same for ever.
        return None
    for thread in run.live:
        alone = thread.op in _UNSEEN or (thread.op is Op.ACQUIRE and thread.target.is_private())
        if alone and thread.runnable():
            return thread
    return None


def _turn_is_unseen(run: Run) -> bool:
    """Whether the running thread has done nothing in this turn that another thread could see.

    Every schedule that switches away from it now is the same as one that does not choose it yet,
    and that costs no more.
    """
    for number in range(run.steps - 1, -1, -1):
        step = run.log[number]
        if thread_of(step) != run.current.index:
            return run.trusts_locks() and not run.current.done and not run.accepted
        if op_of(step) not in _UNSEEN:
            break
    return False


class FewestPreemptions:
    """Iterate over it to get the runs, and execute each before asking for the next.

    If `plain`, it keeps to the runs and the order of the first release: the latest plan first
    within each number of preemptions, and no pruning but that of equal states.
    """

    def __init__(
        self, bound: int | None, *, pruning: Pruning, early_timeouts: bool, plain: bool
    ) -> None:
        self._bound = bound
        self._plain = plain
        self.pruning = pruning
        self._skips_unseen = pruning == "predicted" and bound is not None and not plain
        self.pruned = 0  # plans dropped
        self._early_timeouts = early_timeouts
        # By preemptions, and then by how many others switch at the same place, as a power of two.
        # So a search tries each place once before it tries a busy one many times.
        self._plans: defaultdict[tuple[int, int], list[_Plan]] = defaultdict(list)
        self._places: Counter[Hashable] = Counter()
        self.waiting = 0  # plans in all
        self._cheapest: dict[Hashable, int] = {}  # the fewest preemptions that reach each state
        self._dropped_at: int | None = None
        self._unfair = 0  # of the plan being run
        # The other options at a free choice whose default began an unseen turn, and their costs.
        self._deferred: list[tuple[int, _Plan]] = []
        self._is_first_choice = False  # since the plan
        self._last_pasts: set[int] = set()  # hashes of threads whose next step is to end
        self._has_events = False  # some plan has one
        self._racing: set[int] = set()  # the names of the branches that have been seen to race
        # Plans that preempt before some other branch, and their costs, by the name of that branch.
        self._dormant: defaultdict[int, list[tuple[int, _Plan]]] = defaultdict(list)
        self._dormant_count = 0
        self.level = 0  # the preemptions of the plan being run

    @property
    def covered(self) -> int:
        """Every schedule with up to this many preemptions has run. -1 if not even 0."""
        dropped = self.level if self._dropped_at is None else self._dropped_at
        return min(self.level, dropped, *(cost for cost, _ in self._plans)) - 1

    @property
    def complete(self) -> bool:
        return self._dropped_at is None and not self._plans

    def __iter__(self) -> Iterator[Run]:
        self._file(0, _Plan((), (), (), (), 0, 0, None))
        while self._plans:
            first = self._next_rank()
            self.level, plan = first[0], self._plans[first].pop()
            self.waiting -= 1
            if self._bound is None or self._cheapest.get(plan.state, self.level) >= self.level:
                self._unfair, self._is_first_choice = plan.unfair, bool(plan.last)
                run = Run(
                    dict(plan.earlier + plan.last),
                    self._choose,
                    events=plan.events,
                    expect=plan.log[: plan.steps],
                    hashing=self.pruning != "off",
                )
                run.event_chooser = self._offered
                yield run
                self._file_deferred()
                if self.pruning == "predicted" and isinstance(run.observer, Detector):
                    self._wake(run.observer.step_races.at_end())
            if not self._plans[first]:
                del self._plans[first]

    def _next_rank(self) -> tuple[int, int]:
        """The lowest. But where many plans have its cost, they might outlast the budget. So every
        other run then has one more preemption, at a place where none has been tried."""
        first = min(self._plans)
        ahead = first[0] + 1, 1
        if self.level != ahead[0] and ahead in self._plans:
            alike = sum(len(plans) for rank, plans in self._plans.items() if rank[0] == first[0])
            return ahead if alike >= _MANY else first
        return first

    def _choose(self, run: Run, default: ControlledThread) -> ControlledThread:
        me = run.current
        goes_on = default is me and default.runnable()
        if self.level == self._bound and goes_on and self.pruning != "predicted":
            return default
        if self._bound is None:
            if (alone := _independent(run)) is not None:
                if not self._is_new(self._state(run, alone, self._unfair), self.level):
                    run.chooser = None
                return alone
        elif self._skips_unseen and self._is_settled(run, goes_on):
            return default
        options = [option for option in run.options(default) if self._allowed(option)]
        # If the default turn comes to nothing, the same options will be on offer after it.
        defers = self._skips_unseen and not goes_on and default.op in _UNSEEN and run.trusts_locks()
        is_dormant = goes_on and self._is_dormant(run)
        earlier = tuple(run.switches)
        for thread, cost, is_unfair in options:
            unfair = self._unfair + is_unfair
            state = self._state(run, thread, unfair)
            claims = not defers and (thread is default or not is_dormant)
            if claims and not self._is_new(state, self.level + cost):
                if thread is default:
                    run.chooser = None  # Another run covers what follows. This one just finishes.
            elif thread is not default:
                last, events = ((run.steps, thread.index),), tuple(run.accepted)
                place = me.index, me.op, me.target.serial, thread.index
                plan = _Plan(earlier, last, events, run.log, run.steps, unfair, state, place)
                if defers:
                    self._deferred.append((self.level + cost, plan))
                elif is_dormant:
                    self._dormant[next_branch(me)].append((self.level + cost, plan))
                    self._dormant_count += 1
                else:
                    self._file(self.level + cost, plan)
        return default

    def _is_dormant(self, run: Run) -> bool:
        """Whether a preemption of the running thread can wait until its step is seen to race."""
        knows_races = self.pruning == "predicted" and run.current.tracker is not None
        has_room = self._dormant_count < MAX_PLANS
        return knows_races and has_room and next_branch(run.current) not in self._racing

    def _wake(self, racing: set[int]) -> None:
        woken = [each for name in racing - self._racing for each in self._dormant.pop(name, ())]
        self._dormant_count -= len(woken)
        for cost, plan in sorted(woken, key=lambda each: (each[0], each[1].last, each[1].earlier)):
            if self._is_new(plan.state, cost):
                self._file(cost, plan)
        self._racing |= racing

    def _is_settled(self, run: Run, goes_on: bool) -> bool:
        """Deal with the turn so far, and say whether the other options here are covered."""
        me, unseen = run.current, _turn_is_unseen(run)
        if me.done and not me.branch:
            self._last_pasts.add(me.past)
        if unseen and goes_on and me.op in _UNSEEN:
            return True
        is_planned_turn, self._is_first_choice = self._is_first_choice, False
        if unseen and not me.runnable():
            if is_planned_turn:  # The other options of that choice cover what follows.
                run.chooser = None
                return True
            self._deferred.clear()
        if self._deferred:
            self._file_deferred()
        if unseen and goes_on and not self._is_new(self._state(run, me, self._unfair), self.level):
            run.chooser = None
        return unseen and goes_on

    def _file_deferred(self) -> None:
        for cost, plan in self._deferred:
            if self._is_new(plan.state, cost):
                self._file(cost, plan)
        self._deferred.clear()

    def _offered(self, run: Run, event: Event) -> bool:
        """An event costs a preemption, and is unfair since it could happen again and again."""
        if (event != "delay" or self._early_timeouts) and self._affords(1, True):
            self._has_events = True
            events = (*run.accepted, (run.current.offers, run.current.index))
            plan = _Plan(
                tuple(run.switches), (), events, run.log, run.steps, self._unfair + 1, None
            )
            self._file(self.level + 1, plan)
        return False

    def _allowed(self, option: Option) -> bool:
        if option.unfair and not self._early_timeouts and not option.thread.runnable():
            return False
        return self._affords(option.cost, option.unfair)

    def _affords(self, cost: int, unfair: bool) -> bool:
        if self._bound is None:
            return self._unfair + unfair <= MAX_UNFAIR
        return self.level + cost <= self._bound

    def _state(self, run: Run, thread: ControlledThread, unfair: int) -> Hashable:
        """What stands for the state once `thread` has taken the next step, or None."""
        if self.pruning == "off":
            return None
        # A thread can give way before a step that is no branch. Such a step leaves the hash as it
        # is, so a later state of this very run would seem to have been reached already.
        if run.gave_way and not thread.branch and not self._plain:
            return None
        if self.pruning == "observed":
            return hash((run.key, thread.index, self._bound is None and unfair))
        past = run.past_after(thread)
        key = run.key - thread.past + past
        if self._has_events or (run.version > 1 and not run.trusts_locks()):
            # An event may follow this step, and then it matters which steps came before it.
            return hash((key, past, self._bound is None and unfair))
        if self._bound is None:
            return hash((key, unfair))
        # Under a bound it matters who is running, as that thread goes on for free.
        return hash((key, past not in self._last_pasts and past))

    def _is_new(self, state: Hashable, cost: int) -> bool:
        if state is None:
            return True
        known = self._cheapest.get(state)
        if known is not None and (self._bound is None or known <= cost):
            self.pruned += 1
            return False
        if len(self._cheapest) < 4 * MAX_PLANS:
            self._cheapest[state] = cost
        return True

    def _file(self, cost: int, plan: _Plan) -> None:
        if self.waiting < MAX_PLANS or (cost == self.level and self.waiting < 2 * MAX_PLANS):
            self._places[cost, plan.place] += not self._plain
            self._plans[cost, self._places[cost, plan.place].bit_length()].append(plan)
            self.waiting += 1
        elif self._dropped_at is None or cost < self._dropped_at:
            self._dropped_at = cost
