"""Noticing what a search does not control, so that it gives no verdict that depends on it."""

import gc
import os
import sys
import threading
from _thread import get_ident
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from types import BuiltinMethodType, FrameType, FunctionType, ModuleType
from typing import Any

from repro.explorer._runtime import (
    CONTROLLED,
    ControlledThread,
    Run,
    is_explorers,
    is_standard,
    is_users,
    names_in,
    program_frames,
)
from repro.explorer._sync.drops import note_finalizer_step
from repro.explorer._sync.locks import Lock, Mutex, RLock
from repro.explorer._sync.primitive import Primitive
from repro.explorer._sync.queues import SimpleQueue

STAND_INS: dict[type, type[Primitive]] = {
    each.real_type: each for each in (Lock, RLock, SimpleQueue)
}
_MAX_OBJECTS = 50_000
_TAKE = Mutex._take.__code__
# Standard modules that use a lock on their caller's behalf.
_WRAPPERS = ("threading", "queue", "contextlib", "concurrent.futures.")


def allow_profiling(undo: ExitStack) -> None:
    """Keep a profiler that comes and goes from silencing the watch on instructions.

    When code first runs under two tools of `sys.monitoring`, of which a profiler is one, CPython
    forgets which tool wanted its instructions. So a second tool is there from the start.
    """
    monitoring: Any = getattr(sys, "monitoring", None)
    free = [tool for tool in (3, 5, 2, 1, 0, 4) if monitoring and not monitoring.get_tool(tool)]
    if len(free) > 1:  # One is needed for watching.
        tool, event = free[0], monitoring.events.PY_RESUME
        monitoring.use_tool_id(tool, "repro.explore, idle")
        undo.callback(monitoring.free_tool_id, tool)
        monitoring.register_callback(tool, event, lambda code, offset: monitoring.DISABLE)
        undo.callback(monitoring.register_callback, tool, event, None)
        monitoring.set_events(tool, event)
        undo.callback(monitoring.set_events, tool, 0)


class UncontrolledPool:
    """In the place of a pool from before the session. A run that uses it ends there."""

    def __init__(self, pool: object) -> None:
        object.__setattr__(self, "pool", pool)

    def __getattribute__(self, name: str) -> Any:
        me = CONTROLLED.get(get_ident())
        if me is not None and me.run.outcome is None:
            me.run.end(me, "foreign")
        return getattr(object.__getattribute__(self, "pool"), name)

    def __enter__(self) -> Any:
        return self.__enter__()  # the pool's

    def __exit__(self, *exc_info: object) -> Any:
        return self.__exit__(*exc_info)


class RealLocks:
    """The real locks and queues that the program was seen to call, in the runs that were watched.

    No switch happens at one, so a search would miss the hangs that it takes part in. One that two
    threads use in a library's code rules out a pass only if `everywhere`.
    """

    def __init__(self, library: tuple[str, ...], everywhere: bool) -> None:
        self._library = library
        self._everywhere = everywhere
        self.are_likely = False  # so every run is worth watching
        self.threads: dict[object, set[int]] = {}  # that used each
        # Where a second thread used one, as file:line.
        self.shared_at: str | None = None
        self.in_library: str | None = None

    def profile(self, frame: FrameType, event: str, called: object) -> None:
        if frame.f_code is _TAKE and event == "call":
            note_finalizer_step(CONTROLLED[get_ident()], frame)
        if event != "c_call" or type(called) is not BuiltinMethodType:
            return
        real, me = called.__self__, CONTROLLED.get(get_ident())
        if type(real) not in STAND_INS or me is None or me.atomic or me.run.outcome is not None:
            return
        if is_explorers(frame.f_code.co_filename):
            if frame.f_code is SimpleQueue.put.__code__:
                self.threads.setdefault(real, set())
            return
        for caller in program_frames(frame):
            file = caller.f_code.co_filename
            if not is_standard(file):
                self._note(real, me, file, caller.f_lineno)
            elif str(caller.f_globals.get("__name__")).startswith(_WRAPPERS):
                continue
            return

    def _note(self, real: object, me: ControlledThread, file: str, line: int) -> None:
        threads = self.threads.setdefault(real, set())
        threads.add(me.index)
        if len(threads) > 1:
            place = f"{os.path.basename(file)}:{line}"
            if self._everywhere or is_users(file, self._library):
                self.shared_at = self.shared_at or place
            else:
                self.in_library = self.in_library or place


def other_threads() -> list[threading.Thread]:
    ours = {get_ident(), *CONTROLLED}
    return [thread for thread in threading.enumerate() if thread.ident not in ours]


def uncontrolled_thread_shares(is_ours: Callable[[Run], bool], real: RealLocks) -> bool:
    """Whether a thread that is not controlled can reach a lock or queue that the runs have used."""
    pending: deque[Any] = deque(other_threads())
    seen = {id(each): each for each in pending}
    while pending and len(seen) < _MAX_OBJECTS:
        holder = pending.popleft()
        for value in _referents(holder):
            kind = type(value)
            if issubclass(kind, Primitive):
                if value.run is not None and is_ours(value.run):
                    return True
            elif kind in STAND_INS and value in real.threads:
                return True
            elif id(value) not in seen and not issubclass(kind, _DEAD_ENDS):
                seen[id(value)] = value
                pending.append(value)
    return False


_DEAD_ENDS = (str, int, type, ModuleType, FrameType, threading.Thread, ControlledThread, Run)


def _referents(holder: Any) -> list[Any]:
    kind = type(holder)
    if kind is FunctionType:
        code = holder.__code__
        named = () if is_standard(code.co_filename) else names_in(code)
        return [holder.__closure__, holder.__defaults__, *map(holder.__globals__.get, named)]
    if str(kind.__module__).partition(".")[0] in ("logging", "_pytest", "unittest"):
        return []  # Each leads to the whole process.
    return gc.get_referents(holder)
