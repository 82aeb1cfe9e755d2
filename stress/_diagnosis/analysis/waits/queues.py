"""Waits on queues, events, conditions and barriers, which have no holder."""

from stress._diagnosis.analysis.processes import (
    OUTSIDE,
    DumpedProcess,
    Node,
    Reach,
    borrows,
    code_of,
    is_idle_consumer,
    is_shared,
    subject_of,
)
from stress._diagnosis.analysis.waits.pools import feeds_own_pool, nameless_tasks, own_pool
from stress._diagnosis.analysis.waits.providers import Providers
from stress._diagnosis.frames import where
from stress._diagnosis.libraries import AWAITED_CALLS
from stress._diagnosis.status import ThreadStatus

# Waits that any thread may end, with the methods that do so. An idle service waits in these.
OPEN_WAITS = {
    "get": ("put",),
    "event": ("set",),
    "condition": ("notify", "notify_all"),
    "barrier": ("abort",),
}


def open_wait(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    assert s.awaits is not None
    methods, subject = OPEN_WAITS[s.awaits], subject_of(s)
    pool = None if is_idle_consumer(s) else own_pool(s, process)
    if pool and feeds_own_pool(s, process):
        return Providers([pool], [nameless_tasks(process)])
    if starved := _behind_own_pool(s, process, *methods):
        return starved
    match = process.holders.find(s, guess=False)
    if borrows(s, process):
        holders = [holding.holder for holding in match.holdings]
        possible = [process.anyone(s, Reach.IN_HAND, "put")]
        return Providers(holders, possible, owed=True, match=match)
    if s.timed:
        return None
    wakers = process.wakers(s, *methods)
    if match.exact:  # a pool or a lock that the program built on a queue or a condition
        return Providers([holding.holder for holding in match.holdings], wakers, match=match)
    setters = process.callers_of(subject, *methods)
    if s.holds and (locked_out := [t for t in setters if _locks_out(s, t)]):
        # A new request that would wake it would most likely need the same lock.
        return Providers(locked_out, [process.anyone(s, Reach.UNDER_WAY, *methods)])
    if s.awaits == "barrier":
        wakers.append(process.could_call(Reach.NEW_WORK, "wait"))
    if pool and (s.awaits == "barrier" or s.thread.pool is not None):
        return Providers([pool], wakers)
    # Consumers of one queue may each put an item back, but do not wait for each other.
    callers = (t for t in setters if subject_of(t) != subject)
    known = process.group(("callers", subject, methods), lambda: callers)
    return Providers([known] if known.members else [], wakers)


def room(s: ThreadStatus, process: DumpedProcess) -> Providers:
    """A `put` on a full queue."""
    if starved := _behind_own_pool(s, process, "get"):
        return starved
    subject = subject_of(s)
    consumers = process.callers_of(subject, "get")
    if not consumers:
        return Providers((), process.wakers(s, "get"))
    known = process.group(("consumers", subject), lambda: consumers)
    getters = process.group("getters", lambda: filter(_gets, process.active))
    return Providers([known], [process.anyone(s, Reach.UNDER_WAY, "get"), getters])


def task_done(s: ThreadStatus, process: DumpedProcess) -> Providers:
    """A `join` on a queue."""
    shared = is_shared(s)
    getters = [t for p in (process.everyone if shared else [process]) for t in p.active if _gets(t)]
    # A consumer that waits on the queue holds no item, and shows that none is left to take.
    idle = [t for t in getters if shared or _is_same_queue(s, t)]
    busy = [t for t in process.callers_of(subject_of(s), "task_done") if not _gets(t)]
    reach = Reach.IN_HAND if idle else Reach.NEW_WORK
    possible: list[Node] = [process.anyone(s, reach, "task_done", "get")]
    possible += [OUTSIDE for t in idle if t.thread.moved and not t.timed]
    # A consumer may keep its task_done() back until a `get` times out.
    timed = any(t.timed and not any(code.polls for code in code_of(t)[:1]) for t in idle)
    return Providers(busy, possible, timed=timed, owed=True)


def call_end(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    """A library's wait for other threads to leave one of its functions."""
    awaited = next(filter(None, (AWAITED_CALLS.get(where(f)) for f in s.thread.frames)))
    inside = [t for t in process.statuses if awaited in map(where, t.thread.frames)]
    if inside == [s]:  # it needs every sleeper to wake, so other processes do not matter
        return Providers([s])
    return Providers(inside, [OUTSIDE] * is_shared(s)) if inside else None


def _behind_own_pool(s: ThreadStatus, process: DumpedProcess, *methods: str) -> Providers | None:
    """If a later task would end the wait, and no worker is free, that task is still queued."""
    if not any(code.ended_by_task for code in code_of(s)[:1]):
        return None
    if s.timed or (pool := own_pool(s, process)) is None:
        return None
    return Providers([pool], [process.anyone(s, Reach.UNDER_WAY, *methods)])


def _locks_out(s: ThreadStatus, other: ThreadStatus) -> bool:
    """Whether `other` waits for a lock that `s` holds in order to do something else."""
    held = {lock.use.key for lock in s.holds if lock.use.certain} - {""}
    wanted = (lock for lock in other.wants if lock.use.key in held)
    functions = {frame.function for frame in s.thread.frames}
    return other.awaits == "lock" and any(lock.frame.function not in functions for lock in wanted)


def _gets(s: ThreadStatus) -> bool:
    return s.awaits == "get" or ("multiprocessing.queues", "get") in map(where, s.thread.frames[:5])


def _is_same_queue(one: ThreadStatus, other: ThreadStatus) -> bool:
    def address(s: ThreadStatus) -> int | None:
        frames = (f.local("self") for f in s.thread.frames[:3] if where(f)[0] == "queue")
        return next((seen.addr for seen in frames if seen), None)

    if address(one) and address(other):
        return address(one) == address(other)
    return subject_of(one) is not None and subject_of(one) == subject_of(other)
