"""Finding the accesses of one run that race, with vector clocks.

Two accesses conflict if they touch one variable and one of them writes. They race if no chain of
steps orders them. Only a step before which the search may switch counts as ordering anything, so
for every such chain the search also tries the opposite order.

The sites of a race become switch points for later runs. An access at a switch point is a step on
its variables, as an access to a volatile field is in Java. Once no run shows a race at any other
site, threads affect each other only through steps. That is what makes it enough to switch only at
steps, and sound to skip schedules that only reorder independent ones.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

from repro.explorer._access.finalizers import TOO_LONG, CollectionPoints, Uses
from repro.explorer._access.findings import Findings
from repro.explorer._access.implicit import with_implicit_reads
from repro.explorer._access.loops import Loops
from repro.explorer._access.memory import (
    ATOMS,
    CONFLICTS,
    READ,
    READ_ITEM,
    WRITE,
    Footprint,
    Memory,
)
from repro.explorer._access.operands import read_slot, read_slots
from repro.explorer._access.scope import Owner, Scope
from repro.explorer._access.sites import SOLE_REFERENCE, Effect, Site, Sites
from repro.explorer._access.step_races import Clock, StepRaces, next_branch
from repro.explorer._runtime import COLLECTIONS, FINALIZERS, ControlledThread, Op, Resource, Run

# A site that has made this many accesses since its thread's last step is worth economizing on.
HOT = 100


class Access(NamedTuple):
    thread: int
    number: int  # among its thread's accesses
    clock: Clock  # of the other threads
    site: Site
    mode: int
    past: int  # its thread's hash at the time
    branch: int  # the name of its thread's latest branch
    steps: int  # that the run had taken, or one more than it ever took if the access was only due
    caller: tuple[str, int] | None  # of the standard library, as file and line; only for reports

    @property
    def writes(self) -> bool:
        return self.mode not in (READ, READ_ITEM)


class Conflict(NamedTuple):
    """Two accesses that nothing but the schedule has put in this order."""

    first: Access
    second: Access


class Detector:
    """Observes one run. `on_threads()` is called on its first thread when that starts a second.

    With `learns`, races go into `findings`. Without, they only tell apart the hashes of runs that
    differ in their order. With `explains`, every one is kept in `conflicts`.
    """

    def __init__(
        self,
        run: Run,
        scope: Scope,
        findings: Findings,
        on_threads: Callable[[], None],
        *,
        learns: bool,
        explains: bool,
    ) -> None:
        self.run = run
        self.scope = scope
        self.findings = findings
        self.memory = Memory(findings.written, thorough=explains)
        self.learns = learns
        self.explains = explains
        self.conflicts: list[Conflict] = []
        self.step_races = StepRaces(run)
        self.trackers: list[Tracker] = []
        self._starts: dict[ControlledThread, tuple[int, int]] = {}  # by whom, and at which count
        self._on_threads = on_threads
        self.uses = Uses()
        self.offers_collections = COLLECTIONS in run.points

    def on_thread(self, thread: ControlledThread) -> None:
        # Until there is a second thread, only a finalizer can disturb the first.
        if not thread.index and self.offers_collections:
            self.trackers.append(Tracker(self, thread, {}))
        elif thread.index == 1 and not self.trackers:
            self.trackers.append(Tracker(self, self.run.threads[0], {}))
            self._on_threads()
        if thread.index:
            starter = self.run.current
            starter.tracker.begin_step()
            self._starts[thread] = starter.index, starter.tracker.count
            self.trackers.append(Tracker(self, thread, starter.tracker.now()))

    def on_step(self, thread: ControlledThread) -> None:
        tracker: Tracker | None = thread.tracker
        if tracker is None:
            return
        target = thread.target
        tracker.begin_step()
        self.step_races.on_pause(self.run.current, self.run.current.tracker.branch)
        if thread.branch:
            tracker.branch = next_branch(thread)
        if self.run.race_free and self.run.hashing:
            self.step_races.on_step(thread, tracker.branch, tracker.count, tracker.clock)
        if target is not thread or thread.op is not Op.ACCESS:
            tracker.loops.rounds = 0
        if thread.branch:
            tracker.called_back = False
        if isinstance(target, ControlledThread):
            starter, count = self._starts.get(target, (0, 0))
            if starter != thread.index and count > tracker.clock.get(starter, 0):
                self.findings.unprunable = True  # It races with the start of that thread.
            for other in self.run.threads if thread.op in (Op.SETTLE, Op.EXIT) else (target,):
                if other.done and thread.op is not Op.START:
                    tracker.clock = _joined(tracker.clock, other.tracker.now())
        elif thread.op is not Op.ACCESS:
            earlier = target.clock if target.clock_of is self.run else {}
            if thread.branch:
                tracker.clock = _joined(tracker.clock, earlier)
            target.clock, target.clock_of = _joined(tracker.now(), earlier), self.run

    def on_end(self) -> None:
        findings, watched = self.findings, self.run.watched
        if TOO_LONG in watched:
            findings.points -= findings.collection_points
            findings.collection_points.clear()
        # Where reads went unwatched, a point may lie between one of them and its write.
        elif self.learns and FINALIZERS in watched and not findings.written.missed:
            findings.collection_points |= {COLLECTIONS, *self.uses.points()}
            findings.points |= findings.collection_points

    def give_up_collections(self) -> None:
        """Stop watching a thread that is alone, unless one of the run's events is still due."""
        run = self.run
        if self.offers_collections and len(run.accepted) >= len(run.events):
            self.offers_collections = False
            run.watched.add(TOO_LONG)
            run.event_chooser = None  # Later offers might have other numbers in a replay.
            if len(self.trackers) == 1:
                run.threads[0].tracker = None
                self.trackers.clear()
                self.memory = Memory(self.findings.written, thorough=self.explains)

    def interrupted_rounds(self) -> int:
        """The most rounds of a loop that gave way although it may have been computing, or 0."""
        loops = [tracker.loops for tracker in self.trackers]
        return max(each.longest for each in loops) if any(e.interrupted for e in loops) else 0

    def conflicts_at_end(self) -> list[Conflict]:
        """Call it once. An access that a thread stood before conflicts as if it had come next."""
        for thread in self.run.live:
            if isinstance(point := thread.target, _Point) and thread is not self.run.current:
                thread.tracker.record(point.site, point.footprint, self.run.steps + 1)
        return self.conflicts


def _joined(clock: Clock, other: Clock) -> Clock:
    later = {thread: count for thread, count in other.items() if count > clock.get(thread, 0)}
    return clock | later if later else clock


class _Point(Resource):
    """What a step at a switch point acts on. Reads of one variable commute."""

    def __init__(self, thread: int, site: Site, footprint: Footprint) -> None:
        self._thread = thread
        self.site = site
        self.footprint = footprint
        self.serial = site.tag

    @property
    def history(self) -> int:
        return sum(
            hash((other.past, other.mode))
            for variable, mode in self.footprint
            for other in variable.values()
            if other.thread != self._thread and other.mode in CONFLICTS[mode]
        )

    @history.setter
    def history(self, past: int) -> None:
        """The access is recorded with its thread's hash, and so becomes part of the history."""


class Tracker:
    """Records the accesses of one thread. Its methods run inside tracing events."""

    def __init__(self, detector: Detector, thread: ControlledThread, clock: Clock) -> None:
        thread.tracker = self
        self._detector = detector
        self._memory = detector.memory
        self._thread = thread
        self._run = thread.run
        self.clock = clock
        self.count = 0  # of its accesses and steps, and of the threads that it has started
        self.branch = 0  # the name of its latest one, as `StepRaces` has it
        self._writes = 0
        self._caller: tuple[str, int] | None = None  # of the access that is being recorded
        self.loops = Loops(thread)
        self._stepped_at = 0  # `count` at its latest step
        self._accesses: dict[Site, int] = {}  # since then, by site
        self._hot: set[Site] = set()
        # All that it makes stays its own until its next step. A report needs every access.
        self._keeps_private = not (detector.explains or detector.findings.lock_free)
        self._collections: CollectionPoints | None = None
        if detector.offers_collections:
            self._collections = CollectionPoints(thread, detector.scope, detector.uses)
            self._keeps_private = False  # A finalizer can reach what is private.
        self.called_back = False  # by the library's lock-free code, since its last branch
        # The frame and offset of an instruction that may call back, and what it accesses.
        self._unfinished: tuple[int, int, Footprint] | None = None

    def now(self) -> Clock:
        return self.clock | {self._thread.index: self.count}

    def begin_step(self) -> None:
        self._stepped_at = self.count = self.count + 1
        self._accesses.clear()
        self._hot.clear()
        self._memory.private.clear()
        self._memory.constructs = None

    def visit(self, site: Site, frame: FrameType) -> None:
        """`frame` is about to execute the instruction at `site`."""
        memory, run = self._memory, self._run
        if self._thread.atomic or run.outcome is not None:
            return
        if self._collections is not None and self._detector.offers_collections:
            self._collections.visit(site, frame)
            memory.collecting = self._thread.collecting
            if self._collections.is_too_long(site, frame):
                self._detector.give_up_collections()
                if self._thread.tracker is None:
                    return
        if site.new:
            made = read_slot(frame, site.new[0])
            if type(made) not in ATOMS and sys.getrefcount(made) <= SOLE_REFERENCE:
                self._note_made(made)
            del made
        effect = with_implicit_reads if memory.reads_implicitly and site.effect else site.effect
        if effect is None:
            pass
        elif site.tag in run.points:
            memory.cautious = True
            footprint = effect(memory, site, frame)
            memory.cautious = False
            # A cache hands what its callback makes to other threads, with no further step.
            self._keeps_private &= not memory.calls_back
            self._access(site, frame, footprint)
        elif site in self._hot:
            self._visit_hot(site, frame, effect)
        elif footprint := effect(memory, site, frame):
            count = self._accesses[site] = self._accesses.get(site, 0) + 1
            if count >= HOT and not self._detector.explains:
                self._hot.add(site)
            self._access(site, frame, footprint)
        if site.loop:
            self.loops.go_round(site, self._writes)

    def _visit_hot(self, site: Site, frame: FrameType, effect: Effect) -> None:
        """Leave out an access to what is still private, or one that this site has just made."""
        memory, index = self._memory, self._thread.index
        memory.skips_private = True
        footprint = effect(memory, site, frame)
        memory.skips_private = False
        if memory.skipped_write:
            memory.skipped_write = False
            self._writes += 1
        if not footprint:
            memory.calls_back = False
            return
        writes = 0
        for variable, mode in footprint:
            last = variable.get((index, mode))
            if last is None or last.site is not site or last.number <= self._stepped_at:
                return self._access(site, frame, footprint)
            writes += mode == WRITE
        if memory.calls_back or memory.peeked:
            return self._access(site, frame, footprint)
        self._writes += writes

    def _note_made(self, made: object) -> None:
        self._memory.forget(made)
        if self._keeps_private:
            self._memory.private.add(id(made))

    def enter(self, sites: Sites, frame: FrameType, resumes: bool) -> None:
        """A call of `frame`'s function begins, or its generator `resumes`."""
        site, scope = sites.entry, self._detector.scope
        memory = self._memory
        if site.new and not resumes:
            for made in read_slots(frame, site.new):
                # A call of `__init__` alone does not show that its object is new.
                if type(made) is memory.constructs:
                    self._note_made(made)
                else:
                    memory.forget(made)
        memory.constructs = None
        if self._collections is not None:
            self._collections.on_call()
        caller, unfinished = frame.f_back, self._unfinished
        if caller is None:
            return
        footprint: Footprint = ()
        if unfinished is not None and unfinished[:2] == (id(caller), caller.f_lasti):
            footprint = unfinished[2]  # The caller's operation is half done.
        elif (
            sites.is_task
            and not resumes
            and scope.is_lock_free(caller.f_code)
            and scope.owner(site.file) is Owner.PROGRAM
        ):
            # The library's claim of an item is no step. Unless one falls between two items, no
            # other thread would ever get the second, and a race between them would go unseen.
            if self.called_back and self._detector.learns:
                self._detector.findings.points.add(site.tag)
            if site.tag in self._run.points and len(self._run.live) > 1:
                self._run.step(self._thread, Op.ACCESS, _Point(self._thread.index, site, ()))
            self.called_back = True
            return
        if footprint or site.tag in self._run.points:
            self._access(site, frame, footprint)

    def _access(self, site: Site, frame: FrameType, footprint: Footprint) -> None:
        run, me, scope = self._run, self._thread, self._detector.scope
        self._unfinished = (
            (id(frame), frame.f_lasti, footprint) if self._memory.calls_back else None
        )
        self._memory.calls_back = False
        self._caller = None
        if scope.owner(site.file) is Owner.STANDARD:
            if (caller := scope.program_caller(frame)) is None:
                return
            if self._detector.explains:
                self._caller = caller.f_code.co_filename, caller.f_lineno
        if self._memory.peeked and any(id(each) in self._memory.peeked for each, _ in footprint):
            # Code that is not watched writes it, so any access may race and no hash would show it.
            self._detector.findings.unprunable = True
            if self._detector.learns:
                self._detector.findings.points.add(site.tag)
        if site.tag in run.points and len(run.live) > 1:
            if run.before_access is not None:
                run.before_access(me)
            run.step(me, Op.ACCESS, _Point(me.index, site, footprint), None, None, bool(footprint))
        self.record(site, footprint, run.steps)

    def record(self, site: Site, footprint: Footprint, steps: int) -> None:
        me = self._thread
        index = me.index
        self.count += 1
        if self._collections is not None:
            self._collections.record(site, footprint)
        for variable, mode in footprint:
            conflicting = CONFLICTS[mode]
            self._writes += mode == WRITE
            for other in variable.values():
                if (
                    other.thread != index
                    and other.mode in conflicting
                    and other.number > self.clock.get(other.thread, 0)
                ):
                    self._race(other, site, mode, steps)
            access = (
                index,
                self.count,
                self.clock,
                site,
                mode,
                me.past,
                self.branch,
                steps,
                self._caller,
            )
            variable[index, mode] = tuple.__new__(Access, access)  # quicker than Access(...)

    def _race(self, other: Access, site: Site, mode: int, steps: int) -> None:
        detector, run, me = self._detector, self._run, self._thread
        detector.step_races.racing.add(other.branch)
        if site.tag not in run.points or other.site.tag not in run.points:
            # No step has put this order in the hash.
            past = hash((me.past, other.past, other.site.tag))
            run.key += past - me.past
            me.past = past
        if Owner.LIBRARY in map(detector.scope.owner, (site.file, other.site.file)):
            return
        if detector.learns:
            detector.findings.points.update((site.tag, other.site.tag))
        if detector.explains:
            access = Access(
                me.index,
                self.count,
                self.clock,
                site,
                mode,
                me.past,
                self.branch,
                steps,
                self._caller,
            )
            detector.conflicts.append(Conflict(other, access))
        else:
            # Both will be steps, which orders what follows. Otherwise every field of an object
            # that was published without a lock would seem to race too.
            self.clock = _joined(self.clock, other.clock | {other.thread: other.number})
