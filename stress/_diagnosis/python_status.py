"""What one Python thread is doing, from its frames and from what the kernel says of it."""

import re
from dataclasses import replace
from itertools import takewhile

from stress._diagnosis import libraries, own_frames
from stress._diagnosis.frames import own_stack, qualified, user_frames, where
from stress._diagnosis.libraries import Call
from stress._diagnosis.model import DumpFrame, Thread
from stress._diagnosis.status import FrameLock, Membership, State, ThreadStatus

_BLOCKERS = libraries.BLOCKERS | own_frames.BLOCKERS
_WORKER_LOOPS = libraries.WORKER_LOOPS | own_frames.WORKER_LOOPS
# The modules through which an idle thread waits for its next piece of work.
_PLUMBING = (
    *libraries.IO_MODULES,
    *("threading", "queue", "multiprocessing.queues", "multiprocessing.synchronize"),
)
_BY_ACTIVITY = {
    "cpu": State.RUNNING,
    "sleep": State.SLEEPING,
    "io": State.IO,
    "child": State.CHILD,
    "lock": State.WAITING,
}


def status_of(thread: Thread) -> ThreadStatus:
    stack = own_stack(thread)
    calls = [qualified(frame) for frame in stack]
    library = list(takewhile(lambda call: call[0], calls))  # on top of the user's innermost frame
    wants = tuple(FrameLock(use, frame) for frame in stack for use in frame.wants)
    state, awaits, via = _state(thread, library, wants)
    timed = not _is_parked(calls) and _is_timed(thread)
    if awaits and thread.moved and not timed and not _is_parked(calls):
        state, awaits, via = State.RUNNING if state is State.WAITING else state, None, None
    if state is State.IO and not thread.moved and (thread.reads or thread.writes):
        awaits = "write" if thread.writes else "read"
    if state is State.IO and not thread.moved and thread.calls_itself:
        awaits = "reply"
    if state is State.SLEEPING and not library and _polls_child(stack):
        awaits, via, timed = "process", "a loop over poll()", False
    return ThreadStatus(
        thread,
        state,
        awaits,
        timed,
        site=None if state is State.IDLE else next(iter(user_frames(thread)), None),
        member=_membership(thread, stack, calls),
        wants=wants,
        holds=_holds(stack, calls),
        via=via or _package(stack) if awaits else None,
        runs_loop=not libraries.LOOP_RUNNERS.isdisjoint(calls),
        accepts=_accepts(library) and (state is State.IO or thread.moved),
        manages=next(filter(None, map(libraries.POOL_MANAGERS.get, calls)), None),
    )


def _is_parked(calls: list[Call]) -> bool:
    """In taskgroup's wait with no timeout, where the main thread wakes only to look for signals."""
    return calls[:1] == [own_frames.PARK]


def _polls_child(stack: tuple[DumpFrame, ...]) -> bool:
    codes = (frame.code for frame in stack[:1] if frame.code)
    return any(code.polls and not code.subject for code in codes)


def _is_timed(thread: Thread) -> bool:
    if thread.activity in ("lock", "sleep"):
        return thread.activity == "sleep"
    if thread.wait is not None:
        return thread.wait.timed
    if thread.timed is not None:
        return thread.timed
    return thread.statement == "sleep"


def _state(
    thread: Thread, library: list[Call], wants: tuple[FrameLock, ...]
) -> tuple[State, str | None, str | None]:
    if _is_housekeeper(thread):
        return State.IDLE, None, None
    if thread.activity == "cpu" or thread.observer:
        return State.RUNNING, None, None
    if library and _is_idle(thread, library):
        return State.IDLE, None, None
    if library and library[0] in _BLOCKERS:
        if ("threading", "start") in library[:3]:
            return State.RUNNING, None, None
        return State.WAITING, *_refined(_first_wait(library), library)
    if library and library[0][0] in libraries.IO_MODULES and _is_loop(library[1:2]):
        return State.SLEEPING if _is_timed(thread) else State.LOOP, None, None
    if library[:1] == [("asyncio.runners", "run")] or _is_trio_idle(library):
        return State.LOOP, None, None  # uvloop's own frames are C
    if via := next(filter(None, map(libraries.PROCESS_WAITS.get, library[:5])), None):
        return State.CHILD, "process", via
    if library and library[0][0] in libraries.IO_MODULES:
        return State.IO, None, None
    state = _BY_ACTIVITY.get(thread.activity or "") or _BY_ACTIVITY.get(thread.statement or "")
    asks_for_lock = any(use.timed and frame is thread.frames[0] for use, frame in wants)
    if state is State.WAITING or thread.wait or (state is State.SLEEPING and asks_for_lock):
        # A SimpleQueue is C code, like a lock.
        code = thread.frames[0].code if thread.frames else None
        takes_item = code and code.subject and f"{code.subject}.get" in code.calls
        first = "get" if takes_item and not thread.frames[0].wants else "lock"
        return State.WAITING, *_refined(first, library)
    if state is not None:
        return state, "process" if state is State.CHILD else None, None
    if thread.moved or (thread.statement == "other" and thread.activity is None):
        return State.RUNNING, None, None
    # Asleep in C, with several locks in its variables and no source to say more.
    return State.UNKNOWN, "lock" if wants and thread.frames[0].holds else None, None


def _first_wait(library: list[Call]) -> str:
    if library[0] == own_frames.PARK and library[1:2] and own_frames.is_executors(library[1][0]):
        return "task"
    if library[:2] == [("threading", "wait")] * 2:
        return "event"
    return _BLOCKERS[library[0]]


def _refined(awaits: str, library: list[Call]) -> tuple[str, str | None]:
    """What a wait is for, by the outermost library call that gives it a meaning."""
    via = None
    # `pool.submit(event.wait)` also has the pool's frames beneath the wait.
    for call in takewhile(lambda call: call not in _WORKER_LOOPS, library):
        caller = libraries.CALLERS.get(call)
        if caller and awaits in caller.over:
            awaits, via = caller.awaits, caller.via
    return awaits, via


def _package(stack: tuple[DumpFrame, ...]) -> str | None:
    """The installed package that called the standard library's wait, if one did."""
    caller = next((frame for frame in stack if not where(frame)[0]), None)
    module = qualified(caller)[0] if caller else ""
    return module.partition(".")[0] if module not in ("", "__main__") else None


def _is_loop(calls: list[Call]) -> bool:
    return any(module.startswith("asyncio.") for module, _ in calls)


def _is_trio_idle(library: list[Call]) -> bool:
    return any(m.startswith("trio._core._io_") and f == "get_events" for m, f in library[:1])


def _is_housekeeper(thread: Thread) -> bool:
    return (thread.name or "").startswith(libraries.HOUSEKEEPER_NAMES) or any(
        call in libraries.HOUSEKEEPERS or call in own_frames.RESCUERS
        for call in map(qualified, thread.frames)
    )


def _is_idle(thread: Thread, library: list[Call]) -> bool:
    """Whether this is a worker that waits for a task, or a pool's helper with nothing to do."""
    if thread.writes or ("multiprocessing.connection", "_send") in library:
        return False
    if library[0] in own_frames.IDLERS or tuple(library[:2]) in own_frames.IDLE_PAIRS:
        return True
    if library[0] in _WORKER_LOOPS:
        # multiprocessing's loops call a task that is a builtin from this very frame.
        return library[0][1] == "_worker" or thread.activity in (None, "asleep", "lock")
    for index, call in enumerate(library):
        if call in libraries.IDLERS or call in own_frames.IDLERS:
            return True
        if call in _WORKER_LOOPS:
            return library[index - 1] in (("queue", "get"), ("multiprocessing.queues", "get"))
        if call[0] not in _PLUMBING:
            break
    return False


def _accepts(library: list[Call]) -> bool:
    above = takewhile(lambda call: call not in libraries.ACCEPTORS, library)
    modules = [module for module, _ in above]
    return len(modules) < len(library) and all(m in libraries.IO_MODULES for m in modules)


def _holds(stack: tuple[DumpFrame, ...], calls: list[Call]) -> tuple[FrameLock, ...]:
    held = [FrameLock(use, frame) for frame in stack for use in reversed(frame.holds)]
    waits = list(takewhile(lambda call: call[1] in ("wait", "wait_for", "_acquire_restore"), calls))
    depth = sum(module == "threading" for module, _ in waits)
    if ("threading", "wait") not in waits or depth == len(stack):
        return tuple(held)
    if calls[depth - 2 : depth] == [("threading", "wait")] * 2:
        # An Event has a Condition of its own, and releases no lock of its caller's.
        return tuple(lock for lock in held if lock.frame not in stack[:depth])
    # A Condition releases its lock while it waits: the one of that name, or else the innermost.
    subject = stack[depth].code.subject if stack[depth].code else None  # type: ignore[union-attr]
    named = [lock for lock in held if lock.use.name.rpartition(".")[2] == subject]
    for released in (named or held)[:1]:
        key = released.use.key
        held = [lock for lock in held if lock is not released and (not key or lock.use.key != key)]
    return tuple(held)


def _membership(
    thread: Thread, stack: tuple[DumpFrame, ...], calls: list[Call]
) -> Membership | None:
    for frame, call in zip(reversed(stack), reversed(calls), strict=True):
        if (loop := _WORKER_LOOPS.get(call)) is None or (thread.main and loop.family == "anyio"):
            continue
        if ("multiprocessing.process", "_bootstrap") in calls:
            return Membership("process-pool", None, "a process pool")
        variable = frame.local(loop.variable or "")
        member = Membership(loop.family, thread.pool or (variable and variable.addr), loop.label)
        if loop.family in ("port", "anyio", "server"):  # a program seldom has two of these
            return replace(member, key=member.key or "the one")
        if loop.family != "thread-pool" and (named := re.fullmatch(r"(.+)_\d+", thread.name or "")):
            return replace(member, key=member.key or named[1], label=named[1])
        return member
    outermost = next((module for module, _ in reversed(calls) if module != "threading"), "")
    if outermost.startswith("taskgroup._") and not thread.main:
        return Membership("taskgroup", None, "a taskgroup pool")
    for frame in reversed(stack):
        if frame.code and frame.code.serves and not thread.main:
            name = frame.code.serves
            return Membership("queue", (frame.file, name), f"the queue `{name}`")
    return None
