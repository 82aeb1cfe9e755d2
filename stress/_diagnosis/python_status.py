"""What one thread is doing, and which pool it works for."""

import re
from itertools import takewhile

from stress._diagnosis.frames import find, library_calls, user_frame, where
from stress._diagnosis.model import DumpFrame, Thread
from stress._diagnosis.status import Membership, State, ThreadStatus

AWAITED = {
    "future": "a future",
    "result": "a multiprocessing pool's result",
    "latch": "the tasks of a group",
    "items": "the items or tasks of a taskgroup context",
    "task": "work in taskgroup's executor",
    "thread": "a thread to end",
    "exit": "other threads to end, before the process can exit",
    "lock": "a lock",
    "queue": "a queue",
    "condition": "an event, barrier, semaphore or condition",
}

_FUTURES = "concurrent.futures._base"
_EXECUTOR = "concurrent.futures.thread"
_THREAD_POOL = "multiprocessing.pool"
_PORT = "taskgroup.llvm._executor"
# Python frames that block. Calls of the same name also stand beneath them, as callers.
_BLOCKERS = {
    ("threading", "wait"): "condition",
    ("threading", "_wait_for_tstate_lock"): "thread",
    ("threading", "join"): "thread",
    ("threading", "__enter__"): "lock",
    ("threading", "_acquire_restore"): "lock",
    ("threading", "_shutdown"): "exit",
    ("taskgroup.llvm._latch", "sync"): "latch",
    ("taskgroup._executor.waiting", "sleep"): "task",
    ("taskgroup._executor.condition", "sleep"): "task",
    ("taskgroup._base.parking", "park"): "items",
    ("multiprocessing.synchronize", "__enter__"): "lock",
    ("multiprocessing.synchronize", "wait"): "condition",
    ("logging.__init__", "acquire"): "lock",
    ("<frozen importlib._bootstrap>", "acquire"): "lock",
}
_CALLERS = {_FUTURES: "future", _THREAD_POOL: "result", "queue": "queue"}
# A thread with only the library's frames above one of these has nothing to do.
_IDLERS = {
    (_PORT, "_take"),
    (_THREAD_POOL, "_handle_workers"),
    (_THREAD_POOL, "_handle_tasks"),
    (_THREAD_POOL, "_handle_results"),
    ("multiprocessing.queues", "_feed"),
    ("multiprocessing.resource_tracker", "main"),
    ("multiprocessing.forkserver", "main"),
}
_WORK_LOOPS = {
    (_EXECUTOR, "_worker"),
    (_THREAD_POOL, "worker"),
    ("concurrent.futures.process", "_process_worker"),
}
_CHILD_WAITS = {"subprocess", "multiprocessing.popen_fork", "concurrent.futures.process"}
_IO = {"selectors", "socket", "ssl", "multiprocessing.connection", "asyncio.windows_events"}
_BY_ACTIVITY = {
    "cpu": State.RUNNING,
    "sleep": State.SLEEPING,
    "io": State.IO,
    "child": State.CHILD,
    "lock": State.WAITING,
}


def status_of(thread: Thread) -> ThreadStatus:
    state, awaits = _state(thread)
    if state is State.WAITING and thread.moved and thread.activity != "sleep":
        state, awaits = State.RUNNING, None
    timed = not is_parked(thread) and _timed(thread)
    site = None if state is State.IDLE else user_frame(thread)
    return ThreadStatus(thread, state, awaits, timed, site, _membership(thread))


def is_parked(thread: Thread) -> bool:
    """In taskgroup's wait with no timeout, where the main thread wakes only to look for signals."""
    return any(where(frame)[0] == "taskgroup._base.parking" for frame in thread.frames[:1])


def _timed(thread: Thread) -> bool:
    if thread.activity == "lock":
        return False
    if thread.wait is not None:
        return thread.wait.timed
    if thread.timed is not None:
        return thread.timed
    if thread.activity == "sleep":
        return True
    return thread.statement == "sleep"


def _state(thread: Thread) -> tuple[State, str | None]:
    if thread.activity == "cpu":
        return State.RUNNING, None
    # Beneath a child process's own start lie the frames of the process that forked it.
    calls = list(takewhile(("multiprocessing.process", "_bootstrap").__ne__, library_calls(thread)))
    if calls and (seen := _in_library(thread, calls)):
        return seen
    if thread.wait is not None:
        return State.WAITING, "lock"
    state = _BY_ACTIVITY.get(thread.activity or "") or _BY_ACTIVITY.get(thread.statement or "")
    if state is not None:
        return state, "lock" if state is State.WAITING else None
    if thread.moved or (thread.statement == "other" and thread.activity is None):
        return State.RUNNING, None
    return State.UNKNOWN, None


def _in_library(thread: Thread, calls: list[tuple[str, str]]) -> tuple[State, str | None] | None:
    top = calls[0]
    modules = [module for module, _ in calls]
    if (_THREAD_POOL, "_handle_results") in calls and top[0] in _IO:
        return State.CHILD, None  # a process pool's
    if _IDLERS.intersection(calls[:6]) or _wants_task(thread, calls):
        return State.IDLE, None
    if top in _WORK_LOOPS:
        return None
    if top[0] in _IO and ("asyncio.base_events", "_run_once") in calls[:3]:
        return State.SLEEPING if _timed(thread) else State.LOOP, None
    if _CHILD_WAITS.intersection(modules[:4]) and top not in _BLOCKERS:
        return State.CHILD, None
    if top[0] in _IO:
        return State.IO, None
    if top not in _BLOCKERS:
        return None
    if ("threading", "_shutdown") in calls:
        return State.WAITING, "exit"
    if ("threading", "start") in calls[:3]:
        return State.RUNNING, None
    awaits = _BLOCKERS[top]
    if awaits == "items" and any(m.startswith("taskgroup._executor") for m in modules[1:2]):
        awaits = "task"
    if awaits == "condition":
        caller = next((call for call in calls if call[0] != "threading"), ("", ""))
        # `pool.submit(event.wait)` also has the pool's frames beneath the wait.
        if caller not in _WORK_LOOPS and caller[1] != "mapstar":
            awaits = _CALLERS.get(caller[0], awaits)
    return State.WAITING, awaits


def _wants_task(thread: Thread, calls: list[tuple[str, str]]) -> bool:
    """Whether this is a worker in its loop's call to get the next task."""
    if calls[0][0] == "taskgroup._executor.worker":
        return calls[0][1] in ("_worker", "_rest", "_sleep_while_idle")
    if is_parked(thread):
        return calls[1:2] == [("taskgroup._core.pool", "_sleep")]
    if calls[0] in _WORK_LOOPS:
        # multiprocessing's loops call a task that is a builtin from this very frame.
        return calls[0][1] == "_worker" or thread.activity in (None, "asleep", "lock")
    for index, call in enumerate(calls):
        if call in _WORK_LOOPS:
            return calls[index - 1] in (("queue", "get"), ("multiprocessing.queues", "get"))
    return False


def _membership(thread: Thread) -> Membership | None:
    if frame := find(thread, _EXECUTOR, "_worker"):
        named = re.fullmatch(r"(.+)_\d+", thread.name or "")
        prefix = named[1] if named else None
        key = thread.pool or _address(frame, "work_queue") or prefix
        return Membership("executor", key, prefix or "a ThreadPoolExecutor")
    if (frame := find(thread, _THREAD_POOL, "worker")) and find(thread, "threading", "_bootstrap"):
        key = thread.pool or _address(frame, "inqueue")
        return Membership("thread-pool", key, "a multiprocessing ThreadPool")
    if frame := find(thread, _PORT, "_work"):
        key = thread.pool or _address(frame, "self") or "the one"
        return Membership("port", key, "taskgroup.llvm's executor")
    outermost = next((m for m, _ in map(where, reversed(thread.frames)) if m != "threading"), "")
    if outermost.startswith("taskgroup._") and not thread.main:
        return Membership("taskgroup", None, "a taskgroup pool")
    return None


def _address(frame: DumpFrame, name: str) -> int | None:
    local = frame.local(name)
    return local.addr if local else None
