"""One run of a program: real threads, one at a time, and the choice of who goes next.

A thread announces each operation with `Run.step` before it performs it. The announcing thread
makes the choice itself and, if it chose another, wakes that thread and goes to sleep.
So exactly one thread runs, and that is what guards every field here. The watching thread writes
only `Run.stop`, and reads the rest once the run has ended or stalled.
"""

import _thread
import sys
import threading
from _queue import Empty, SimpleQueue
from array import array
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple, NoReturn, Protocol

from repro.explorer._runtime.default_order import SLICE, DefaultOrder
from repro.explorer._runtime.log import pack, unpack
from repro.explorer._runtime.native_threads import NativeThreads
from repro.explorer._runtime.operations import Op, Resource
from repro.explorer._runtime.outcomes import Event, Outcome
from repro.explorer._runtime.unwind import Abort, refuse

MAX_STEPS = 200_000
# A loop that takes no lock can still take a step at each access. This many of those count as one.
ACCESSES_PER_STEP = 5

# In `Run.watched` once threads are known to share something that they read without a step and
# without a race being found: the clock or `sys.modules`.
UNWATCHED_STATE = "state that is not watched"
# In `Run.watched` once a timeout has been taken for a safety net.
SAFETY_NETS = "timeouts that only guard against a hang"
# In `Run.points` once it matters when an object's last reference goes. No instruction has this tag.
DROPS = 0
# In `Run.watched` once the program is known to leave cycles that have finalizers.
FINALIZERS = "garbage with a finalizer"
# In `Run.points` from then on. The first thread is then watched from its start.
COLLECTIONS = 64


class ControlledThread(Resource):
    """A controlled thread, and the step that it has announced."""

    def __init__(self, run: "Run", thread: threading.Thread, body: Callable[[], object]) -> None:
        self.run = run
        self.thread_object = thread
        self.index = len(run.threads)
        self.serial = -1 - self.index
        self.daemon = thread.daemon
        self.native = run.native_threads.take()
        self.ident = self.native.ident
        self.wakeup = self.native.wakeup
        self.body = body  # kept, so that nothing is finalized while the next thread runs
        self.left = False  # it is out of the program, and does not wait to be woken
        self.done = False
        self.abandoned = False  # it could not be unwound, and must clear up after itself

        self.op = Op.BEGIN
        self.target: Resource = self
        self.ready: Callable[[], bool] | None = None  # None: the step cannot block
        self.deadline: float | None = None
        self.may_end_early = True  # that deadline, while another thread could run
        self.overdue_at = 0.0  # the run's `effort` at which that deadline is overdue
        self.branch = True  # whether a switch just before this step can change the outcome

        self.past = 0  # like `history`, for the steps that this thread took; 0 before the first
        self.children = 0
        self.latest_lock: Resource | None = None  # that it took
        self.starter: ControlledThread | None = None
        self.lineage = 0  # names it by who started it, whatever the order among threads
        self.made = 0  # threads and futures
        # While positive, operations that need not wait are not steps. It is until the body begins,
        # as without the GIL a native thread may wake to run finalizers left by an earlier run.
        self.atomic = 1
        self.clock_reads = 0  # since its last step
        self.on_timed_wait: Callable[[float], None] | None = None  # given the timeout
        self.offers = 0  # of events, so far
        self.collecting = False  # It is running the garbage collector.
        self.refusals = 0  # waits that were refused since the run ended
        self.tracker: Any = None  # what the run's observer keeps for it
        if run.observer is not None:
            run.observer.on_thread(self)

    def runnable(self) -> bool:
        return (
            self.ready is None
            or self.ready()
            or (self.deadline is not None and self.deadline <= self.run.now)
        )


class Observer(Protocol):
    """Follows a run from the inside."""

    def on_thread(self, thread: ControlledThread) -> None:
        """The running thread is starting `thread`."""

    def on_step(self, thread: ControlledThread) -> None:
        """`thread` has been chosen to take the step that it announced."""

    def on_end(self) -> None:
        """The run has ended, and its threads have been unwound."""


class Option(NamedTuple):
    thread: ControlledThread
    cost: int  # in preemptions
    unfair: bool  # it ends a timed wait early, or lets a poller go on: this could repeat for ever


# Given the run and the default choice, the thread that takes the next step, or None to pause.
Chooser = Callable[["Run", ControlledThread], ControlledThread | None]

# The controlled threads, by identifier. Any other thread gets the real behaviour.
CONTROLLED: dict[int, ControlledThread] = {}


def skip_rest() -> None:
    """Called by a program: let the rest of this run take the default order only."""
    CONTROLLED[_thread.get_ident()].run.chooser = None


class Run(DefaultOrder[ControlledThread]):
    """One execution of the program, which decides at each step which thread takes it.

    `plan` maps a step's number to the thread that takes it in place of the default. After the plan,
    `chooser` is asked wherever a switch can matter. `expect` is how its `log` must begin.
    `events` names the offers to accept, each by its number and its thread.
    """

    def __init__(
        self,
        plan: Mapping[int, int],
        chooser: Chooser | None = None,
        *,
        events: Collection[tuple[int, int]] = (),
        expect: Sequence[int] = (),
        hashing: bool = False,
    ) -> None:
        super().__init__()
        self.plan = plan
        self.planned = max(max(plan, default=-1), len(expect) - 1)
        self.chooser = chooser
        self.events = events
        # Asked at each offer that comes after the plan, for as long as there is a `chooser`.
        self.event_chooser: Callable[[Run, Event], bool] | None = None
        self.expect = expect
        self.version = 1  # of the schedule's format, which says what counts as a step
        self.points: frozenset[int] = frozenset()  # tags of the accesses that are steps
        self.before_access: Callable[[ControlledThread], object] | None = None  # at each of those
        self.hashing = hashing
        # Called with the chosen thread and the default one.
        self.before_step: Callable[[ControlledThread, ControlledThread], None] | None = None
        self.observer: Observer | None = None
        self.tracer: Callable[[], None] | None = None  # called on each new thread
        self.profiler: Callable[[FrameType, str, object], None] | None = None  # set on each
        # Given the timeout of the calling thread's wait, whether it only guards against a hang.
        self.is_safety_net: Callable[[float], bool] = lambda timeout: False
        self.naming: Callable[[Resource, str], None] | None = None
        # Where the locks were made whose release is a branch. Shared by the runs of a session.
        self.watched: set[Hashable] = set()
        # Shared data is touched only under locks, so fewer steps need to be branches.
        self.race_free = False
        # These may use controlled objects without being controlled.
        self.own_idents = {_thread.get_ident()}

        self.native_threads: NativeThreads
        self.threads: list[ControlledThread] = []
        self.current: ControlledThread
        self.switches: list[tuple[int, int]] = []  # the departures from the default
        self.accepted: dict[tuple[int, int], tuple[int, Event]] = {}  # `steps` then, and which
        self.log = array("q")  # the steps so far
        self.accesses = 0  # how many of them were accesses at switch points
        self.key = 0  # the sum of every `past`: equal for runs that only reorder independent steps
        self.epoch = 0  # `past` of the latest step that moved the clock
        self.now = 0.0
        self.time_reads = 0  # of the virtual clock, by any code
        self.clock_reads = 0  # by code that a delay could upset
        self.lifetimes: Any = None  # what is known of the objects that have weak references
        self.kept: list[object] = []  # alive for as long as the run is
        self.may_collect = False  # the garbage collector is enabled, and has not run
        self.before_collection: Callable[[], None] | None = None  # at some of its offers
        self.at_collection_point: Callable[[ControlledThread], bool] | None = None  # True: it did
        self.collected_at: tuple[str, int] | None = None  # the program's file and line
        self.is_probe = False  # Its end may be one that cannot happen, and is no verdict.
        self.at_thread_end: Callable[[], None] | None = None  # called on each but the main one
        self.serials = 0
        self.timed = False  # some thread waited with a deadline
        self.exit_hooks: list[Callable[[], object]] = []  # called before threads are awaited
        self.atexit: list[tuple[object, Callable[[], object]]] = []  # and after, by function

        self.stop: Outcome | None = None  # a request from outside, honoured at the next step
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self.stalled: ControlledThread | None = None  # still running when the run ended
        self.place = ""  # where the running thread stood, if the run got out of control
        self.blocked_at_end: list[int] = []  # and which threads were waiting then
        self.ended: SimpleQueue[None] = SimpleQueue()

    def step(
        self,
        me: ControlledThread,
        op: Op,
        target: Resource,
        ready: Callable[[], bool] | None = None,
        timeout: float | None = None,
        branch: bool = True,
    ) -> None:
        """Return when it is `me`'s turn and either `ready()` holds or `timeout` has passed."""
        if self.outcome is not None:
            me.refusals += 1
            return refuse(me.refusals, ready is None or ready(), me.wakeup.get)
        if me.atomic and (ready is None or ready()):
            return None
        # A finalizer may run at any point below, and must not start a step inside this one.
        me.atomic += 1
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
            me.overdue_at = self._overdue_at(timeout)
            self.timed = True
            self.watched.add(UNWATCHED_STATE)
            me.may_end_early = op is Op.SLEEP or not self.is_safety_net(timeout)
            if not me.may_end_early:
                self.watched.add(SAFETY_NETS)
            elif me.on_timed_wait is not None:
                me.on_timed_wait(timeout)
        # On 3.11 tracing slows down all of a thread's code, and nothing here needs it.
        if tracer := self.tracer and sys.gettrace():
            sys.settrace(None)
        chosen = self._choose(me)
        if chosen is not me:
            chosen.wakeup.put(None)
            me.wakeup.get()
            if self.outcome is not None:
                raise Abort
        if tracer:
            sys.settrace(tracer)
        me.atomic -= 1
        return None

    def offer(self, me: ControlledThread, event: Event, branch: bool = True) -> bool:
        """Whether `event` is to happen to `me` now. A search tries that only if `branch`."""
        if me.atomic or self.outcome is not None:
            return False
        me.offers += 1
        name = me.offers, me.index
        if name not in self.events:
            planned = self.steps <= self.planned or len(self.accepted) < len(self.events)
            if planned or not branch or self.chooser is None or self.event_chooser is None:
                return False
            if not self.event_chooser(self, event):
                return False
        self.accepted[name] = self.steps, event
        # Every thread can see the effect, so all later steps depend on it.
        self.epoch = hash((self.key, self.epoch, name))
        self.key += self.epoch - me.past
        me.past = self.epoch
        return True

    def again(self, strictly: bool = False) -> "Run":
        """A run that makes the same choices and, if `strictly`, must take the same steps."""
        run = Run(
            dict(self.switches), events=tuple(self.accepted), expect=self.log if strictly else ()
        )
        run.points = self.points
        return run

    def trusts_locks(self) -> bool:
        """Whether a step that nobody else can see needs no switch."""
        return self.race_free and UNWATCHED_STATE not in self.watched

    def leave(self, me: ControlledThread) -> None:
        """`me` has finished: hand over for good."""
        me.done = True
        me.atomic += 1
        if self.tracer:
            sys.settrace(None)
        self.live.remove(me)
        chosen = self._choose(me)
        me.left = True
        chosen.wakeup.put(None)

    def end(self, me: ControlledThread, outcome: Outcome) -> NoReturn:
        """End the run. Every thread stays as it is until the session unwinds it."""
        self.outcome = outcome
        self.ended.put(None)
        me.wakeup.get()
        raise Abort

    def wait_for_end(self, timeout: float) -> bool:
        """For the watching thread."""
        try:
            self.ended.get(timeout=timeout)
        except Empty:
            return False
        return True

    def options(self, default: ControlledThread) -> list[Option]:
        """Every thread that could take the next step, and what choosing it costs."""
        me = self.current
        preempts = int(not me.done and me.runnable())
        idle = not preempts and not default.runnable()
        found = []
        for thread in self.live:
            if thread is default:
                found.append(Option(thread, 0, False))
            elif thread.runnable():
                found.append(Option(thread, preempts, thread is me))
            elif thread.deadline is not None:
                early = not (idle and thread.deadline == default.deadline)
                if thread.may_end_early or not early:
                    found.append(Option(thread, int(early), early))
        return found

    def past_after(self, thread: ControlledThread) -> int:
        """What `thread.past` will be once it has taken the step that it announced."""
        if thread.op is Op.START:
            # The new thread is not affected.
            return hash((thread.past, thread.children, self.epoch, thread.op))
        if thread.op >= Op.SETTLE or (thread.deadline is not None and not thread.runnable()):
            return hash((thread.past, thread.target.history, self.key, 0))  # depends on everyone
        return hash((thread.past, thread.target.history, self.epoch, thread.op))

    def _choose(self, me: ControlledThread) -> ControlledThread:
        number = self.steps
        if self.stop is not None or (number >= MAX_STEPS and self._is_endless()):
            self.end(me, self.stop or "endless")
        if me.done or not (me.ready is None or me.runnable()):
            default = self._successor() or self.end(me, "deadlock")
        elif self.streak >= SLICE or (self.timed and self.effort >= self.next_timer_check):
            default = self._give_way(me)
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
        target = chosen.target
        if not target.serial:
            target.serial = self.serials = self.serials + 1
        logged = pack(chosen.index, chosen.op, target.serial)
        if number < len(self.expect) and logged != self.expect[number]:
            self._stray(me, unpack(self.expect[number]).thread, chosen)
        if self.before_step is not None:
            self.before_step(chosen, default)
        if self.observer is not None:
            self.observer.on_step(chosen)
            self.accesses += chosen.op is Op.ACCESS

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
        self.log.append(logged)
        self.steps = number + 1
        if chosen is me is default:
            self.streak += 1
        else:
            self.streak = 0
            self.current = chosen
        return chosen

    def _planned(self, me: ControlledThread, number: int) -> ControlledThread:
        index = self.plan[number]
        if index < len(self.threads):
            thread = self.threads[index]
            if not thread.done and (thread.deadline is not None or thread.runnable()):
                return thread
        self._stray(me, index, me)

    def _stray(self, me: ControlledThread, due: int, instead: ControlledThread) -> NoReturn:
        """End the run with `current` as the thread that does not do what it did before."""
        self.current = self.threads[due] if due < len(self.threads) else instead
        self.end(me, "misfit")

    def _is_endless(self) -> bool:
        return self.steps - self.accesses + self.accesses // ACCESSES_PER_STEP >= MAX_STEPS
