"""Is it a hang, or only slow?

Time alone makes nothing a hang, and output is no sign of health: a stuck program's heartbeat
prints too. A run is a hang when the state of its threads says that it cannot go on.
"""

import time
from dataclasses import dataclass

from stress._campaign import kernel
from stress._campaign.plans import Kind
from stress._campaign.processes import Tree
from stress._diagnosis import Diagnosis, all_blocked, examine

# A tree that uses less than this share of one CPU is worth a closer look.
_QUIET = 0.1
# Seconds between looks at a busy tree, where a spinning thread may hide a deadlock.
_BUSY_GAP = 5.0
# Seconds for which a deadlocked process is left to the others, such as a test that expects it.
_SUPERVISED = 15.0
# A longer gap between two polls means that we were suspended, and probably the run was too.
_LONGEST_STEP = 10.0


@dataclass(frozen=True)
class Patience:
    """All in seconds without progress."""

    first_look: float
    # How long everything must stay blocked, if no cycle is proved. A signal may yet end such waits.
    blocked: float
    # When to call it a hang whatever the threads do: a livelock. Only where progress is counted.
    livelock: float | None = None


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    diagnosis: Diagnosis
    remark: str = ""  # Why the run was ended, where the diagnosis does not say.


class Watch:
    """Watches a tree of processes through one run. Call `poll` often."""

    def __init__(self, tree: Tree, probes: str, patience: Patience, timeout: float | None) -> None:
        self._tree, self._probes = tree, probes
        self._patience, self._timeout = patience, timeout
        self._polled = time.monotonic()
        self._age = 0.0  # The clock for all that follows.
        self.progress()

    def progress(self) -> None:
        """The run is known to have moved."""
        self._moved = self._looked = self._sampled = self._age
        self._cpu: dict[int, float] | None = None
        self._blocked, self._stuck = _Spell(), _Spell()

    def poll(self) -> Verdict | None:
        """Why the run must end, if it must. Blocks for as long as a look at its threads takes."""
        now = time.monotonic()
        self._age += min(now - self._polled, _LONGEST_STEP)
        self._polled = now
        still = self._age - self._moved
        if self._timeout is not None and self._age >= self._timeout:
            diagnosis = examine(self._pids(), self._probes)
            if _looks_hung(diagnosis):
                return Verdict("hang", diagnosis)
            return Verdict("timeout", diagnosis, f"still running after {self._timeout:g} s")
        if self._patience.livelock is not None and still >= self._patience.livelock:
            remark = f"no item started for {self._patience.livelock:g} s"
            return Verdict("hang", examine(self._pids(), self._probes), remark)
        # The longer it has been in order, the less often it is disturbed.
        gap = max(self._patience.first_look / 2, min(still / 8, 2.0))
        if self._age - self._sampled < gap:
            return None
        if self._is_quiet() or self._age - self._looked >= max(_BUSY_GAP, min(still / 8, 30.0)):
            self._looked = self._age
            return self._look()
        return None

    def _pids(self) -> list[int]:
        return [process.pid for process in self._tree.members()]

    def _is_quiet(self) -> bool:
        """A starved machine is quiet as well: this only says when to look."""
        before, self._cpu = self._cpu, kernel.cpu_seconds(self._tree.members())
        allowed, self._sampled = _QUIET * (self._age - self._sampled), self._age
        quiet = (
            before is not None
            and before.keys() == self._cpu.keys()
            and sum(self._cpu.values()) - sum(before.values()) <= allowed
        )
        # Where C code is stuck with the GIL, the probe burns CPU in asking for it.
        quiet = quiet or kernel.all_wait_for_ever(list(self._cpu))
        if not quiet:
            self._blocked = _Spell()
        return quiet

    def _look(self) -> Verdict | None:
        pids = self._pids()
        if self._is_deadlocked(pids):
            return Verdict("hang", examine(pids, self._probes))
        return None

    def _is_deadlocked(self, pids: list[int]) -> bool:
        # The kernel sees programs of any language; the probe sees where the kernel will not tell.
        blocked = kernel.all_wait_for_ever(pids) or all_blocked(pids, self._probes)
        if self._blocked.lasted(pids if blocked else None, self._age, self._patience.blocked):
            return True
        quick = examine(pids, self._probes, py_spy=False)
        proved = quick.certainty == "proved" and quick.cause != "running"
        # While the main thread is free it may yet end the deadlock, as by cancelling the tasks.
        if proved and (blocked or (quick.main_is_stuck and len(pids) == 1)):
            return True
        # One process is stuck for good, but another goes on, and may be about to kill it.
        stuck = {
            thread["pid"]
            for thread in quick.to_json()["threads"]
            if quick.main_is_stuck and thread["id"] in quick.stuck_threads
        }
        return self._stuck.lasted(stuck, self._age, _SUPERVISED)


class _Spell:
    """How long each look has found the same thing."""

    def __init__(self) -> None:
        self._found: object = None
        self._since = 0.0

    def lasted(self, found: object, now: float, seconds: float) -> bool:
        if found != self._found:
            self._found, self._since = found, now
        return bool(found) and now - self._since >= seconds


def _looks_hung(diagnosis: Diagnosis) -> bool:
    if diagnosis.cause == "exit-join":  # Exit may be waiting for a thread that is hard at work.
        return all(thread["state"] != "running" for thread in diagnosis.to_json()["threads"])
    return diagnosis.cause != "running"
