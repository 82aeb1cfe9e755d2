"""Finding the steps of one run before which a preemption can matter.

Suppose that a thread is preempted before a step which commutes with all that the others then do.
It could as well have taken that step first. So a search needs to preempt only before a step that
some run has shown to race: another thread's later step conflicts with it, and nothing else orders
the two. That is dynamic partial-order reduction.

A branch stands for all that its thread does up to its next branch. It is named by that thread's
own steps so far, which are the same in every run that only reorders independent steps.
"""

from collections import defaultdict
from collections.abc import Hashable

from repro.explorer._runtime import UNWATCHED_STATE, ControlledThread, Op, Run

# By thread, the number of its accesses and steps that are known to have happened.
# Never changed in place.
Clock = dict[int, int]
_ANYTHING = object()


def next_branch(thread: ControlledThread) -> int:
    """The name of the branch that `thread` has announced.

    `past` would tell more of them apart. But an address that is used again can change it from one
    run to the next, and a race that is filed under another name would be lost.
    """
    site = thread.target.serial if thread.op is Op.ACCESS else 0
    return hash((thread.lineage, thread.tracker.branch, thread.op, site))


class StepRaces:
    """Follows the steps of one run. `racing` gathers the names of the branches that race."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.racing: set[int] = set()
        # By target and then by thread, the steps not yet seen to race: their counts and branches.
        self._steps: dict[Hashable, dict[int, list[tuple[int, int]]]] = defaultdict(dict)
        self._exiting = False
        self._time_reads = 0

    def on_pause(self, thread: ControlledThread, name: int) -> None:
        """The running thread has come to its next step. Any thread may move the clock."""
        run = self._run
        uses_clock = thread.deadline is not None or run.time_reads > self._time_reads
        self._time_reads = run.time_reads
        if uses_clock and UNWATCHED_STATE in run.watched:
            self.racing.add(name)

    def on_step(self, thread: ControlledThread, name: int, count: int, clock: Clock) -> None:
        """`name` is of the thread's latest branch. `clock` is not yet advanced by this step."""
        op, index = thread.op, thread.index
        # The end of the run cuts daemons off, wherever they are.
        self._exiting |= op is Op.EXIT
        if op >= Op.SETTLE and thread.branch:
            self.racing.add(name)
            for other in self._run.threads:
                if op is Op.EXTERNAL or other.daemon:
                    self._race(_ANYTHING, other.index, index, clock)
        elif op is Op.END or (self._exiting and not index):
            # A thread that is left alone is offered no delay, so it matters when the others end.
            self.racing.add(name)
        elif op is Op.WAIT and (holder := getattr(thread.target, "owner", None)) is not None:
            # A timed wait ends while the lock is held, and its holder may be about to notify.
            self._race(_ANYTHING, holder.index, index, clock)
        if thread.branch:
            self._steps[_ANYTHING].setdefault(index, []).append((count, name))
        # Accesses race by their variables. To begin or to start a thread affects no other step.
        if op not in (Op.ACCESS, Op.BEGIN, Op.START, Op.EXTERNAL):
            self._race_on_target(thread, clock)
            # A release or an end counts too: it decides whether another thread has to wait, and
            # so whether a switch from that thread is free.
            self._steps[thread.target.serial].setdefault(index, []).append((count, name))

    def at_end(self) -> set[int]:
        """Call it once the run has ended."""
        run = self._run
        for thread in run.threads if len(run.threads) > 1 else ():
            if thread in run.live and thread.op is not Op.ACCESS:
                self._race_on_target(thread, thread.tracker.clock)
            if thread.daemon:
                self._race(_ANYTHING, thread.index, 0, run.threads[0].tracker.clock)
        # What a collection finds depends on all that any thread has done.
        if any(event == "collect" for _, event in run.accepted.values()):
            for steps in self._steps[_ANYTHING].values():
                self.racing.update(name for _, name in steps)
        return self.racing

    def _race_on_target(self, thread: ControlledThread, clock: Clock) -> None:
        for other in self._steps[thread.target.serial]:
            self._race(thread.target.serial, other, thread.index, clock)

    def _race(self, target: Hashable, other: int, index: int, clock: Clock) -> None:
        """A step of thread `index` conflicts with those that `other` has taken on `target`."""
        steps = self._steps[target].get(other)
        while other != index and steps and steps[-1][0] > clock.get(other, 0):
            self.racing.add(steps.pop()[1])
