"""Is it a hang, or only slow?

Time alone makes nothing a hang, and output is no sign of health: a stuck program's heartbeat
prints too. A run is a hang when the state of its threads says that it cannot go on.
"""

import contextlib
from dataclasses import dataclass
from time import monotonic

import psutil

from stress._campaign.plans import Kind
from stress._campaign.run.processes import ProcessTree
from stress._diagnosis import DetailedDiagnosis, StuckSet, examine
from stress._probe import THREAD_NAME, task_name

# A tree that uses less than this share of one CPU is worth a closer look.
_QUIET = 0.1
# Seconds between looks at a busy tree, where a spinning thread may hide a deadlock.
_BUSY_GAP = 5.0
# Seconds for which a deadlock is left to whatever may be meant to end it: a test that expects it
# of a child, or an alarm; and a thread of the same process that is still free.
_SUPERVISED = 15.0
_BESIDE_LIVE_THREADS = 10.0
# A longer gap between two polls means that we were suspended, and probably the run was too.
_LONGEST_STEP = 10.0


@dataclass(frozen=True)
class Thresholds:
    """All in seconds without progress."""

    first_check: float
    # How long a hang must last, unless a cycle is proved and nothing else moves.
    blocked: float
    # When to call it a hang whatever the threads do: a livelock. Only where progress is counted.
    livelock: float | None = None


@dataclass(frozen=True)
class Detection:
    kind: Kind
    diagnosis: DetailedDiagnosis
    remark: str = ""  # Why the run was ended, where the diagnosis does not say.


class HangDetector:
    """Watches a tree of processes through one run. Call `poll` often."""

    def __init__(
        self, tree: ProcessTree, probes: str, thresholds: Thresholds, timeout: float | None
    ) -> None:
        self._tree, self._probes = tree, probes
        self._thresholds, self._timeout = thresholds, timeout
        self._polled = monotonic()
        self._age = 0.0  # The clock for all that follows.
        self.progress()

    def progress(self) -> None:
        """The run is known to have moved."""
        self._moved = self._looked = self._sampled = self._age
        self._cpu: dict[int, float] | None = None
        self._blocked_since: float | None = None  # Of every thread.
        self._stuck: dict[StuckSet, float] = {}  # When each was first seen.

    def poll(self) -> Detection | None:
        """Why the run must end, if it must. Blocks for as long as a look at its threads takes."""
        now = monotonic()
        self._age += min(now - self._polled, _LONGEST_STEP)
        self._polled = now
        still = self._age - self._moved
        if self._timeout is not None and self._age >= self._timeout:
            diagnosis = self._diagnose()
            if _looks_hung(diagnosis):
                return Detection("hang", diagnosis)
            return Detection("timeout", diagnosis, f"still running after {self._timeout:g} s")
        if self._thresholds.livelock is not None and still >= self._thresholds.livelock:
            remark = f"no item started for {self._thresholds.livelock:g} s"
            return Detection("hang", self._diagnose(), remark)
        # The longer it has been in order, the less often it is disturbed.
        gap = max(self._thresholds.first_check / 2, min(still / 8, 2.0))
        if self._age - self._sampled < gap:
            return None
        if self._is_quiet() or self._age - self._looked >= max(_BUSY_GAP, min(still / 8, 30.0)):
            self._looked = self._age
            if self._is_deadlocked(self._pids()):
                diagnosis = self._diagnose()
                if diagnosis.cause != "running":  # Else it has moved since, or as we looked.
                    return Detection("hang", diagnosis)
        return None

    def _pids(self) -> list[int]:
        return [process.pid for process in self._tree.members()]

    def _is_quiet(self) -> bool:
        """A starved machine is quiet as well: this only says when to look."""
        before, self._cpu = self._cpu, _cpu_seconds(self._tree.members())
        allowed, self._sampled = _QUIET * (self._age - self._sampled), self._age
        quiet = (
            before is not None
            and before.keys() == self._cpu.keys()
            and sum(self._cpu.values()) - sum(before.values()) <= allowed
        )
        if not quiet:
            self._blocked_since = None
        return quiet

    def _is_deadlocked(self, pids: list[int]) -> bool:
        seen = examine(pids, self._probes, py_spy=False)
        self._stuck = {stuck: self._stuck.get(stuck, self._age) for stuck in seen.stuck_sets}
        alarm = any(dump.alarm for dump in seen.dumps)
        if not seen.all_blocked:
            self._blocked_since = None
        elif not alarm and any(stuck.proved for stuck in seen.stuck_sets):
            return True
        else:  # A signal may yet end it.
            if self._blocked_since is None:
                self._blocked_since = self._age
            grace = _SUPERVISED if alarm else self._thresholds.blocked
            if self._age - self._blocked_since >= grace:
                return True
        return any(
            self._age - since >= self._grace(stuck, alarm, alone=len(pids) == 1)
            for stuck, since in self._stuck.items()
        )

    def _grace(self, stuck: StuckSet, alarm: bool, *, alone: bool) -> float:
        """For how long a stuck set is left to be ended by the threads and processes that go on."""
        if alarm or not alone:
            return _SUPERVISED
        certain = stuck.proved and stuck.blocks_main
        return self._thresholds.blocked if certain else _BESIDE_LIVE_THREADS

    def _diagnose(self) -> DetailedDiagnosis:
        return examine(self._pids(), self._probes)


def _cpu_seconds(processes: list[psutil.Process]) -> dict[int, float]:
    """By pid, the CPU time used so far. Not the probe's, which spins if the GIL is stuck."""
    used = {}
    for process in processes:
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            used[process.pid] = times.user + times.system
            used[process.pid] -= sum(
                thread.user_time + thread.system_time
                for thread in process.threads()
                if task_name(process.pid, thread.id) == THREAD_NAME
            )
    return used


def _looks_hung(diagnosis: DetailedDiagnosis) -> bool:
    if diagnosis.cause == "exit-join":  # Exit may be waiting for a thread that is hard at work.
        return not diagnosis.at_work
    return diagnosis.cause != "running"
