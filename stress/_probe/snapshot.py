"""A picture of every thread, taken from inside the process.

It takes no lock and stops nobody. Instead it looks twice, and reports a wait only if the thread
stood still and both looks found the same unfinished work in the same place. Work only moves
forward (queued, running, done), so all the reported waits held at once between the two looks.
"""

from __future__ import annotations

import _thread
import sys
from _thread import get_ident
from os import getpid
from time import sleep

from . import kernel, variables
from .pools import ThreadPools
from .waits import wait_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

THREAD_NAME = "taskgroup-probe"  # as the kernel shows it
_SETTLE_SECONDS = 0.02
_MAX_FRAMES = 2000
_native_id = getattr(_thread, "get_native_id", lambda: 0)
_has_gil = getattr(sys, "_is_gil_enabled", lambda: True)
_signal: Any = sys.modules.get("_signal")
_getitimer = getattr(_signal, "getitimer", lambda _: (0, 0))


def take(own_frame: FrameType | None = None, *, interrupted: bool = True) -> dict[str, Any]:
    """Describe the other threads, and this one too as it stands in `own_frame`, if that is given.

    That frame was either `interrupted` by a signal, perhaps in a wait, or it asked for the picture.
    Blocks for about 20 ms. The result holds only literals, and no value of the program's variables.
    """
    me = get_ident()
    threads = _threads()
    tasks = {ident: getattr(thread, "native_id", None) for ident, thread in threads.items()}
    main = getattr(getattr(sys.modules.get("threading"), "_main_thread", None), "ident", None)
    if main is None:  # the program has not imported threading
        main = list(sys._current_frames())[-1]
    if tasks.get(main) not in kernel.tasks("self"):  # unknown, or left over from before a fork
        tasks[main] = getpid()

    def readable(ident: int) -> bool:
        """Without the GIL, reading a frame as its thread leaves it can crash the interpreter."""
        return _has_gil() or ident == me or kernel.activity("self", tasks.get(ident)) != "cpu"

    def tops() -> dict[int, FrameType | None]:
        found = {
            ident: top if readable(ident) else None
            for ident, top in sys._current_frames().items()
            if ident != me
        }
        found = {ident: top for ident, top in found.items() if not (top and _is_probe(top))}
        return {**found, me: own_frame} if own_frame else found

    def positions(frames: dict[int, FrameType | None]) -> dict[int, object]:
        """Values that change when a thread runs."""
        found: dict[int, object] = {me: None}
        for ident, top in frames.items():
            if top and ident != me and readable(ident):
                # Holding a frame keeps its variables alive, so do so only if the kernel is silent.
                turns = kernel.turns("self", tasks.get(ident))
                found[ident] = top.f_lasti, top if turns is None else (id(top), turns)
        return found

    before = positions(tops())
    sleep(_SETTLE_SECONDS)
    current = tops()
    settled = positions(current)
    frames, activity = {}, {}
    still = {}  # Only these threads have their variables read, and their frames kept.
    for ident in list(current):
        stack = _stack(current.pop(ident)) if readable(ident) else []
        frames[ident] = list(map(_describe, stack))
        activity[ident] = None if ident == me else kernel.activity("self", tasks.get(ident))
        stood = ident in settled and before.get(ident, ()) == settled[ident]
        if stack and stood and activity[ident] != "cpu":
            still[ident] = stack
        del stack
    del current
    _, first = _look(still)
    pools, second = _look(still)
    _add_variables(still, frames, activity)
    expected = _expected(still)
    after = positions(tops())
    threads.update(_threads())

    described = []
    for ident in frames:
        thread = threads.get(ident)
        moved = ident not in still or after.get(ident, ()) != settled[ident]
        steady = not moved and first[ident] == second[ident]
        described.append(
            {
                "id": ident,
                "native_id": tasks.get(ident),
                "name": getattr(thread, "_name", None),
                "main": ident == main,
                "daemon": getattr(thread, "_daemonic", None),
                "activity": activity.get(ident),
                "moved": moved,
                "pool": pools.by_worker.get(ident),
                "wait": second[ident] if steady else None,
                "frames": frames[ident],
                "expected": ident in expected,
                "observer": ident == me and not interrupted,
            }
        )
    others = set(kernel.tasks("self")) - {tasks.get(ident) for ident in frames} - {_native_id()}
    native = [
        kernel.activity("self", t) for t in others if kernel.task_name("self", t) != THREAD_NAME
    ]
    return {
        "pid": getpid(),
        "threads": described,
        "pools": pools.described,
        "alarm": _getitimer(0)[0] > 0,  # ITIMER_REAL, which `signal.alarm` sets too
        "native_busy": "cpu" in native,
        "native_alive": "sleep" in native or "io" in native,
        "handles_signals": _handles_signals(),
    }


def _handles_signals() -> bool:
    numbers = [getattr(_signal, name, 0) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    handlers = [_signal.getsignal(number) for number in numbers if number]
    return any(callable(each) and each is not _signal.default_int_handler for each in handlers)


def _expected(stacks: dict[int, list[FrameType]]) -> set[int]:
    """The threads that are inside `stress.expected_wait()`."""
    entered = getattr(sys.modules.get("stress._expected"), "ENTERED", {}).copy()
    return {
        ident
        for ident, coroutine in entered.values()
        if coroutine is None or coroutine in map(id, stacks.get(ident, ()))
    }


def _add_variables(
    still: dict[int, list[FrameType]], frames: dict[int, list[Any]], activity: dict[int, Any]
) -> None:
    def wants_a_lock(ident: int, stack: list[FrameType]) -> bool:
        if variables.where(stack[0]) == ("threading", "wait"):
            return ("threading", "acquire") in map(variables.where, stack[1:2])
        blocked = activity.get(ident) not in ("io", "child")
        return blocked and any(map(variables.is_taken, _guarded(variables.locks, stack[0])))

    # Most frames matter only if some thread waits for a lock, so spare the program the search.
    contended = any(wants_a_lock(ident, stack) for ident, stack in still.items())
    for ident, stack in still.items():
        for index, frame in enumerate(stack):
            found = _guarded(variables.subjects, frame)
            if contended and (index == 0 or variables.where(frame)[0] != "threading"):
                found += _guarded(variables.locks, frame)
            if found:
                frames[ident][index]["locals"] = found


def _guarded(read: Any, frame: FrameType) -> list[Any]:
    try:
        return list(read(frame))
    except Exception:  # another thread changed an object as we read it
        return []


def _threads() -> dict[int, Any]:
    """The `Thread` objects by id, without threading's own lock, which a stuck thread may hold."""
    threading = sys.modules.get("threading")
    # The starting ones first: a thread moves from there to _active, and must not be missed.
    starting = getattr(threading, "_limbo", {}).copy()
    return {**{-id(thread): thread for thread in starting}, **getattr(threading, "_active", {})}


def _look(still: dict[int, list[FrameType]]) -> tuple[ThreadPools, dict[int, Any]]:
    pools = ThreadPools(_threads(), still)
    waits: dict[int, Any] = {}
    for ident, stack in still.items():
        try:
            waits[ident] = wait_of(stack, pools)
        except Exception:  # it woke as we read, or this Python's internals differ
            waits[ident] = None
    return pools, waits


def _is_probe(top: FrameType) -> bool:
    return top.f_code.co_name == "_serve" and top.f_globals.get("__package__") == "_taskgroup_probe"


def _stack(top: FrameType | None) -> list[FrameType]:
    stack = []
    while top is not None:
        stack.append(top)
        top = top.f_back
    if len(stack) > _MAX_FRAMES:
        del stack[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2]
    return stack


def _describe(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    return {
        "function": getattr(code, "co_qualname", code.co_name),
        "file": code.co_filename,
        "line": frame.f_lineno,
    }
