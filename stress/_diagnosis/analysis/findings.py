"""The stuck sets of the wait-for graph, each with its kind.

The graph is searched three times, from the firmest waits to the weakest: those that the probe
proved, all that have no timeout, and all. In each search every provider, known or only possible,
decides which threads are stuck. The known ones alone then say which of those are the cause.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from repro._support import WaitGraph
from stress._diagnosis.analysis.processes import (
    AnyOf,
    DumpedProcess,
    Node,
    is_idle_loop,
    is_named_a_pool,
    subject_of,
)
from stress._diagnosis.analysis.waits import Providers, providers_of
from stress._diagnosis.frames import where
from stress._diagnosis.model import Dump
from stress._diagnosis.status import Membership, State, ThreadStatus

# Each kind with the `cause` that it gives, the most telling first.
CAUSES = {
    "pool-starvation": "pool-starvation",
    "self-deadlock": "lock-cycle",
    "lock-cycle": "lock-cycle",
    "import-deadlock": "wait-cycle",
    "wait-cycle": "wait-cycle",
    "lock-lost-in-fork": "blocked",
    "pipe-full": "blocked",
    "resource-exhausted": "blocked",
    "unfinished-queue": "blocked",
    "dead-worker": "blocked",
    "event-loop-blocked": "wait-cycle",
    "exit-join": "exit-join",
    "blocked": "blocked",
}
Waits = Mapping[ThreadStatus, Providers]


@dataclass(frozen=True)
class Hang:
    kind: str
    culprits: Sequence[ThreadStatus]  # the threads that make it, not those that wait for them
    is_cycle: bool = False
    proved: bool = False
    may_end: bool = False  # by a timeout, or by input
    pools: Sequence[Membership] = ()  # those whose queues are on the cycle

    @property
    def cause(self) -> str:
        if self.may_end:
            return "running"
        is_plain_block = self.kind == "event-loop-blocked" and not self.is_cycle
        return "blocked" if is_plain_block else CAUSES[self.kind]


class HangAnalysis:
    """The wait-for graph of some processes, and the hangs in it, the worst first."""

    def __init__(self, dumps: Sequence[Dump]) -> None:
        self.processes: list[DumpedProcess] = []
        self.processes += [DumpedProcess(dump, self.processes) for dump in dumps]
        self.process_of = {s: process for process in self.processes for s in process.statuses}
        self.waits = {
            s: providers
            for s, process in self.process_of.items()
            if (providers := providers_of(s, process))
        }

        proofs = {s: wait for s, wait in self.waits.items() if wait.proved}
        untimed = {s: wait for s, wait in self.waits.items() if not wait.timed}
        self.proved_stuck, self.stuck = _stuck(proofs), _stuck(untimed)
        self.hangs: list[Hang] = []
        self._search(self.proved_stuck, proved=True)
        self._search(self.stuck)
        self._search(_stuck(self.waits), may_end=True)
        self.hangs += [*self._blocked_loops()]
        self.hangs += filter(None, map(self._exit_join, self.processes))
        if all(hang.may_end for hang in self.hangs):
            self.hangs += [*filter(None, map(self._blocked, self.processes))][:1]
        order = list(CAUSES)
        self.hangs.sort(key=lambda hang: (hang.may_end, not hang.proved, order.index(hang.kind)))

    def awaited_by(self, waiters: Iterable[ThreadStatus]) -> set[ThreadStatus]:
        """`waiters`, and the threads that they are known to wait for, directly or not."""
        firm = {s: wait for s, wait in self.waits.items() if not wait.vague and s.awaits != "exit"}
        return set(_threads(_graph(firm, known_only=True).reachable(waiters)))

    def waiting_for(self, culprits: Iterable[ThreadStatus]) -> set[ThreadStatus]:
        """`culprits`, and the stuck threads that are known to wait for them, directly or not."""
        return set(_threads(self._waiters.reachable(culprits)))

    @cached_property
    def _waiters(self) -> WaitGraph[Node]:
        """The known edges among the stuck threads, reversed."""
        known = _graph({s: self.waits[s] for s in self.stuck}, known_only=True)
        waiters = defaultdict(list)
        for node in known.reachable(self.stuck):
            for provider in known.providers(node):
                waiters[provider].append(node)
        graph: WaitGraph[Node] = WaitGraph()
        for provider, nodes in waiters.items():
            graph.wait_for_any(provider, nodes)
        return graph

    def _search(
        self, stuck: frozenset[ThreadStatus], *, proved: bool = False, may_end: bool = False
    ) -> None:
        waits = {s: wait for s, wait in self.waits.items() if s in stuck and s.awaits != "exit"}
        graph = _graph(waits, known_only=True)
        named = {s for hang in self.hangs for s in hang.culprits}
        ends = []
        for nodes in graph.deadlocks():
            threads = _threads(nodes)
            if not named.isdisjoint(threads) or (may_end and self.stuck.issuperset(threads)):
                continue
            if not graph.providers(nodes[0]):
                ends += threads
                continue
            pools = [node.pool for node in nodes if isinstance(node, AnyOf) and node.pool]
            if pools or not all(waits[s].vague for s in threads):
                kind = self._kind_of_cycle(threads, pools)
                self.hangs.append(Hang(kind, threads, True, proved, may_end, pools))

        # What a thread in a cycle cannot give back is no leak.
        cycles = (s for hang in self.hangs if hang.is_cycle for s in hang.culprits)
        behind_cycles = self.waiting_for(cycles) if ends else set()
        everything = _graph(waits, known_only=False)
        groups = defaultdict(list)
        for s in ends:
            kind_of_end = self._kind_of_end(s)
            explained = behind_cycles and behind_cycles & everything.reachable([s]) - {s}
            if kind_of_end and not explained:
                groups[kind_of_end, s.awaits, s.via, subject_of(s)].append(s)
        self.hangs += (Hang(key[0], group, may_end=may_end) for key, group in groups.items())

    def _kind_of_cycle(self, threads: list[ThreadStatus], pools: list[Membership]) -> str:
        awaits = {s.awaits for s in threads}
        borrowers = [s for s in threads if self.waits[s].match and s.awaits != "lock"]
        if "import" in awaits:
            return "import-deadlock"
        if "write" in awaits:
            return "pipe-full"
        if any(s.runs_loop for s in threads) and awaits != {"lock"}:
            return "event-loop-blocked"
        if any(pool.family == "anyio" for pool in pools):
            return "resource-exhausted"
        if pools and (not borrowers or any(s.thread.wait and self.waits[s].seen for s in threads)):
            return "pool-starvation"
        if any(s.awaits not in ("condition", "event") for s in borrowers):
            return "resource-exhausted"
        if len(threads) == 1 and awaits == {"return"}:
            return "self-deadlock"
        if awaits == {"reply"}:  # a server with one thread is a pool of one
            return "pool-starvation"
        if len(borrowers) + sum(s.awaits == "lock" for s in threads) == len(threads):
            return "self-deadlock" if len(threads) == 1 else "lock-cycle"
        return "unfinished-queue" if awaits == {"task-done"} else "wait-cycle"

    def _kind_of_end(self, s: ThreadStatus) -> str | None:
        """The kind of a stuck wait that no known thread could end. None if it may be idleness."""
        process, wait = self.process_of[s], self.waits[s]
        if s.runs_loop:
            return "event-loop-blocked"
        if s.awaits == "write":
            return "pipe-full"
        if s.awaits == "task-done":
            return "unfinished-queue"
        if wait.owed:
            is_lock = s.awaits in ("lock", "import")
            is_lost = is_lock and process.dump.forked and not s.thread.shared
            return "lock-lost-in-fork" if is_lost else "resource-exhausted"
        if any(t.manages == s.awaits for t in process.managers):
            below = (t for child in process.descendants for t in child.statuses)
            if any(t.state is State.IDLE and t.member for t in below):
                return "dead-worker"
        if process.main in self.stuck and (s.awaits == "semaphore" or is_named_a_pool(s)):
            return "resource-exhausted"
        return None

    def _blocked_loops(self) -> Iterator[Hang]:
        """Event loops that wait for a hang, or stand in a call that will return."""
        named = {s for h in self.hangs if h.kind == "event-loop-blocked" for s in h.culprits}
        for process in self.processes:
            for s in process.loops:
                blocked = s.state in (State.WAITING, State.SLEEPING, State.IO, State.CHILD)
                excused = s.thread.moved or s.thread.expected or s in named
                if blocked and not excused and not is_idle_loop(s):
                    # A part of a dump, such as Ctrl-C's, is shown because the wait did not end.
                    lasts = process.dump.incomplete and s.state is State.WAITING and not s.timed
                    yield Hang("event-loop-blocked", [s], may_end=not (lasts or s in self.stuck))

    def _exit_join(self, process: DumpedProcess) -> Hang | None:
        exiting = [s for s in process.active if s.awaits == "exit" or self._joins_at_exit(s)]
        if not exiting:
            return self._exit_behind_child(process)
        rest = [s for s in process.statuses if s not in exiting and not s.thread.main]
        rest = [s for s in rest if not s.thread.observer or s.thread.daemon is False]
        joined = [t for s in exiting if s.awaits == "thread" for t in self.awaited_by([s]) - {s}]
        awaited = joined or [s for s in rest if s.state is not State.IDLE and not s.thread.daemon]
        # A script may start a server or its workers and return. They are the program now.
        if any(_serves(s, process.dump) or s.state is State.RUNNING for s in awaited):
            return None
        if process.dump.signal_only_wakes and not joined:
            return None
        explained = self.waiting_for(s for h in self.hangs if not h.may_end for s in h.culprits)
        culprits = [s for s in process.statuses if s in (awaited or rest) and s not in explained]
        return Hang("exit-join", culprits) if culprits or not rest else None

    def _exit_behind_child(self, process: DumpedProcess) -> Hang | None:
        main = process.main
        if main not in self.stuck or main.awaits != "process" or self.hangs:
            return None
        is_exiting = ("multiprocessing.util", "_exit_function") in map(where, main.thread.frames)
        return Hang("exit-join", _threads(self.waits[main].known)) if is_exiting else None

    def _joins_at_exit(self, s: ThreadStatus) -> bool:
        """Whether the main thread joins another in an `atexit` handler."""
        # A stack also lacks its usual root if it was cut off, or if Python is embedded in a server.
        is_sure = s.thread.wait or (s.thread.activity == "lock" and s in self.stuck)
        if not (s.thread.main and s.awaits == "thread" and is_sure):
            return False
        outermost = where(s.thread.frames[-1])[1]
        return outermost not in ("<module>", "_run_module_as_main", "_shutdown", "_bootstrap")

    def _blocked(self, process: DumpedProcess) -> Hang | None:
        """All of a process waits, or its main thread for what cannot come, and we see no reason."""
        dump, main = process.dump, process.main
        if dump.standstill and process.statuses:
            return Hang("blocked", process.statuses)
        if dump.incomplete:  # such as the traceback of a program that was stopped with Ctrl-C
            waits = [s.state is State.WAITING and not s.timed for s in process.active]
            return Hang("blocked", process.active) if waits and all(waits) else None
        if dump.native_busy:
            return None
        if main in self.stuck and main.awaits in ("future", "result", "get", "put"):
            return Hang("blocked", [s for s in process.active if s in self.stuck])
        for other in self.processes:
            if other is not process and (other.at_work or any(s.accepts for s in other.active)):
                return None
        blocked = (s for s in process.active if s.state is not State.UNKNOWN and not s.timed)
        waiting = [s for s in blocked if s.awaits and s in self.waits]
        others = [s for s in process.active if s is main or not s.thread.observer]
        if waiting and self.stuck.issuperset(others):
            is_behind_child = all(s.awaits == "process" for s in waiting)
            return None if is_behind_child else Hang("blocked", waiting)
        # A dump may not show calls into C. One thread there is likelier to sleep or read than to
        # wait for itself. And if it does not even show them asleep, someone must wait for them,
        # and not just for a pool to get through its tasks.
        unknown = [s for s in process.active if s.state is State.UNKNOWN]
        if len(unknown) < 2 or len(unknown) + len(waiting) < len(process.active):
            return None
        if any(s.thread.activity is None and (s.member or not waiting) for s in unknown):
            return None
        return Hang("blocked", waiting + unknown)


def _graph(waits: Waits, *, known_only: bool) -> WaitGraph[Node]:
    graph: WaitGraph[Node] = WaitGraph()
    pending: list[Node] = []
    for s, wait in waits.items():
        providers = [*wait.known, *(() if known_only else wait.possible)]
        (graph.wait_for_all if wait.needs_all else graph.wait_for_any)(s, providers)
        pending += providers
    added = set()
    for node in pending:
        if isinstance(node, AnyOf) and node not in added:
            added.add(node)
            graph.wait_for_any(node, node.members)
            pending += node.members
    return graph


def _stuck(waits: Waits) -> frozenset[ThreadStatus]:
    return frozenset(_threads(_graph(waits, known_only=False).stuck()))


def _threads(nodes: Iterable[Node]) -> list[ThreadStatus]:
    return [node for node in nodes if isinstance(node, ThreadStatus)]


def _serves(s: ThreadStatus, dump: Dump) -> bool:
    return s.accepts or s.thread.expected or (dump.listens and (s.runs_loop or s.state is State.IO))
