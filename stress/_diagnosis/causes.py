"""From the stances of one process's threads to a cause. The first rule that fits wins."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stress._diagnosis import advice, native, python_status
from stress._diagnosis.frames import where
from stress._diagnosis.graph import find_deadlock
from stress._diagnosis.model import Dump
from stress._diagnosis.status import State, ThreadStatus

# What a worker of each family waits for, when it waits for its own kind of pool.
# taskgroup's own pools are absent: their waiters run the awaited work themselves.
_POOL_WAITS = {
    "executor": {"future"},
    "thread-pool": {"result"},
    "port": {"latch"},
    "llvm": {"latch"},
    "llvm-pool": {"future"},
}


@dataclass(frozen=True)
class Finding:
    cause: str
    summary: str
    culprits: Sequence[ThreadStatus] = ()  # the threads that make the hang
    alternatives: Sequence[str] = ()  # empty only if the cause is proved
    cure: str | None = None
    stuck: frozenset[int] = frozenset()  # the threads proved never to go on
    lasting: bool = False  # the probe saw a cycle, proved or not, that no timeout will end


class Process:
    def __init__(self, dump: Dump, others_busy: bool = False) -> None:
        self.dump = dump
        read = native.status_of if dump.source == "gdb" else python_status.status_of
        self.stances = sorted(map(read, dump.threads), key=lambda s: (s.thread.main, s.name))
        self.by_id = {s.thread.id: s for s in self.stances}
        self._others_busy = others_busy  # another process under examination is at work
        self._waiting = [s for s in self.stances if s.state is State.WAITING]
        # Those that may go on by themselves, and so may wake the rest.
        self._alive = [
            s
            for s in self.stances
            if s.state not in (State.WAITING, State.IDLE, State.LOOP)
            or (s.state is State.WAITING and s.timed)
        ]

    @property
    def at_work(self) -> bool:
        """Whether something here goes on without help from another process."""
        return self.dump.native_busy or any(
            s.state in (State.RUNNING, State.SLEEPING, State.WAITING) for s in self._alive
        )

    def conclude(self) -> Finding:
        return (
            self._deadlock(strict=True)
            or self._deadlock(strict=False)
            or (self._backlog() if self.dump.source == "probe" else self._starvation())
            or self._shared_locks()
            or self._exit_join()
            or self._blocked()
            or self._standstill()
            or self._running()
        )

    def _pools(self) -> list[list[ThreadStatus]]:
        pools = defaultdict(list)
        for s in self.stances:
            if s.member and s.member.family in _POOL_WAITS:
                pools[s.member.family, s.member.key].append(s)
        return list(pools.values())

    def _deadlock(self, *, strict: bool) -> Finding | None:
        deadlock = find_deadlock(self.dump, strict=strict)
        if deadlock is None:
            return None
        culprits = [s for s in self.stances if s.thread.id in deadlock.cycle]
        doubts = (
            []
            if strict
            else advice.doubts([s for s in self.stances if s.thread.id in deadlock.stuck])
        )
        stuck = deadlock.stuck if strict else frozenset()
        lasting = not any(s.timed for s in culprits)
        if starved := [s for s in culprits if s.thread.pool in deadlock.pools]:
            summary = f"{_workers(starved)} for tasks that no other thread can run"
            cure = _cure(starved)
            return Finding("pool-starvation", summary, culprits, doubts, cure, stuck, lasting)
        if all(s.awaits == "lock" for s in culprits):
            cause, cure = "lock-cycle", advice.LOCK_CURE
        else:
            cause, cure = "wait-cycle", advice.CYCLE_CURE
        whom = "waits for itself" if len(culprits) == 1 else "wait for each other"
        return Finding(cause, f"{names(culprits)} {whom}", culprits, doubts, cure, stuck, lasting)

    def _backlog(self) -> Finding | None:
        """A full pool has tasks queued, and its workers wait for something that those may do."""
        if any(not (s.thread.daemon and s.state is State.SLEEPING) for s in self._alive):
            return None
        for pool in self.dump.pools:
            workers = [s for s in self._waiting if s.thread.pool == pool.id]
            if (
                pool.full
                and pool.queued
                and len(workers) == len(pool.workers) > 0
                and all(s.awaits in ("condition", "queue") for s in workers)
            ):
                summary = f"{_workers(workers)}, with {pool.queued} queued and none free"
                return Finding(
                    "pool-starvation",
                    summary,
                    workers,
                    [advice.NOT_THE_QUEUED],
                    advice.BACKLOG_CURE,
                )
        return None

    def _suspects(self) -> list[ThreadStatus]:
        """The workers of pools that look starved from outside."""
        suspects = []
        for workers in self._pools():
            member = workers[0].member
            assert member is not None
            waiting = [s for s in workers if s.awaits in _POOL_WAITS[member.family]]
            if member.key is not None:
                # A worker may also be stuck behind a lock that a waiting one holds.
                starved = all(s in waiting or s.awaits == "lock" for s in workers)
            else:
                # These may be several pools. An idle worker would take its own pool's task, so
                # it belongs to another; a busy one may be running what the rest wait for.
                busy = [s for s in workers if s not in waiting and s.state is not State.IDLE]
                starved = len(waiting) > len(busy)
            if starved:
                suspects += waiting
        return suspects

    def _starvation(self) -> Finding | None:
        suspects = self._suspects()
        if not suspects:
            return None
        families = {s.member.family for s in suspects if s.member}
        others = [
            s
            for s in self.stances
            if s.member and s not in suspects and s.member.family in (*families, "taskgroup")
        ]
        # A future may belong to any pool. If one is visibly at work, that is the likelier story.
        if not families & {"port", "llvm"} and (
            any(s.state is State.RUNNING for s in others)
            or (self._others_busy and any(s.state is State.CHILD for s in self.stances))
        ):
            return None
        return Finding(
            "pool-starvation",
            f"{_workers(suspects)} for tasks, probably ones that no other thread can run",
            suspects,
            advice.instead_of_starvation(suspects, others),
            _cure(suspects),
        )

    def _shared_locks(self) -> Finding | None:
        """Threads are blocked in frames whose variables hold the same two locks."""
        holders = defaultdict(list)
        for s in self.stances:
            blocked = s.awaits == "lock" or s.state is State.UNKNOWN
            if blocked and s.thread.frames and not (s.timed or s.thread.wait):
                frame = s.thread.frames[0]
                locks = [v.addr for v in frame.locals if v.type in advice.LOCK_TYPES]
                if len(set(locks)) > 1:
                    holders[frozenset(locks)].append((s, (frame.line, *locks)))
        for group in holders.values():
            # On one line with the locks in one order, they only queue behind some other thread.
            if len({order for _, order in group}) > 1:
                culprits = [s for s, _ in group]
                summary = f"{names(culprits)} are blocked with the same locks in hand"
                return Finding("lock-cycle", summary, culprits, [advice.HOLDER], advice.LOCK_CURE)
        return None

    def _exit_join(self) -> Finding | None:
        if not any(s.awaits == "exit" or self._joins_in_exit_handler(s) for s in self._waiting):
            return None
        rest = [s for s in self.stances if not s.thread.main and s.awaits != "exit"]
        culprits = [s for s in rest if s.state is not State.IDLE and not s.thread.daemon] or rest
        summary = f"the program has ended, and exit waits for {names(culprits) or 'a thread'}"
        finishing = any(s in self._alive for s in culprits)
        alternative = advice.WILL_FINISH if finishing else advice.MAY_BE_WOKEN
        return Finding("exit-join", summary, culprits, [alternative], advice.EXIT_CURE)

    def _joins_in_exit_handler(self, s: ThreadStatus) -> bool:
        if not (s.thread.main and s.awaits == "thread") or self.dump.source != "probe":
            return False
        module, function = where(s.thread.frames[-1])
        return function not in ("<module>", "_run_module_as_main") and module != "threading"

    def _blocked(self) -> Finding | None:
        unknown = [s for s in self._alive if s.state is State.UNKNOWN]
        if self.dump.native_busy or len(unknown) < len(self._alive):
            return None
        # One thread that is asleep in C is likelier to sleep or read than to wait for itself.
        if len(unknown) == 1 or not (unknown or self._waiting):
            return None
        # Where the dump cannot say that they are even asleep, someone must be waiting for them,
        # and not just for a pool to get through its tasks.
        if any(s.thread.activity is None and (s.member or not self._waiting) for s in unknown):
            return None
        culprits = self._waiting + unknown
        summary = "every thread waits, and nothing in the process is left to wake them"
        if unknown:
            summary = "no thread is seen to run"
        alternatives = advice.instead_of_blocked(self.dump, self.stances, self._pools())
        return Finding("blocked", summary, culprits, alternatives, advice.BLOCKED_CURE)

    def _standstill(self) -> Finding | None:
        if not self.dump.standstill:
            return None
        summary = "every process waits for another, or on a pipe that only they hold"
        return Finding("blocked", summary, self.stances, [advice.BY_DESIGN], advice.PIPE_CURE)

    def _running(self) -> Finding:
        busy = [s for s in self.stances if s.state is State.RUNNING]
        if not self.stances:
            summary = "no thread could be read"
        elif busy:
            summary = f"{names(busy)} {'is' if len(busy) == 1 else 'are'} at work"
        elif self.dump.native_busy:
            summary = "a thread outside Python is at work"
        elif self._alive:
            summary = f"{names(self._alive)} may go on without another thread's help"
        else:
            summary = "the process is idle, and no thread waits for another"
        alternatives = advice.instead_of_running(
            self.stances, self._suspects() if self.dump.source != "probe" else []
        )
        return Finding("running", summary, (), alternatives)


def names(group: Iterable[ThreadStatus]) -> str:
    return _listed([s.name for s in group])


def _listed(listed: list[str]) -> str:
    if len(listed) > 3:
        listed[2:] = [f"{len(listed) - 2} more"]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def _workers(workers: Sequence[ThreadStatus]) -> str:
    """The subject and verb of a summary."""
    # A task may rename its thread, so of a pool's labels prefer one that came from a name.
    known = sorted((s.member for s in workers if s.member), key=lambda m: m.label.startswith("a "))
    labels: dict[object, str] = {}
    for member in known:
        labels.setdefault((member.family, member.key), member.label)
    pools = _listed(list(labels.values())) or "a pool"
    if any(member.key is None for member in known):
        count = "a worker" if len(workers) == 1 else f"{len(workers)} workers"
        return f"{count} of {pools} {'waits' if len(workers) == 1 else 'wait'}"
    return f"every worker of {pools} waits"


def _cure(workers: Sequence[ThreadStatus]) -> str:
    families = dict.fromkeys(s.member.family for s in workers if s.member)
    return " ".join(advice.STARVATION_CURES.get(family, "") for family in families)
