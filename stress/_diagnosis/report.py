"""A diagnosis of one or more processes, in words and as JSON."""

import hashlib
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from repro._support import printable
from stress._diagnosis import evidence
from stress._diagnosis.causes import Finding, Process, names
from stress._diagnosis.model import Dump, DumpFrame, Place
from stress._diagnosis.python_status import AWAITED
from stress._diagnosis.status import State, ThreadStatus

_MAX_LINES = 30  # of threads, for each process
_DOING = {  # one thread, and several
    State.RUNNING: ("runs", "run"),
    State.SLEEPING: ("sleeps", "sleep"),
    State.IO: ("waits for I/O", "wait for I/O"),
    State.CHILD: ("waits for another process", "wait for another process"),
    State.LOOP: ("runs an idle event loop", "run idle event loops"),
    State.IDLE: ("is idle", "are idle"),
    State.WAITING: ("waits", "wait"),
    State.UNKNOWN: ("stands", "stand"),
}


@dataclass(frozen=True)
class StuckSet:
    """Threads that wait for each other with no timeout. Equal for two looks at one hang."""

    threads: frozenset[tuple[int | None, int]]  # each as (pid, thread id)
    proved: bool
    blocks_main: bool  # a main thread is among them or waits for them
    bars_exit: bool  # so does a main thread, or another that exit would wait for


class Diagnosis:
    """The cause of a hang. Of several processes, the one with the most telling cause decides."""

    def __init__(self, dumps: Sequence[Dump]) -> None:
        self.dumps = tuple(dumps)
        busy = [Process(dump).at_work for dump in dumps]
        self._processes = [Process(d, sum(busy) > b) for d, b in zip(dumps, busy, strict=True)]
        self._process, self._finding = min(
            ((process, process.conclude()) for process in self._processes), key=_rank
        )
        finding = self._finding
        self.cause = finding.cause
        self.certainty = "inferred" if finding.alternatives else "proved"
        self.summary = printable(finding.summary)
        self.notes = tuple(dict.fromkeys(printable(n) for dump in dumps for n in dump.notes))
        # Whether the proof covers the main thread, so that the process can never end by itself.
        self.main_is_stuck = any(
            s.thread.main and s.thread.id in finding.stuck for s in self._process.stances
        )

    @property
    def stuck_threads(self) -> frozenset[int]:
        """The ids of the threads that are proved never to go on."""
        return self._finding.stuck

    @property
    def stuck_sets(self) -> frozenset[StuckSet]:
        """The hangs that are certain enough to end a run for, whatever the other threads do."""
        finding = self._finding
        if not finding.lasting:
            return frozenset()
        threads = frozenset((self.pid, s.thread.id) for s in finding.culprits)
        bars_exit = self.main_is_stuck or not all(s.thread.daemon for s in finding.culprits)
        return frozenset([StuckSet(threads, bool(finding.stuck), self.main_is_stuck, bars_exit)])

    @property
    def all_blocked(self) -> bool:
        """Whether every thread of every process is idle, or waits with no timeout for another."""
        statuses = [s for process in self._processes for s in process.stances]
        waiting = (State.WAITING, State.CHILD) if len(self.dumps) > 1 else (State.WAITING,)
        return (
            not any(dump.native_busy or dump.incomplete for dump in self.dumps)
            and any(s.state is State.WAITING for s in statuses)
            and all(s.state is State.IDLE or (s.state in waiting and not s.timed) for s in statuses)
        )

    @property
    def pid(self) -> int | None:
        """The process in which the cause lies."""
        return self._process.dump.pid

    @property
    def at_work(self) -> bool:
        """Whether any thread is on a processor."""
        return any(s.state is State.RUNNING for p in self._processes for s in p.stances)

    @property
    def cycle_that_bars_exit(self) -> object:
        """True if the probe saw threads that exit needs wait in a cycle, with no timeout.

        The value stays equal while the same threads do, and the main one stays in its function.
        """
        culprits = self._finding.culprits
        if not self._finding.lasting or all(s.thread.daemon for s in culprits):
            return None
        main = [s.site.function for s in self._process.stances if s.thread.main and s.site]
        return self.pid, [s.thread.id for s in culprits], main

    @property
    def signature(self) -> str:
        """Equal for hangs with the same cause at the same lines, whichever threads got there."""
        sites = {
            (s.awaits or "", re.split(r"[/\\]", s.site.file)[-1], s.site.line or 0)
            if s.site
            else (s.awaits or "", "", 0)
            for s in self._finding.culprits
        }
        return hashlib.sha256(ascii((self.cause, sorted(sites))).encode()).hexdigest()[:12]

    def explain(self) -> str:
        """Who waits for whom, other explanations and the cure. Control characters are escaped."""
        finding = self._finding
        lines = [f"{self.cause} ({self.certainty}): {self.summary}"]
        for process in sorted(self._processes, key=lambda process: process is not self._process):
            if process.stances:
                pid = process.dump.pid
                lines += ["", f"Threads of process {pid}:" if pid else "Threads:"]
                lines += [f"  {printable(line)}" for line in _thread_lines(process)]
        for title, paragraphs in [
            ("Other explanations:", finding.alternatives),
            ("Cure:", [finding.cure] if finding.cure else []),
            ("Notes:", self.notes),
        ]:
            if paragraphs:
                lines += ["", title]
            for paragraph in paragraphs:
                first = "  - " if len(paragraphs) > 1 else "  "
                lines += textwrap.wrap(
                    printable(paragraph),
                    98,
                    initial_indent=first,
                    subsequent_indent=" " * len(first),
                    break_long_words=False,
                    break_on_hyphens=False,
                )
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        finding = self._finding
        return {
            "cause": self.cause,
            "certainty": self.certainty,
            "summary": self.summary,
            "explanation": self.explain(),
            "alternatives": list(finding.alternatives),
            "cure": finding.cure,
            "notes": list(self.notes),
            "signature": self.signature,
            "threads": [
                {
                    "pid": process.dump.pid,
                    "id": s.thread.id,
                    "name": s.name,
                    "state": s.state.value,
                    "waits_for": _awaited(s, process) if s.awaits else None,
                    "pool": s.member.label if s.member else None,
                    "at": _frame_json(s.site) if s.site else None,
                    "frames": [_frame_json(frame) for frame in s.thread.frames],
                }
                for process in self._processes
                for s in process.stances
            ],
        }

    def evidence(self, keep_locals: bool = False) -> dict[str, Any]:
        """JSON from which `diagnose FILE` gives this diagnosis again. Other keys may be added."""
        return evidence.save(self.dumps, keep_locals)


def _rank(pair: tuple[Process, Finding]) -> tuple[int, bool]:
    process, finding = pair
    if finding.cause == "running":
        # A process at work may be what a blocked one waits for; one that only waits is not.
        return 3 if process.at_work else 5, not process.stances
    rank = {"exit-join": 2, "blocked": 4}.get(finding.cause, 1 if finding.alternatives else 0)
    return rank, finding.cause != "pool-starvation"


def _frame_json(frame: DumpFrame) -> dict[str, Any]:
    return {"function": frame.function, "file": frame.file, "line": frame.line}


def _thread_lines(process: Process) -> list[str]:
    groups = defaultdict(list)
    for s in process.stances:
        rest = ""
        if s.site:
            place = f"{s.site.file}:{s.site.line}" if s.site.line else s.site.file
            rest = f" at {place} in {s.site.function}" if place else f" in {s.site.function}"
        if s.awaits:
            rest += f" for {_awaited(s, process)}" + (", with a timeout" if s.timed else "")
        groups[s.state, rest].append(s)
    lines = [
        f"{names(group)} {_DOING[state][len(group) > 1]}{rest}"
        for (state, rest), group in sorted(groups.items(), key=lambda g: g[0][0] != State.WAITING)
    ]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES} more lines; --json has them all"]
    return lines


def _awaited(stance: ThreadStatus, process: Process) -> str:
    assert stance.awaits is not None
    thing, wait = AWAITED[stance.awaits], stance.thread.wait
    if wait is None:
        return thing
    places = set(wait.places)
    threads = [process.by_id[p.thread] for p in wait.places if p.thread in process.by_id]
    threads.sort(key=lambda s: s.name)
    if stance.awaits in ("thread", "exit") and threads:
        return thing.replace("a thread", names(threads)).replace("other threads", names(threads))
    parts = []
    for pool in process.dump.pools:
        if Place(pool=pool.id) in places:
            workers = (s for s in process.stances if s.thread.pool == pool.id and s.member)
            label = next((s.member.label for s in workers if s.member), "a pool")
            own = pool.id == stance.thread.pool
            parts.append("queued in the waiter's own pool" if own else f"queued in {label}")
    if threads:
        parts.append(f"{'held by' if stance.awaits == 'lock' else 'running on'} {names(threads)}")
    return f"{thing}, {' and '.join(parts)}" if parts else thing
