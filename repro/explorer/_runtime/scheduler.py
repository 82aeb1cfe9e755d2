"""One run of a program: real threads, one at a time, and the choice of who goes next.

A thread announces each operation with `Run.step` before it performs it. The announcing thread
makes the choice itself and, if it chose another, opens that thread's gate and waits at its own.
So exactly one thread runs, and that is what guards every field here. The watching thread writes
only `Run.stop`, and reads the rest once the run has ended or stalled.
"""

import _thread
from _queue import Empty, SimpleQueue
from collections.abc import Callable, Hashable, Mapping
from types import FrameType
from typing import Literal, NamedTuple, NoReturn

from repro.explorer._runtime.actors import Actor, Op, Resource, is_in_lock_cycle
from repro.explorer._runtime.carriers import Carriers
from repro.explorer._runtime.unwind import Abort, refuse

__all__ = ["ACTORS", "Actor", "Op", "Option", "Outcome", "Resource", "Run"]

MAX_STEPS = 200_000
# Fairness: a thread gives way after this many steps in a row. A poll in vain counts as POLL steps.
SLICE = 1000
POLL = SLICE // 4
# A timer ends although other threads are busy, once they have taken a slice for each of its
# seconds, or this many.
MAX_SLICES = 50

# In `Run.watched` once a thread has waited with a deadline.
CLOCK = "the clock"

Outcome = Literal[
    "finished",
    "deadlock",
    "failure",
    "paused",  # the chooser asked to stop
    "misfit",  # the plan names a thread that cannot run, or the run strayed from an earlier one
    "endless",  # over MAX_STEPS
    "spinning",  # running, but taking no step
    "blocked",  # waiting for something that is not controlled
    "foreign",  # a thread that is not controlled used a controlled object
    "stopped",  # out of time, or interrupted
]


class Option(NamedTuple):
    actor: Actor
    cost: int  # in preemptions
    unfair: bool  # it ends a timed wait early, or lets a poller go on: this could repeat for ever


# Given the run and the default choice, the thread that takes the next step, or None to pause.
Chooser = Callable[["Run", Actor], Actor | None]

# The controlled threads, by identifier. Any other thread gets the real behaviour.
ACTORS: dict[int, Actor] = {}


def skip_rest() -> None:
    """Called by a program: let the rest of this run take the default order only."""
    ACTORS[_thread.get_ident()].run.chooser = None


class Run:
    """The default is to go on with the same thread, else with the oldest that can run.

    `plan` maps a step's number to the thread that takes it instead. After the plan, `chooser` is
    asked wherever a switch can matter. `expect` is the `signature` due at the plan's last step.
    """

    def __init__(
        self,
        plan: Mapping[int, int],
        chooser: Chooser | None = None,
        *,
        expect: int | None = None,
        hashing: bool = False,
    ) -> None:
        self.plan = plan
        self.planned = max(plan, default=-1)
        self.chooser = chooser
        self.expect = expect
        self.hashing = hashing
        self.before_step: Callable[[Actor, Actor], None] | None = None  # chosen, default
        self.tracer: Callable[[], None] | None = None  # called on each new thread
        self.profiler: Callable[[FrameType, str, object], None] | None = None  # set on each
        self.naming: Callable[[Resource, str], None] | None = None
        # Where the locks were made whose release is a branch. Shared by the runs of a session.
        self.watched: set[Hashable] = set()
        # Shared data is touched only under locks, so fewer steps need to be branches.
        self.race_free = False
        self.insiders = {_thread.get_ident()}  # may use controlled objects without being controlled

        self.carriers: Carriers
        self.actors: list[Actor] = []
        self.live: list[Actor] = []
        self.current: Actor
        self.steps = 0
        self.streak = 0  # steps that `current` has taken in a row
        self.polls = 0  # in vain
        self.review = SLICE  # the `effort` at which to look for an overdue timer
        self.switches: list[tuple[int, int]] = []  # the departures from the default
        self.signature = 0  # of the steps so far, in order
        self.key = 0  # the sum of every `past`: equal for runs that only reorder independent steps
        self.epoch = 0  # `past` of the latest step that moved the clock
        self.now = 0.0
        self.serials = 0
        self.timed = False  # some thread waited with a deadline
        self.gave_way = False  # fairness forced a switch
        self.exit_hooks: list[Callable[[], object]] = []  # called before threads are awaited
        self.atexit: list[tuple[object, Callable[[], object]]] = []  # and after, by function

        self.stop: Outcome | None = None  # a request from outside, honoured at the next step
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self.stalled: Actor | None = None  # the thread that was still running when the run ended
        self.place = ""  # where the running thread stood, if the run got out of control
        self.blocked_at_end: list[int] = []  # and which threads were waiting then
        self.ended: SimpleQueue[None] = SimpleQueue()

    def step(
        self,
        me: Actor,
        op: Op,
        target: Resource,
        ready: Callable[[], bool] | None = None,
        timeout: float | None = None,
        branch: bool = True,
    ) -> None:
        """Return when it is `me`'s turn and either `ready()` holds or `timeout` has passed."""
        if self.outcome is not None:
            return refuse(me, ready is None or ready())
        if me.quiet and (ready is None or ready()):
            return None
        # A finalizer may run at any point below, and must not start a step inside this one.
        me.quiet += 1
        me.op = op
        me.target = target
        me.ready = ready
        me.branch = branch
        me.clock_reads = 0
        if timeout is None:
            me.deadline = None
        else:
            # A little late, as real timers are, so that rounding never makes a wait look short.
            me.deadline = self.now + timeout * (1 + 1e-12) + 1e-6
            me.patience = self.effort + SLICE * max(len(self.live), min(timeout, MAX_SLICES))
            self.timed = True
            self.watched.add(CLOCK)
        chosen = self._choose(me)
        if chosen is not me:
            chosen.gate.put(None)
            me.gate.get()
            if self.outcome is not None:
                raise Abort
        me.quiet -= 1
        return None

    def polled_in_vain(self) -> None:
        self.streak += POLL
        self.polls += 1

    def trusts_locks(self) -> bool:
        """Whether a step that nobody else can see needs no switch. The clock is seen by all."""
        return self.race_free and CLOCK not in self.watched

    @property
    def effort(self) -> int:
        return self.steps + POLL * self.polls

    def leave(self, me: Actor) -> None:
        """`me` has finished: hand over for good."""
        me.done = True
        self.live.remove(me)
        chosen = self._choose(me)
        me.left = True
        chosen.gate.put(None)

    def end(self, me: Actor, outcome: Outcome) -> NoReturn:
        """End the run. Every thread stays as it is until the session unwinds it."""
        self.outcome = outcome
        self.ended.put(None)
        me.gate.get()
        raise Abort

    def wait_for_end(self, timeout: float) -> bool:
        """For the watching thread."""
        try:
            self.ended.get(timeout=timeout)
        except Empty:
            return False
        return True

    def options(self, default: Actor) -> list[Option]:
        """Every thread that could take the next step, and what choosing it costs."""
        me = self.current
        preempts = int(not me.done and me.runnable())
        idle = not preempts and not default.runnable()
        found = []
        for actor in self.live:
            if actor is default:
                found.append(Option(actor, 0, False))
            elif actor.runnable():
                found.append(Option(actor, preempts, actor is me))
            elif actor.deadline is not None:
                early = not (idle and actor.deadline == default.deadline)
                found.append(Option(actor, int(early), early))
        return found

    def past_after(self, actor: Actor) -> int:
        """What `actor.past` will be once it has taken the step that it announced."""
        if actor.op is Op.START:
            # The new thread is not affected.
            return hash((actor.past, actor.children, self.epoch, actor.op))
        if actor.op >= Op.SETTLE or (actor.deadline is not None and not actor.runnable()):
            return hash((actor.past, actor.target.history, self.key, 0))  # depends on everyone
        return hash((actor.past, actor.target.history, self.epoch, actor.op))

    def _choose(self, me: Actor) -> Actor:
        number = self.steps
        if self.stop is not None or number >= MAX_STEPS:
            self.end(me, self.stop or "endless")
        if me.done or not (me.ready is None or me.runnable()):
            default = self._successor(me)
        elif self.streak >= SLICE or (self.timed and self.effort >= self.review):
            default = me if me.op in (Op.RELEASE, Op.START, Op.END) else self._give_way(me)
        else:
            default = me

        chosen = default
        if number <= self.planned:
            if number in self.plan:
                chosen = self._planned(me, number)
        elif self.chooser is not None and (me.branch or default is not me):
            chosen = self.chooser(self, default) or self.end(me, "paused")
        if chosen is not default:
            self.switches.append((number, chosen.index))
        if self.before_step is not None:
            self.before_step(chosen, default)

        target = chosen.target
        if not target.serial:
            target.serial = self.serials = self.serials + 1
        if self.hashing:
            if chosen.branch:
                past = self.past_after(chosen)
                if chosen.op is not Op.START:
                    target.history = past
                self.key += past - chosen.past
                chosen.past = past
            else:
                # Part of the thread's previous step: `key` must stay what `past_after` foretold.
                target.history = hash((chosen.past, target.history))
        if chosen.deadline is not None and not chosen.runnable():
            self.now = chosen.deadline
            self.epoch = chosen.past
        self.signature = hash((self.signature, chosen.index, chosen.op, target.serial))
        self.steps = number + 1
        if chosen is me is default:
            self.streak += 1
        else:
            self.streak = 0
            self.current = chosen
        return chosen

    def _planned(self, me: Actor, number: int) -> Actor:
        index = self.plan[number]
        strayed = number == self.planned and self.expect not in (None, self.signature)
        if index < len(self.actors) and not strayed:
            actor = self.actors[index]
            if not actor.done and (actor.deadline is not None or actor.runnable()):
                return actor
        self.end(me, "misfit")

    def _successor(self, me: Actor) -> Actor:
        for actor in self.live:
            if actor.runnable():
                return actor
        timer = self._next_timer()
        # A thread that wakes for ever must not hide a cycle among the others.
        if timer is None or any(map(is_in_lock_cycle, self.live)):
            self.end(me, "deadlock")
        return timer

    def _next_timer(self) -> Actor | None:
        timed = [a for a in self.live if a.deadline is not None and not a.runnable()]
        return min(timed, key=lambda actor: actor.deadline or 0.0, default=None)

    def _give_way(self, me: Actor) -> Actor:
        """An overdue timer, else the next round the ring, lest two pollers shut out a third."""
        self.review = self.effort + SLICE
        other = self._next_timer()
        if other is None or self.effort < other.patience:
            if self.streak < SLICE:
                return me
            self.streak = 0
            at = self.live.index(me)
            other = next((a for a in self.live[at + 1 :] + self.live[:at] if a.runnable()), me)
        self.gave_way |= other is not me
        return other
