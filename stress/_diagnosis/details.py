"""What campaigns, the pytest plugin and the watchdog ask of a diagnosis, beyond what users do."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from stress._diagnosis import evidence
from stress._diagnosis.model import Dump
from stress._diagnosis.report import Diagnosis
from stress._diagnosis.status import State, ThreadStatus


@dataclass(frozen=True)
class StuckSet:
    """Threads that wait for each other with no timeout. Equal for two looks at one hang."""

    threads: frozenset[tuple[int | None, int]]  # each as (pid, thread id)
    proved: bool
    blocks_main: bool  # a main thread is among them or waits for them


class DetailedDiagnosis(Diagnosis):
    """A diagnosis with the facts on which to end a run. None of these members is public."""

    @property
    def dumps(self) -> tuple[Dump, ...]:
        return self._dumps

    def evidence(self, keep_locals: bool = False) -> dict[str, Any]:
        """JSON from which `diagnose FILE` gives this diagnosis again. Other keys may be added.

        The values of variables, which may be secrets, are left out unless `keep_locals` is true.
        """
        return evidence.save(self.dumps, keep_locals)

    @property
    def pid(self) -> int | None:
        """The process in which the cause lies."""
        return self._process.dump.pid

    @property
    def at_work(self) -> bool:
        """Whether any thread is on a processor."""
        return any(s.state is State.RUNNING for s in self._analysis.process_of)

    @property
    def stuck_threads(self) -> frozenset[int]:
        """The ids of the threads of process `pid` that are proved never to go on."""
        stuck = self._analysis.proved_stuck
        return frozenset(s.thread.id for s in self._process.statuses if s in stuck)

    @property
    def main_is_stuck(self) -> bool:
        """Whether the proof covers the main thread, so that the process can never end by itself."""
        return self._process.main in self._analysis.proved_stuck

    @property
    def stuck_sets(self) -> frozenset[StuckSet]:
        """The hangs that are certain enough to end a run for, whatever the other threads do."""
        analysis, found = self._analysis, set()
        for hang in analysis.hangs:
            if hang.is_cycle and not hang.may_end:
                waiters = analysis.waiting_for(hang.culprits)
                main = any(s.thread.main for s in waiters)
                if hang.proved or all(analysis.waits[s].seen for s in hang.culprits):
                    found.add(StuckSet(self._ids(hang.culprits), hang.proved, main))
        return frozenset(found)

    @property
    def all_blocked(self) -> bool:
        """Whether every thread of every process is idle, or waits for what none of them can do."""
        active = [s for process in self._analysis.processes for s in process.active]
        return bool(active) and self._analysis.stuck.issuperset(active)

    @property
    def lacks_stacks(self) -> bool:
        """Whether the stacks of the first process's descendants could explain more."""
        own, *below = self._analysis.processes
        on_children = {"process", *(manager.manages for manager in own.managers)}
        waits = any(s.awaits in on_children for s in own.active)
        return bool(below) and bool(self.findings or (waits and not any(p.at_work for p in below)))

    @property
    def culprits(self) -> list[frozenset[tuple[int | None, int]]]:
        """For each of `findings`, its threads as (pid, thread id)."""
        return [self._ids(hang.culprits) for hang in self._analysis.hangs]

    def awaited_by(self, thread_ids: Iterable[int]) -> frozenset[int]:
        """The threads of the first process that these are known to wait for, directly or not."""
        process = self._analysis.processes[0]
        waiters = {process.by_id[ident] for ident in thread_ids if ident in process.by_id}
        return frozenset(s.thread.id for s in self._analysis.awaited_by(waiters) - waiters)

    def _ids(self, threads: Iterable[ThreadStatus]) -> frozenset[tuple[int | None, int]]:
        return frozenset((self._analysis.process_of[s].dump.pid, s.thread.id) for s in threads)
