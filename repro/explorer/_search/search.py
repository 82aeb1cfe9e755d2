"""Running a strategy's schedules until there is a verdict."""

import itertools
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

from repro._support import InputError
from repro.explorer._access import Detector, patience_for
from repro.explorer._record import Trace
from repro.explorer._report import Remarks, Result, Verdict, telling_races
from repro.explorer._runtime import Run, Schedule
from repro.explorer._search import wording
from repro.explorer._search.progress import Progress, Settings
from repro.explorer._search.session import Session
from repro.explorer._search.shrink import same_end, shrink, with_fewest_points
from repro.explorer._search.strategies import (
    FewestPreemptions,
    Pruning,
    pct_runs,
    pileup_runs,
    random_events,
    random_runs,
)
from repro.explorer._sync import REAL_CLOCK, other_threads, real_time, uncontrolled_thread_shares

SAMPLERS: dict[str, Callable[..., Iterator[Run]]] = {
    "random": random_runs,
    "pct": pct_runs,
    "pileup": pileup_runs,
}
STRATEGIES = ("preemptions", *SAMPLERS)
# Where pruning means watching code that is otherwise left alone, it waits for this many runs.
UNPRUNED_RUNS = 2000
# A search that has come this far may never reach its last preemption, so it samples ahead, once.
SCOUT_AFTER, SCOUT_RUNS = 1000, 200
# While this many plans wait, a search also takes random walks: a first batch, and then one run in
# ten. They switch far more often than the bound allows, and so try many pairs of places at once.
LONG_BACKLOG, FIRST_WALKS, RUNS_PER_WALK = 1000, 100, 10
LAST_CHANCE = 50  # runs in which to find a shorter way to a bug that a walk has found
SHRINK_SECONDS = 20  # Watched runs can be so slow that shrinking would use up the whole budget.
SAMPLE_SIZE = 10_000  # of a sampler that was given no `max_schedules`


class Search(Progress):
    """One search in an open session. `progress(self)` is called between and during runs."""

    def __init__(
        self,
        session: Session,
        settings: Settings,
        progress: Callable[["Search"], None] | None = None,
    ) -> None:
        self._session = session
        super().__init__(settings)
        self._progress = progress
        self.began = real_time()
        self._has_sampled = False
        self._walks: Iterator[Run] = iter(())
        self._walked = 0
        self._walk: Run | None = None  # the latest
        self._walk_points: set[int] = set()
        self._beyond: Result | None = None  # a walk's bug that takes more than the bound
        self._patience: set[int] = set()  # the tag that says how long a loop may run, if any
        self._first: Run | None = None  # of the default schedule
        session.should_stop = self._out_of_time
        # With `prune` the caller has given their word that nothing races.
        on_trust = bool(settings.prune) and session.monitor.lines is None
        session.race_free = on_trust
        self._finds_races = settings.races and not on_trust

    def run(self) -> Result:
        try:
            result = self._search()
            while self._must_start_over(result):
                self._session.should_stop = self._out_of_time
                result = self._search()
            return result
        except KeyboardInterrupt as interrupt:
            self.interrupted = True
            interrupt.add_note(f"The search was {wording.unfinished(self)}.")
            raise

    def _must_start_over(self, result: Result) -> bool:
        """Whether `result` may only be due to state that one run left for the next."""
        complete = result.verdict == "exhausted"
        in_doubt = complete or result.reason.startswith(wording.DRIFT)
        return in_doubt and self._session.control.start_over(complete)

    def _search(self) -> Result:
        self._first = self._beyond = None
        self._walks, self._walked = random_runs(self.settings.seed, early_timeouts=False), 0
        limit = self.settings.max_schedules
        if limit is None and self.settings.strategy in SAMPLERS:
            limit = SAMPLE_SIZE
        for run in self._runs():
            if self.schedules == limit or (self.schedules and self._out_of_time()):
                return self._unfinished()
            if self._gives_up():
                return self._unfinished()
            outcome = self._session.execute(run)
            if outcome == "stopped":
                return self._unfinished()
            self.schedules += 1
            self.timed |= run.timed
            self.threaded |= len(run.threads) > 1
            self.gave_way |= run.gave_way
            if outcome != "finished":
                result = self._explain(run)
                if run is not self._walk or not self._sets_aside(run, result):
                    return result
            elif not run.switches and not run.accepted:
                self._first = run
        if self.systematic is None or not self.systematic.complete:
            return self._unfinished()
        if (reason := self._session.control.uncontrolled()) is not None:
            return self._beyond or self._result("inconclusive", reason)
        if self._finds_races and (error := self._session.monitor.findings.error) is not None:
            return self._result("inconclusive", wording.unwatched(error))
        return self._covered("exhausted", wording.exhausted(self))

    def _sets_aside(self, run: Run, result: Result) -> bool:
        """Whether the search goes on in spite of what a walk met, as that lies beyond the bound."""
        bound, trace = self.settings.preemptions, result._trace
        if bound is None or self._session.abandoned:
            return False
        if run.outcome in ("deadlock", "failure"):
            # One that does not repeat casts doubt on every run, whatever the bound.
            if trace is None or _preemptions(trace, result._remarks) <= bound:
                return False
            self._beyond = result
        self._walks = iter(())
        self._session.should_stop = self._out_of_time
        return True

    def _runs(self) -> Iterator[Run]:
        settings, monitor = self.settings, self._session.monitor
        if self._finds_races:
            monitor.watch(learn=True)
        if settings.strategy in SAMPLERS:
            sampler = SAMPLERS[settings.strategy]
            accepts = random_events(settings.seed, early_timeouts=settings.early_timeouts)
            for run in sampler(settings.seed, early_timeouts=settings.early_timeouts):
                run.points = frozenset(monitor.findings.points)
                run.event_chooser = accepts
                yield run
        else:
            while not (yield from self._pass()):
                pass

    def _pass(self) -> Generator[Run, None, bool]:
        """The runs of a search with the switch points known now. True if it missed nothing."""
        settings, session, findings = self.settings, self._session, self._session.monitor.findings
        pruning = self._pruning()
        if pruning == "observed":
            session.monitor.watch(learn=self._finds_races, library=True)
        session.race_free = pruning == "predicted"
        watched, known = len(session.watched), len(findings.points)
        points = frozenset(findings.points | self._patience)
        systematic = self.systematic = FewestPreemptions(
            settings.preemptions,
            pruning=pruning,
            early_timeouts=settings.early_timeouts,
            plain=not settings.races,
        )
        self.outdated = False
        last, covered = math.inf, math.inf
        for count, run in enumerate(systematic, 1):
            if count > last or systematic.covered > covered:
                return False
            on_classes = len(findings.written.on_classes)
            run.points = points
            yield run
            if findings.written.missed and pruning == "observed":
                return False  # Its hashes lack the order of some accesses.
            if points and len(findings.written.on_classes) > on_classes:
                return False  # So do those of its reads at switch points.
            while findings.written.missed:
                yield run.again(strictly=True)
            rounds = run.observer.interrupted_rounds() if isinstance(run.observer, Detector) else 0
            if rounds and len(findings.points) == known:
                # A loop gave way, and no race showed that it was waiting. So it was computing,
                # and schedules in which it runs to its end must not count as unfair.
                self._patience = {patience_for(rounds)}
                return False
            yield from self._sample_ahead(points)
            if self._finds_races and systematic.waiting >= LONG_BACKLOG:
                yield from self._take_walk()
            # Earlier runs passed releases that now turn out to be choices, or pruned wrongly.
            if len(session.watched) > watched or self._pruning() != pruning:
                return False
            if len(findings.points) > known and not self.outdated:
                # Races come in groups, and to start again for each would repeat too many runs.
                self.outdated, last, covered = True, 2 * count, systematic.covered
        return not self.outdated

    def _sample_ahead(self, points: frozenset[int]) -> Iterator[Run]:
        if self.schedules >= SCOUT_AFTER and not (self._has_sampled or self.outdated):
            self._has_sampled = True
            bound = self.settings.preemptions
            ahead = pileup_runs(self.settings.seed, early_timeouts=False, bound=bound)
            for run in itertools.islice(ahead, SCOUT_RUNS):
                run.points = points
                yield run

    def _take_walk(self) -> Iterator[Run]:
        if self._walked >= FIRST_WALKS + self.schedules // RUNS_PER_WALK:
            return
        findings = self._session.monitor.findings
        for run in itertools.islice(self._walks, 1):
            # A race that takes more preemptions than the bound must not start a new pass.
            known, findings.points = findings.points, findings.points | self._walk_points
            run.points = frozenset(findings.points | self._patience)
            self._walk, self._walked = run, self._walked + 1
            yield run
            findings.points, self._walk_points = known, findings.points

    def _pruning(self) -> Pruning:
        monitor, findings = self._session.monitor, self._session.monitor.findings
        if self.settings.prune is False or monitor.lines is not None:
            return "off"
        if findings.error is not None or findings.unprunable:
            return "off"
        if self.settings.prune or (self._finds_races and not findings.lock_free):
            return "predicted"
        return "observed" if self.schedules >= UNPRUNED_RUNS else "off"

    def _out_of_time(self) -> bool:
        if self._progress is not None:
            self._progress(self)
        timeout = self.settings.timeout
        return self.interrupted or (timeout is not None and real_time() - self.began >= timeout)

    def _gives_up(self) -> bool:
        """Whether a bug beyond the bound is known, and the waiting plans would outlast the time."""
        timeout, beyond = self.settings.timeout, self._beyond
        if timeout is None or beyond is None or self.schedules < beyond.schedules + LAST_CHANCE:
            return False
        assert self.systematic is not None
        return (real_time() - self.began) * (1 + self.systematic.waiting / self.schedules) > timeout

    def _unfinished(self) -> Result:
        if self._beyond is not None:
            return replace(self._beyond, schedules=self.schedules)
        result = self._covered("inconclusive", wording.unfinished(self))
        return replace(result, _interrupted=self.interrupted)

    def _covered(self, verdict: Verdict, reason: str) -> Result:
        assumptions = wording.assumptions(self, self._session, self._finds_races)
        if self._beyond is not None:
            assumptions += (wording.beyond_bound(self._beyond),)
        return replace(self._result(verdict, reason), assumptions=assumptions)

    def _result(self, verdict: Verdict, reason: str, trace: Trace | None = None) -> Result:
        sampled = self.settings.strategy in SAMPLERS
        return Result(
            verdict=verdict,
            schedules=self.schedules,
            schedule=trace.schedule if trace else None,
            preemptions=None if sampled else self.settings.preemptions,
            reason=reason + wording.abandoned(self._session.abandoned),
            error=trace.error if trace else None,
            _trace=trace,
        )

    def _explain(self, run: Run) -> Result:
        """Make sure that what `run` met is the schedule's doing, and find a short way to it."""
        session = self._session
        if run.outcome not in ("deadlock", "failure"):
            result = self._result("inconclusive", wording.out_of_control(run))
            lost = run.outcome in ("misfit", "foreign")
            return result if lost else replace(result, schedule=str(session.schedule(run)))
        if _uncontrolled_thread_takes_part(session, run):
            return self._result("inconclusive", wording.FOREIGN)
        session.should_stop = bool
        if self._first is not None:
            again = self._first.again(strictly=True)
            if session.execute(again) != "finished" or again.log != self._first.log:
                return self._result("inconclusive", wording.drift(again))
        deadline = real_time() + (SHRINK_SECONDS if self.settings.races else math.inf)

        def stop() -> bool:
            return self._out_of_time() or real_time() > deadline

        run = shrink(session, run, self.settings.early_timeouts, stop)
        run = with_fewest_points(session, run)
        again = run.again(strictly=True)
        trace, remarks = _record(session, again, self._finds_races)
        if not same_end(run, again) or again.log != run.log:
            return self._result("inconclusive", f"{wording.drift(again)} {wording.once(run)}")
        return replace(self._result(_verdict(trace), wording.found(trace), trace), _remarks=remarks)


def _record(
    session: Session, run: Run, races: bool, observe: Callable[[], object] | None = None
) -> tuple[Trace, Remarks]:
    session.monitor.attach(run, explains=races)
    trace = session.record(run, observe)
    conflicts = run.observer.conflicts_at_end() if isinstance(run.observer, Detector) else []
    return trace, Remarks(
        telling_races(conflicts, trace), tuple(run.accepted.values()), run.collected_at
    )


def _preemptions(trace: Trace, remarks: Remarks) -> int:
    return sum(step.preempts for step in trace.steps) + len(remarks.events)


def _verdict(trace: Trace) -> Verdict:
    return "deadlock" if trace.outcome == "deadlock" else "failure"


def _uncontrolled_thread_takes_part(session: Session, run: Run) -> bool:
    """A hang or a timeout means nothing if a thread from before the session could end the wait."""
    if not other_threads():
        return run.stop == "foreign"
    if uncontrolled_thread_shares(
        lambda other: other.watched is session.watched, session.control.real_locks
    ):
        return True
    # What it is working on just now is in its frames, which we cannot read.
    REAL_CLOCK["sleep"](0.05)
    return run.stop == "foreign"


def replay_in(
    session: Session, schedule: Schedule, observe: Callable[[], object] | None = None
) -> Result:
    run = Run(dict(schedule.switches), events=schedule.events)
    run.points = schedule.points
    trace, remarks = _record(session, run, schedule.version > 1, observe)
    ended = trace.outcome in ("deadlock", "failure")
    if trace.outcome == "misfit":
        raise InputError(
            f"the schedule does not fit this program, from step {run.steps} on: "
            "replay it on the code and the options that it was found with"
        )
    if ended:
        reason = wording.found(trace)
    elif trace.outcome == "finished":
        reason = "this schedule finished, which says nothing of the others"
    else:
        reason = wording.out_of_control(run)
    return Result(
        verdict=_verdict(trace) if ended else "inconclusive",
        schedules=1,
        schedule=trace.schedule,
        preemptions=_preemptions(trace, remarks),
        reason=reason + wording.abandoned(session.abandoned),
        error=trace.error,
        _trace=trace,
        _remarks=remarks,
    )
