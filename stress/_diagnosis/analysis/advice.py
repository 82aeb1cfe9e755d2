"""The words for a hang: what it is, what else it might be, and its cure."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from repro._support import listed
from stress._diagnosis.analysis.findings import Hang, HangAnalysis
from stress._diagnosis.analysis.processes import DumpedProcess, code_of, subject_of
from stress._diagnosis.frames import where
from stress._diagnosis.status import AWAITED, FrameLock, Membership, State, ThreadStatus

_MORE_WORKERS = "More workers only put the hang off until the load is higher."
_OWN_POOL = f"give the inner tasks a pool of their own. {_MORE_WORKERS}"
STARVATION_CURES = {
    "executor": "Do not wait, inside a task, for a future that needs the same pool. Replace the"
    " executor with taskgroup.ThreadPoolExecutor, which allows it, or use taskgroup.parallel_map,"
    f" or {_OWN_POOL}",
    "own-executor": "taskgroup's executor gives up a worker's slot only for a wait on one of its"
    " own futures. Wait on that future, or put this wait inside `with taskgroup.blocking():`.",
    "thread-pool": "Do not call a ThreadPool from its own tasks. Use taskgroup.parallel_map, which"
    f" nests, or {_OWN_POOL}",
    "queue": "Do not wait, inside a task, for another in the same queue. Run it inline, or"
    f" {_OWN_POOL}",
    "anyio": "Do not call back into the event loop, from a worker thread, for work that needs"
    " another worker thread; or give the inner calls a CapacityLimiter of their own.",
    "port": 'A nested group ran in parallel. Use guard="fixed", which waits for a group\'s tasks'
    " before it lowers the counter, or taskgroup.parallel_for, whose inner loops stay parallel.",
    "llvm": "A nested TaskGroup ran in parallel. LLVM 9 to 13.0.0 lower the nesting counter before"
    " they wait for a group's tasks; 13.0.1 waits first (review D109914). Upgrade, or make the"
    " inner loop serial, or run with one thread.",
    "llvm-pool": "Do not wait, inside a task, for a future of the same llvm::ThreadPool. Make the"
    " inner loop serial, or wait on a ThreadPoolTaskGroup (LLVM 15), which runs tasks meanwhile.",
}
_RESCUE_CURE = (
    "Do not wait, inside a task, for work that needs the same pool: give the inner work a pool of"
    " its own. If the code is not yours, `python -m taskgroup` adds a thread when the pool starves."
)
_CURES = {
    "lock-cycle": "Take the locks in one order everywhere, or use one lock.",
    "wait-cycle": "Remove one of these waits, or release the lock before waiting. No number of"
    " workers helps.",
    "import-deadlock": "Do not wait for a thread while a module is being imported. Move that work"
    " into a function that is called after the import.",
    "event-loop-blocked": "Do not block on the loop's thread. Await the coroutine, use asyncio's"
    " own locks and queues, or move the call to a thread with `asyncio.to_thread`.",
    "lock-lost-in-fork": 'Start the processes with "spawn" or "forkserver", or fork before any'
    " thread starts, or make the lock anew in the child with `os.register_at_fork`.",
    "unfinished-queue": "Call task_done() once for every get(), in a `finally` block.",
    "pipe-full": "Read what a child writes while it runs, and wait for it afterwards."
    " `Popen.communicate()` does both; empty a multiprocessing queue before `join()`.",
    "dead-worker": "Find why a worker died; the kernel's log shows an out-of-memory kill."
    " multiprocessing.Pool replaces the worker and loses its task, where ProcessPoolExecutor raises"
    " BrokenProcessPool.",
    "exit-join": "Tell the thread to stop, and join it, before the program ends: an `atexit`"
    " handler runs too late. Or make it a daemon thread, if its work may be cut short.",
}
_ALTERNATIVES = {
    "lock-lost-in-fork": "The lock may have been taken in the child itself, and never released.",
    "unfinished-queue": "A consumer may be keeping its task_done() back until more items come.",
    "pipe-full": "A process that was not examined may have the pipe open, and read it.",
    "dead-worker": "The result may be lost in another way, or belong to no process pool.",
    "event-loop-blocked": "The call may be short. Until it returns, the loop runs nothing else.",
    "resource-exhausted": "A thread that seems unrelated, or a finalizer, may yet give one back.",
}
_HOLDER = (
    "Who wants which lock, and who holds a plain Lock, is read from the code. Another thread may"
    " hold or release one, or a thread may stand in another call on its line."
)
_TIMEOUT = "Some of the waits have a timeout, so they will end, most likely in an error."
_INCOMPLETE = "The dump is incomplete, and a thread that it lacks may end the wait."
_BY_DESIGN = "The program may be waiting, as designed, for a signal or a timeout."


class Advice(NamedTuple):
    summary: str
    alternatives: list[str]  # empty only if the hang is proved
    cure: str | None = None


def describe(hang: Hang, analysis: HangAnalysis) -> Advice:
    doubts = [] if hang.proved else list(dict.fromkeys(_alternatives(hang, analysis)))
    return Advice(_summary(hang, analysis), doubts, _cure(hang))


def names(group: Iterable[ThreadStatus]) -> str:
    return _some([s.name for s in group])


def awaited(s: ThreadStatus) -> str:
    """What a thread waits for, with the primitive or the library that it called."""
    assert s.awaits is not None
    thing, subject = AWAITED[s.awaits], subject_of(s)
    if s.awaits == "connection":
        return f"{thing} in {s.via}"
    if s.awaits in ("semaphore", "get", "put", "task-done", "event", "condition") and subject:
        thing = f"{thing} (`{subject}`)"
    return f"{thing}, in {s.via}" if s.via else thing


def _some(words: list[str]) -> str:
    if len(words) > 3:
        words[2:] = [f"{len(words) - 2} more"]
    return listed(words)


def _summary(hang: Hang, analysis: HangAnalysis) -> str:
    culprits, kind = hang.culprits, hang.kind
    if kind == "exit-join":
        joined = [analysis.process_of[s].dump.pid for s in culprits if s.thread.main]
        awaited_ones = _some([f"process {pid}" for pid in joined]) if joined else names(culprits)
        return f"the program has ended, and exit waits for {awaited_ones or 'a thread'}"
    first = culprits[0]
    dump = analysis.process_of[first].dump
    who, wait = names(culprits), "waits" if len(culprits) == 1 else "wait"
    if kind == "pool-starvation" and first.awaits == "reply":
        return f"{who} {wait} for {awaited(first)}, which has no other thread to answer with"
    if hang.pools and kind in ("pool-starvation", "resource-exhausted"):
        seen = any(s.thread.wait and analysis.waits[s].seen for s in culprits)
        tasks = "tasks that" if seen else "tasks, probably ones that"
        return f"{_workers(hang)} for {tasks} no other thread can run"
    match kind:
        case "self-deadlock" if first.awaits == "return":
            return f"{who} waits in {first.via or 'notify()'} for a call that it is itself inside"
        case "self-deadlock":
            return f"{who} waits for a lock that it holds itself{_reentry(first, analysis)}"
        case "lock-cycle":
            return f"{who} wait for each other's locks"
        case "import-deadlock":
            importer = next(s for s in culprits if s.awaits == "import")
            module = importer.wants[0].use.name if importer.wants else "a module"
            return f"{who} {wait} for each other while {module} is being imported"
        case "event-loop-blocked":
            loop = next(s for s in culprits if s.runs_loop)
            doing = f"waits for {awaited(loop)}" if loop.awaits else "is in a blocking call"
            needed = ", which needs the loop" if hang.is_cycle else ""
            return f"the event loop's own thread, {loop.name}, {doing}{needed}"
        case "lock-lost-in-fork":
            pids = dict.fromkeys(str(analysis.process_of[s].dump.pid) for s in culprits)
            children = "process {} waits" if len(pids) == 1 else "processes {} wait"
            return f"forked {children.format(_some([*pids]))} for a lock whose holder stayed behind"
        case "resource-exhausted":
            why = "every holder waits too" if hang.is_cycle else "no holder is left to give it back"
            askers = [s for s in culprits if analysis.waits[s].match] or culprits
            wait = "wait" if askers[1:] else "waits"
            return f"{names(askers)} {wait} for {awaited(askers[0])}: {why}"
        case "unfinished-queue":
            return f"{who} {wait} in {first.via} for a task_done() that no thread will call"
        case "pipe-full":
            writer = next(s for s in culprits if s.awaits == "write")
            why = "whose reader waits for it" if hang.is_cycle else "that no thread will read"
            pid = analysis.process_of[writer].dump.pid
            place = f" of process {pid}" if writer.thread.frames else ""
            return f"{writer.name}{place} is blocked on a full pipe {why}"
        case "dead-worker":
            return f"{who} {wait} for a result from a process pool whose workers are all idle"
        case "wait-cycle":
            return f"{who} {'waits for itself' if len(culprits) == 1 else 'wait for each other'}"
    if dump.incomplete:
        return f"{who} {wait}; the dump is incomplete, so it cannot tell who could end that"
    if dump.standstill:
        return "every process waits for another, or on a pipe that only they hold"
    if any(s.state is State.UNKNOWN for s in culprits):
        return "no thread is seen to run"
    # Those that wait for no known thread, and are no idle consumers, are where to begin looking.
    ends = [s for s in culprits if not analysis.waits[s].known]
    first = min(ends or culprits, key=lambda s: (s.awaits == "get", s.thread.main))
    alike = [s for s in ends or culprits if awaited(s) == awaited(first)]
    wait = "wait" if alike[1:] else "waits"
    return f"{names(alike)} {wait} for {awaited(first)}, and no thread is left to provide it"


def _reentry(s: ThreadStatus, analysis: HangAnalysis) -> str:
    """The calls that led from taking a lock to asking for it again."""
    match = analysis.waits[s].match
    held = [holding.lock.frame for holding in match.holdings] if match else []
    shown = analysis.process_of[s].user_frames(s)
    # A library's frame is shown only if it holds the lock.
    in_library = any(frame not in shown for frame in held)
    frames = [f for f in s.thread.frames if f in (*shown, *held)] if in_library else shown
    depth = max((index for index, frame in enumerate(frames) if frame in held), default=0)
    calls = [where(frame)[1] for frame in frames[: depth + 1]]
    if len(calls) > 5:
        calls[2:-2] = ["..."]
    return f" ({' → '.join(reversed(calls))})" if calls[1:] else ""


def _workers(hang: Hang) -> str:
    """The subject and verb of a summary."""
    pools = _some(list(dict.fromkeys(pool.label for pool in hang.pools)))
    if any(pool.key is None for pool in hang.pools):
        count = sum(s.member is not None for s in hang.culprits)
        return f"a worker of {pools} waits" if count == 1 else f"{count} workers of {pools} wait"
    return f"every worker of {pools} waits"


def _cure(hang: Hang) -> str | None:
    """A cure is given only where the evidence names the mistake."""
    culprits, kind = hang.culprits, hang.kind
    if kind == "pool-starvation" and culprits[0].awaits == "reply":
        return f"Call the other handler's function, and not the server. {_MORE_WORKERS}"
    if kind == "exit-join" and any(s.thread.main for s in culprits):
        return "Tell the child to stop, and join it, before the program ends; or make it a daemon."
    if kind == "self-deadlock" and culprits[0].awaits == "return":
        return "Make that call from another thread. A handler runs on the thread that it waits for."
    if hang.pools and kind in ("pool-starvation", "resource-exhausted"):
        return " ".join(dict.fromkeys(_starvation_cure(pool, culprits) for pool in hang.pools))
    if kind == "self-deadlock":
        functions = [where(frame)[1] for frame in culprits[0].thread.frames]
        if "__del__" in functions:
            return (
                "A finalizer can run wherever an object is freed. Take no lock in it: hand the work"
                " to a queue.SimpleQueue."
            )
        if culprits[0].member and culprits[0].member.family in ("port", "llvm"):
            return (
                "A worker that waits for an inner loop runs other items meanwhile. Hold no lock"
                " across a parallel loop, or use taskgroup.parallel_for, which runs only its own."
            )
        return (
            "Release the lock before the inner call, or use an RLock. If that call is a signal"
            " handler, let it only set a flag or write to a queue.SimpleQueue."
        )
    if kind == "unfinished-queue" and any(_joins_own_queue(s) for s in culprits):
        return "Do not join a queue from its own consumer: it waits for the item in hand."
    if kind == "resource-exhausted":
        if hang.is_cycle:
            return "Do not ask for a second one, or wait for a thread that does, while holding one."
        if any(s.awaits == "connection" for s in culprits):
            return (
                "Close each response, cursor or session that has a connection, best in a `with`"
                " block. A larger pool only puts the hang off."
            )
        if any(map(_asks_again_of_one_object, culprits)):
            return (
                "The thread already holds something of the same object. If it is a read lock, leave"
                " it before asking for the write lock, or take the write lock from the start."
            )
        return "Give it back on every path, errors included: use `with`, or a `finally` block."
    return _CURES.get(kind)


def _asks_again_of_one_object(s: ThreadStatus) -> bool:
    """As in `with table.read():` around `with table.write():`."""

    def objects(locks: Sequence[FrameLock]) -> set[str]:
        calls = (lock.use.name.partition("(") for lock in locks)
        return {name.rpartition(".")[0] for name, bracket, _ in calls if bracket}

    return bool(objects(s.holds) & objects(s.wants) - {"", "self"})


def _joins_own_queue(s: ThreadStatus) -> bool:
    return any(code.serves and code.serves == subject_of(s) for code in code_of(s))


def _starvation_cure(pool: Membership, culprits: Sequence[ThreadStatus]) -> str:
    if any(s.awaits == "barrier" for s in culprits):
        return (
            "Tasks that wait for each other must all run at once: give each a thread, or make the"
            " pool as large as their number."
        )
    # Our executor lends a slot only while a task waits directly on one of its futures.
    is_indirect = any(s.member and (s.via or s.awaits not in ("future", "lock")) for s in culprits)
    if pool.family == "executor" and (is_indirect or pool.label == "asyncio"):
        return _RESCUE_CURE
    return STARVATION_CURES.get(pool.family, _RESCUE_CURE)


def _alternatives(hang: Hang, analysis: HangAnalysis) -> Iterable[str]:
    culprits = hang.culprits
    processes = dict.fromkeys(analysis.process_of[s] for s in culprits)
    if hang.kind == "exit-join":
        if analysis.stuck.issuperset(culprits):
            yield "A timeout, a signal or another thread may yet end the thread's wait."
        else:
            yield "The thread may only be slow. If it finishes, so does the process."
        return
    if any(process.dump.incomplete for process in processes):
        yield _INCOMPLETE
    if any(pool.family in process.rescued for process in processes for pool in hang.pools):
        yield "taskgroup is watching, and will give the pool a spare thread."
    elif hang.may_end and hang.kind != "event-loop-blocked":
        yield _TIMEOUT
    if hang.kind == "blocked":
        yield from _instead_of_blocked(culprits, next(iter(processes)))
    elif all(s.awaits == "reply" for s in culprits):
        yield "The port may belong to another server in the process, which is only slow."
    elif hang.pools:
        yield from _instead_of_starvation(hang, analysis)
    elif hang.kind in _ALTERNATIVES:
        yield _ALTERNATIVES[hang.kind]
    elif any(s.awaits in ("lock", "import") for s in culprits):
        yield _HOLDER
    elif not hang.may_end:
        yield "Who would end each wait is read from the code. Another thread may do so as well."


def _instead_of_starvation(hang: Hang, analysis: HangAnalysis) -> Iterable[str]:
    workers = [s for s in hang.culprits if s.member and s.awaits != "lock"]
    if len(workers) < sum(s.member is not None for s in hang.culprits):
        yield _HOLDER
    if all(analysis.waits[s].seen for s in workers):
        yield "An event loop may cancel the awaited work, or a result may be on its way."
    elif any(s.thread.pool for s in workers):
        yield "The workers may wait for something that the queued tasks would not do either."
    elif all(s.awaits == "latch" for s in workers):
        yield "A dump is one instant: the last task may just have woken one of the workers."
    else:
        others = [s for s in analysis.process_of[workers[0]].busy_workers if s not in workers]
        place = f", such as the one in which {others[0].name} works" if others else " or process"
        yield f"The awaited tasks may belong to another pool{place}, and only be slow."
        yield "The awaited results may belong to no pool, with nobody left to set them."
    if any(pool.key is None for pool in hang.pools):
        yield "The dump does not say which worker belongs to which pool."


def _instead_of_blocked(culprits: Sequence[ThreadStatus], process: DumpedProcess) -> Iterable[str]:
    unknown = [s for s in culprits if s.state is State.UNKNOWN]
    if unknown:
        doing = "computing, " if any(s.thread.activity is None for s in unknown) else ""
        yield f"The dump does not show calls into C: a thread may be {doing}asleep or in I/O."
    if len(unknown) + sum(s.awaits == "lock" for s in culprits) > 1:
        yield "It may be a lock cycle: each thread holds a lock that another wants."
    if any(s.awaits == "future" and s.thread.wait for s in culprits):
        yield "No pool that the probe knows holds the future: nobody may ever set it."
    for (family, _), workers in process.pools.items():
        unobserved = all(s.awaits and not s.thread.pool for s in workers)
        if unobserved and family not in ("queue", "taskgroup"):
            yield "It may be starvation, if the workers wait for something a queued task does."
    yield _BY_DESIGN


def describe_running(analysis: HangAnalysis) -> tuple[DumpedProcess, Advice]:
    """For processes in which nothing is stuck for good: the one to show first, and the words."""

    def movers(process: DumpedProcess) -> list[ThreadStatus]:
        others = (s for s in process.active if not s.thread.observer)
        return [s for s in others if s not in analysis.waits or analysis.waits[s].timed]

    process = min(analysis.processes, key=lambda p: (not p.at_work, not movers(p), not p.statuses))
    statuses, free = [s for s in process.active if not s.thread.observer], movers(process)
    busy = [s for s in statuses if s.state is State.RUNNING]
    if any(p.dump.incomplete for p in analysis.processes):
        summary = "cannot tell: the dump is incomplete, and shows no hang as far as it goes"
    elif not process.statuses:
        summary = "cannot tell: no thread could be read"
    elif busy:
        summary = f"{names(busy)} {'is' if len(busy) == 1 else 'are'} at work"
    elif process.dump.native_busy:
        summary = "a thread outside Python is at work"
    elif free:
        summary = f"{names(free)} may go on without another thread's help"
    else:
        summary = "no set of threads is stuck"
    return process, Advice(summary, list(_instead_of_running(process, statuses)))


def _instead_of_running(process: DumpedProcess, statuses: list[ThreadStatus]) -> Iterable[str]:
    states = {s.state for s in statuses}
    pools = process.pools.values() if process.dump.source != "probe" else ()
    if any(all(s.awaits in ("future", "result") for s in workers) for workers in pools):
        yield (
            "It may be starvation: a pool's workers all wait for results, and those may not be the"
            " ones that the other threads work on. Run it under `taskgroup-stress exec`, whose"
            " probe sees where each task sits."
        )
    if any(s.state is State.WAITING and not s.timed for s in statuses):
        yield "The waiting threads may be stuck, if the others never do what they wait for."
    if State.UNKNOWN in states:
        yield "The dump does not show calls into C: a thread may be blocked on a lock."
    if State.RUNNING not in states:
        yield "It may wait for input, or for another process, that never comes."
    yield "It may be in a loop that never ends."
