"""The nodes of the wait-for graph: threads, and groups of which any one member would do."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from stress._diagnosis import native, own_frames, python_status
from stress._diagnosis.analysis.holders import Holders
from stress._diagnosis.frames import is_users, own_stack, user_frames, where
from stress._diagnosis.model import ANY_CALL, Dump, DumpFrame, FrameCode, ObservedPool
from stress._diagnosis.status import Membership, State, ThreadStatus


@dataclass(frozen=True, eq=False)
class AnyOf:
    """A node that can move if any of its members can. It spares an edge for each pair."""

    members: tuple["Node", ...]
    pool: Membership | None = None  # set if the node stands for the tasks queued in this pool


@dataclass(frozen=True)
class Outside:
    """The node for all that no dump shows, such as a signal or another program. It can move."""


Node = ThreadStatus | AnyOf | Outside
OUTSIDE = Outside()


class Reach(Enum):
    """Whose calls count, in a search for the threads that could end a wait."""

    NEW_WORK = auto()  # also those that a request, or a queue's next item, may set off
    UNDER_WAY = auto()  # only of work that has begun: a new request returns nothing of an old one
    IN_HAND = auto()  # nor the unknown calls of a periodic thread that sleeps between its rounds


class DumpedProcess:
    """One process's threads, sorted into the groups that a wait can depend on."""

    def __init__(self, dump: Dump, everyone: Sequence["DumpedProcess"]) -> None:
        self.dump = dump
        self.everyone = everyone  # all the dumped processes, once each has been made
        read = native.status_of if dump.source == "gdb" else python_status.status_of
        self.statuses = sorted(map(read, dump.threads), key=lambda s: (s.thread.main, s.name))
        self.by_id = {s.thread.id: s for s in self.statuses}
        self.main = next((s for s in self.statuses if s.thread.main), None)
        self.active = [s for s in self.statuses if s.state is not State.IDLE]
        self.loops = [s for s in self.active if s.runs_loop]
        self.managers = [s for s in self.statuses if s.manages]
        self.holders = Holders(self.statuses)
        self.observed_pools: dict[int | None, ObservedPool] = {p.id: p for p in dump.pools}
        self._groups: dict[Hashable, AnyOf] = {}

    def user_frames(self, s: ThreadStatus) -> list[DumpFrame]:
        """A thread's frames in the user's own code, innermost first."""
        return (native.program_frames if self.dump.source == "gdb" else user_frames)(s.thread)

    def group(self, key: Hashable, members: Callable[[], Iterable[Node]]) -> AnyOf:
        """The group that `key` names, made at first use."""
        if key not in self._groups:
            self._groups[key] = AnyOf(tuple(members()))
        return self._groups[key]

    def queue_of(self, workers: Sequence[ThreadStatus]) -> AnyOf:
        """The node for the tasks that are queued for these workers."""
        if (key := tuple(workers)) not in self._groups:
            # A task may rename its thread, so prefer a label that came from a thread's name.
            members = [worker.member for worker in workers if worker.member]
            members.sort(key=lambda member: member.label.startswith("a "))
            pool = members[0] if members else Membership("executor", None, "a pool")
            self._groups[key] = AnyOf(key, pool)
        return self._groups[key]

    def could_call(self, reach: Reach, *methods: str, loops: bool = True) -> AnyOf:
        """The threads that may yet call one of `methods`, on any object.

        Without `loops`, the coroutines that are suspended in an idle event loop do not count.
        """

        def members() -> Iterable[Node]:
            for s in self.active:
                if reach is not Reach.NEW_WORK and _awaits_work(s):
                    continue
                if not loops and is_idle_loop(s):
                    continue
                ahead = {call.rpartition(".")[2] for call in self.calls_ahead[s]}
                if s.thread.observer:  # its other calls most likely hand on the diagnosis
                    ahead &= {"release", "task_done"}
                elif "__exit__" in ahead:
                    ahead.add("release")
                if reach is Reach.IN_HAND and _is_between_rounds(s):
                    ahead.discard(ANY_CALL)
                if not ahead.isdisjoint((ANY_CALL, *methods)):
                    yield s
            dump = self.dump
            if (
                dump.incomplete
                or dump.native_busy
                or (reach is Reach.NEW_WORK and dump.native_alive)
            ):
                yield OUTSIDE

        return self.group((reach, methods, loops), members)

    def anyone(self, s: ThreadStatus, reach: Reach, *methods: str) -> AnyOf:
        """Like `could_call`, in every process that shares the object on which `s` waits."""
        observers = [t for t in self.callers_of(subject_of(s), *methods) if t.thread.observer]
        if observers:
            return AnyOf(tuple(observers))
        if not is_shared(s):
            return self.could_call(reach, *methods)

        def members() -> Iterable[Node]:
            yield from (process.could_call(reach, *methods) for process in self.everyone)
            bottoms = (where(f) for t in self.statuses for f in own_stack(t.thread)[-1:])
            is_child = self.dump.forked or ("multiprocessing.process", "_bootstrap") in bottoms
            sees_parent = any(p.dump.pid == self.dump.parent for p in self.everyone)
            if not self.sees_children or (is_child and not sees_parent):
                yield OUTSIDE

        return self.group(("everywhere", reach, methods), members)

    def wakers(self, s: ThreadStatus, *methods: str) -> list[Node]:
        """All that could end a wait which is for nobody in particular."""
        named = any(f"{subject_of(s)}.{method}" in self.dump.handler_calls for method in methods)
        # A loop's handlers run on the loop.
        by_signal = named or (self.dump.handles_signals and not s.runs_loop)
        return [self.anyone(s, Reach.NEW_WORK, *methods), *[OUTSIDE] * by_signal]

    def callers_of(self, subject: str | None, *methods: str) -> list[ThreadStatus]:
        """The threads whose source calls one of `methods` on an object of this name."""
        wanted = {f"{subject}.{method}" for method in methods}
        return [s for call in sorted(wanted) for s in self._callers.get(call, [])]

    @cached_property
    def calls_ahead(self) -> dict[ThreadStatus, frozenset[str]]:
        return {s: _calls_ahead(s) for s in self.active}

    @cached_property
    def _callers(self) -> dict[str, list[ThreadStatus]]:
        callers = defaultdict(list)
        for s, calls in self.calls_ahead.items():
            for call in calls:
                callers[call].append(s)
        return callers

    @cached_property
    def pools(self) -> dict[tuple[str, object], list[ThreadStatus]]:
        """The workers of each pool, by family and key."""
        pools = defaultdict(list)
        for s in self.statuses:
            if s.member:
                pools[s.member.family, s.member.key].append(s)
        return pools

    @cached_property
    def sole_pool(self) -> tuple[str, object] | None:
        """The family and key of the one pool that is at work, if there is just one."""
        busy = {(s.member.family, s.member.key) for s in self.busy_workers if s.member}
        has_processes = any(s.manages == "future" or self.dump.children for s in self.managers)
        return busy.pop() if len(busy) == 1 and not has_processes else None

    @cached_property
    def busy_workers(self) -> list[ThreadStatus]:
        return [s for s in self.active if s.member and not is_idle_consumer(s)]

    @cached_property
    def worker_by_pool_name(self) -> dict[str, ThreadStatus]:
        """For each name by which the source calls a pool, a worker that runs one of its tasks."""
        return {name: s for s in self.busy_workers for code in code_of(s) for name in code.runs_in}

    @cached_property
    def task_of(self) -> dict[ThreadStatus, str | None]:
        """The name of the user's outermost function on each thread's stack."""
        stacks = ((s, filter(is_users, reversed(s.thread.frames))) for s in self.statuses)
        return {s: next((where(frame)[1] for frame in frames), None) for s, frames in stacks}

    @cached_property
    def by_address(self) -> dict[int | None, ThreadStatus]:
        """The threads by the addresses of their `Thread` objects."""
        bottoms = ((s, frame) for s in self.statuses for frame in s.thread.frames[-1:])
        found = (
            (s, f.local("self")) for s, f in bottoms if where(f) == ("threading", "_bootstrap")
        )
        return {seen.addr: s for s, seen in found if seen}

    @cached_property
    def rescued(self) -> set[str]:
        """The families of pools to which taskgroup will give a spare thread if they stall."""
        frames = (f for s in self.statuses if s.state is State.IDLE for f in s.thread.frames)
        return {family for f in frames for family in own_frames.RESCUERS.get(where(f), ())}

    @cached_property
    def all_holders(self) -> Holders:
        return Holders(s for process in self.everyone for s in process.statuses)

    @cached_property
    def descendants(self) -> list["DumpedProcess"]:
        found = [self]
        for parent in found:
            pid = parent.dump.pid
            found += [p for p in self.everyone if pid and p.dump.parent == pid and p not in found]
        return found[1:]

    @cached_property
    def sees_children(self) -> bool:
        """Whether each of its children is among the dumped processes."""
        pids = {process.dump.pid for process in self.descendants}
        return self.dump.children is not None and pids.issuperset(self.dump.children)

    @property
    def at_work(self) -> bool:
        """Whether something here goes on without help from another process."""
        return self.dump.native_busy or any(
            s.state in (State.RUNNING, State.SLEEPING) or (s.state is State.WAITING and s.timed)
            for s in self.statuses
            if s.thread.main or not s.thread.observer
        )


def code_of(s: ThreadStatus) -> list[FrameCode]:
    """What the source says of a thread's frames, innermost first."""
    return [frame.code for frame in s.thread.frames if frame.code]


def subject_of(s: ThreadStatus) -> str | None:
    """The name of the object on which a thread waits."""
    return next((code.subject for code in code_of(s)), None)


def is_idle_consumer(s: ThreadStatus) -> bool:
    return s.awaits == "get" and s.member is not None and s.member.family == "queue"


def is_idle_loop(s: ThreadStatus) -> bool:
    """Whether an event loop waits in its own selector, for input or for a timer."""
    top, caller, *_ = (*(where(frame)[0] for frame in s.thread.frames[:2]), "", "")
    awaits_timer = s.state is State.SLEEPING and top != "" and caller.startswith("asyncio.")
    return awaits_timer or s.state is State.LOOP


def borrows(s: ThreadStatus, process: DumpedProcess) -> bool:
    """Whether the thread takes from a queue something that it will put back."""
    subject = subject_of(s)
    if s.awaits != "get" or any(code.serves == subject for code in code_of(s)):
        return False
    # An endless loop may be a consumer that puts an item back for later.
    by_name = is_named_a_pool(s) and not any(code.endless for code in code_of(s))
    return (bool(s.wants) or by_name) and f"{subject}.put" in process.calls_ahead[s]


def is_named_a_pool(s: ThreadStatus) -> bool:
    """Whether the thread takes from a queue that, by its name, is a pool of resources."""
    words = ("pool", "conn", "free", "idle", "avail", "slot", "token", "permit")
    return s.awaits == "get" and any(word in (subject_of(s) or "").lower() for word in words)


def is_shared(s: ThreadStatus) -> bool:
    """Whether the thread waits on one of multiprocessing's primitives."""
    tops = (where(frame)[0] for frame in s.thread.frames[:1])
    return s.thread.shared or "multiprocessing.synchronize" in tops


def _awaits_work(s: ThreadStatus) -> bool:
    """Whether the thread has nothing in hand: it listens, consumes, or idles in a package."""
    in_package = not any(map(is_users, s.thread.frames)) and not s.timed
    return s.accepts or s.awaits == "get" or (s.awaits == "condition" and in_package)


def _is_between_rounds(s: ThreadStatus) -> bool:
    """Whether the thread's own function is an endless loop, and sleeps there."""
    sleeps = s.state is State.SLEEPING or (s.awaits == "event" and s.timed)
    innermost = next((f for f in s.thread.frames if where(f)[0] != "threading"), None)
    endless = innermost is not None and innermost.code is not None and innermost.code.endless
    return sleeps and endless and s.member is None and not s.runs_loop


def _calls_ahead(s: ThreadStatus) -> frozenset[str]:
    """What a thread may yet call. A heartbeat calls nothing that matters to another thread."""
    calls: set[str] = set()
    stack = own_stack(s.thread)
    # A pool or an event loop runs callbacks, and a package's code is not read.
    known = any(map(is_users, stack)) and not s.runs_loop and not s.accepts
    known = known and (s.member is None or s.member.family == "queue")
    for frame in stack:
        if frame.code and is_users(frame):
            calls.update(frame.code.calls)
            if frame.code.endless:
                break
        elif where(frame)[0] not in ("threading", "queue", "<frozen runpy>", "runpy"):
            known = False
    if s.thread.observer:  # it is busy with the diagnosis, which helps no other thread
        return frozenset(calls - {ANY_CALL})
    if s.state is State.SLEEPING and s.awaits == "process":
        return frozenset()  # it leaves its loop only when the child has ended
    return frozenset(calls if known else calls | {ANY_CALL})
