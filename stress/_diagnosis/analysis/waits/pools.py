"""Waits for work that a pool should do.

The probe sees where a task sits. Otherwise the waiter's source may show to which pool it gave the
work. Failing both, a worker is taken to wait for its own pool, unless another thread could serve.
"""

from collections.abc import Iterator

from stress._diagnosis import libraries
from stress._diagnosis.analysis.processes import (
    OUTSIDE,
    AnyOf,
    DumpedProcess,
    Node,
    Reach,
    code_of,
    is_idle_consumer,
)
from stress._diagnosis.analysis.waits.providers import Providers
from stress._diagnosis.frames import qualified, where
from stress._diagnosis.model import ObservedPool, Place
from stress._diagnosis.status import State, ThreadStatus

# The waits in taskgroup's and LLVM's pools, with the families of workers that can end them.
OWN_WAITS = {"latch": ("port", "llvm"), "items": ("taskgroup",), "task": ("own-executor",)}
_SETTERS = ("set_result", "set_exception", "set", "put")


def observed(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    """The providers that the probe saw, if it saw any."""
    wait = s.thread.wait
    # `Pool.join` joins a helper thread, which in turn waits for the results.
    if wait is None or set(wait.places) <= {Place()} or s.via == "Pool.join":
        return None
    known: list[Node] = []
    for place in wait.places:
        if place.pool is not None:
            known.append(
                _observed_queue(process.observed_pools.get(place.pool), process) or OUTSIDE
            )
        elif place.thread is not None:
            known.append(process.by_id.get(place.thread, OUTSIDE))
    needs_all = wait.needs == "all"
    unseen = Place() in wait.places and not needs_all
    possible = [process.anyone(s, Reach.NEW_WORK, *_SETTERS)] if unseen else []
    proved = wait.certain and not unseen
    return Providers(known, possible, needs_all, wait.timed, seen=True, proved=proved)


def result(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    """A future, or the result of one of multiprocessing's pools."""
    submitted = _submitted(s)
    loops = process.loops
    blocked_loop = any(loop.state is State.WAITING for loop in loops)
    if "coroutine" in submitted or ("loop" in submitted and blocked_loop):
        # uvloop's frames are C, so a thread in a call that does I/O may be a loop too.
        hidden = process.group("hidden loops", lambda: filter(_may_run_loop, process.active))
        known = [loop for loop in loops if loop is not s] or loops
        starters = [] if loops else process.wakers(s)
        return Providers(known, [hidden, *starters], seen=len(loops) == 1)

    helpers = _process_pools(s, process)
    runners = _runners(s, process, submitted)
    pool = own_pool(s, process)
    if pool and feeds_own_pool(s, process):
        return Providers(runners or [pool], [pool, *helpers.possible, nameless_tasks(process)])
    workers = process.group("busy", lambda: process.busy_workers)
    known_nodes: list[Node] = [*runners] or [*helpers.known] or _named_pools(process, submitted)
    if not known_nodes and pool and s.member and s.member.family != "queue":
        if not code_of(s) and process.dump.source != "probe":
            return Providers([pool], [_likelier_sources(s, process), *helpers.possible])
        known_nodes = [pool]
    elif not known_nodes:  # the probe would have found the future in a pool that it can read
        unread = [worker for worker in process.busy_workers if worker.thread.pool is None]
        if any(worker is not s for worker in unread):
            known_nodes = [process.group("unread", lambda: unread)]
    possible: list[Node] = [workers, *helpers.possible]
    if not (runners or s.awaits == "result" or (submitted and s in helpers.known)):
        # Any thread can set a future, but no request does so for one that a task submitted.
        reach = Reach.UNDER_WAY if submitted and pool else Reach.NEW_WORK
        possible.append(process.anyone(s, reach, *_SETTERS))
    return Providers(known_nodes, possible, vague=not (runners or s in helpers.known))


def own_work(s: ThreadStatus, process: DumpedProcess) -> Providers:
    """A wait in taskgroup's or LLVM's pools, which only their own work can end."""
    if s.awaits == "latch" and (pool := own_pool(s, process)):
        return Providers([pool])

    def doers() -> Iterator[Node]:
        for t in process.active:
            # In a context, a caller that is no worker runs items too.
            modules = (where(frame)[0] for frame in t.thread.frames if s.awaits == "items")
            is_worker = t.member is not None and t.member.family in OWN_WAITS[s.awaits or ""]
            if is_worker or any(module.startswith("taskgroup._") for module in modules):
                yield t

    group = process.group(s.awaits, doers)
    if all(isinstance(t, ThreadStatus) and t.awaits == s.awaits for t in group.members):
        return Providers((), process.wakers(s))  # these pools cannot starve, so we misread them
    # `wait` and `as_completed` may be given futures of any other pool as well.
    several = any(where(frame)[0] == "concurrent.futures._base" for frame in s.thread.frames[:6])
    possible: list[Node] = [process.anyone(s, Reach.NEW_WORK, *_SETTERS)] if several else []
    return Providers([group], possible + [OUTSIDE] * process.dump.incomplete, vague=True)


def nameless_tasks(process: DumpedProcess) -> AnyOf:
    """The workers whose frames do not show their tasks. Two pools may go by one name."""
    workers = (w for w in process.busy_workers if process.task_of[w] in (None, "<lambda>"))
    return process.group("nameless", lambda: workers)


def own_pool(s: ThreadStatus, process: DumpedProcess) -> AnyOf | None:
    """The queue of the thread's own pool, if no worker is free to take a task from it."""
    member = s.member
    if member is None or member.family in ("process-pool", "taskgroup"):
        return None
    if any(lock.use.name.endswith("blocking()") for lock in s.holds):
        return None  # it has lent its slot
    if (seen := process.observed_pools.get(s.thread.pool)) is not None:
        return _observed_queue(seen, process) if seen.queued else None
    workers = process.pools[member.family, member.key]
    busy = [w for w in workers if not (w.state is State.IDLE or is_idle_consumer(w))]
    is_ours = member.family == "own-executor"
    if member.key is None:
        # These may be several pools. An idle worker would take its own pool's task, so it belongs
        # to another; a busy one may be running what the rest wait for.
        alike = [w for w in busy if w.awaits == s.awaits]
        busy = alike if 2 * len(alike) > len(busy) else busy
    # Only our executor has threads that idle although all of its slots are taken.
    elif len(busy) < len(workers) and not (is_ours and feeds_own_pool(s, process)):
        return None
    return process.queue_of(busy)


def feeds_own_pool(s: ThreadStatus, process: DumpedProcess) -> bool:
    """Whether the source shows that `s` gave the awaited work to the pool that it works for."""
    names = {name for code in code_of(s) for name in (*code.runs_in, code.serves)}
    if s.member and (s.member.family == "anyio" or s.member.label == "asyncio"):
        names.add("loop")
    if s.thread.pool is not None and not (s.via or (s.member and s.member.family == "anyio")):
        names.discard("loop")  # the probe follows a coroutine, and would have seen its task
    if not names.isdisjoint(_submitted(s)):
        return True
    # A pool that has been given work has a thread. So if only one has threads, it was that one.
    by_library = not libraries.SUBMITTERS.isdisjoint(map(qualified, s.thread.frames))
    to_a_pool = by_library or any(_is_thread_pool(name, s) for name in _submitted(s))
    own = s.member and (s.member.family, s.member.key)
    return to_a_pool and own is not None and own == process.sole_pool


def _is_thread_pool(name: str, s: ThreadStatus) -> bool:
    types = (seen.type or "" for frame in s.thread.frames if (seen := frame.local(name)))
    return "ThreadPool" in next(types, "")


def _observed_queue(pool: ObservedPool | None, process: DumpedProcess) -> AnyOf | None:
    if pool is None or not (pool.full and pool.workers):
        return None
    workers = [process.by_id[ident] for ident in pool.workers if ident in process.by_id]
    if len(workers) < len(pool.workers):  # one is starting
        return None
    return process.queue_of(workers)


def _runners(s: ThreadStatus, process: DumpedProcess, submitted: dict[str, set[str]]) -> list[Node]:
    """The other workers that run a function which `s` submitted."""
    functions = set[str]().union(*submitted.values()) - {process.task_of[s]}
    workers = process.busy_workers if functions else []
    return [worker for worker in workers if process.task_of[worker] in functions]


def _named_pools(process: DumpedProcess, submitted: dict[str, set[str]]) -> list[Node]:
    """The queues of the pools that the work was given to, if none of their workers is free."""
    named = (process.worker_by_pool_name.get(name) for name in submitted if name != "loop")
    return [pool for worker in named if worker and (pool := own_pool(worker, process))]


def _likelier_sources(s: ThreadStatus, process: DumpedProcess) -> AnyOf:
    """Without the source: the threads that explain a worker's wait better than starvation does."""
    offloaded = s.member is not None and s.member.label == "asyncio"

    def members() -> Iterator[Node]:
        for t in process.active:
            serves = t.timed or "run_until_complete" not in (where(f)[1] for f in t.thread.frames)
            if (t.member and t.state is State.RUNNING) or (
                t.runs_loop and serves and not offloaded
            ):
                yield t

    return process.group(("likelier sources", offloaded), members)


def _process_pools(s: ThreadStatus, process: DumpedProcess) -> Providers:
    """The parts of process pools that could deliver the kind of result that `s` waits for."""
    managers = [t for t in process.managers if t.manages == s.awaits]
    if not managers:
        return Providers()
    # The thread that delivers results also runs the callbacks, and may be blocked in one.
    delivering = [
        t for t in managers if t.awaits == "import" or (t.state is State.WAITING and t.site)
    ]
    if delivering == [s] and len(managers) <= (3 if s.awaits == "result" else 1):
        return Providers([s])
    below = [t for child in process.descendants for t in child.statuses]
    workers = process.group("processes", lambda: filter(_is_busy_worker_process, below))

    def others() -> Iterator[Node]:
        yield from (t for t in (*managers, *below) if t.state is not State.IDLE or t.thread.moved)
        # A ThreadPool has managers too, but they hear from its workers through a queue.
        pipes = any(where(frame)[1] == "_recv" for t in managers for frame in t.thread.frames[:1])
        if (pipes or s.awaits == "future") and not process.sees_children:
            yield OUTSIDE

    known: list[Node] = [*delivering, *[workers] * bool(workers.members)]
    return Providers(known, [process.group(("helpers", s.awaits), others)])


def _submitted(s: ThreadStatus) -> dict[str, set[str]]:
    """By pool's name, the functions whose results the thread's source shows it to wait for."""
    found: dict[str, set[str]] = {}
    for each in next((code.submits for code in code_of(s) if code.submits), ()):
        pool, _, function = each.partition(":")
        found.setdefault(pool, set()).update(filter(None, [function]))
    return found


def _is_busy_worker_process(s: ThreadStatus) -> bool:
    return s.state is not State.IDLE and s.member is not None and s.member.family == "process-pool"


def _may_run_loop(s: ThreadStatus) -> bool:
    in_c = all(where(frame)[0] in ("", "threading") for frame in s.thread.frames[:1])
    return s.state is State.IO and in_c and s.thread.statement != "io"
