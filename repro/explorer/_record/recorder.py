"""Watching a run to make its trace."""

import linecache
import os
import re
import sys
import traceback
from _thread import get_ident
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from types import CodeType, FrameType

from repro.explorer._record.trace import Hang, SourceFrame, Step, ThreadState, Trace
from repro.explorer._record.waits import diagnose
from repro.explorer._runtime import (
    CONTROLLED,
    ControlledThread,
    Resource,
    Run,
    is_explorers,
    is_standard,
    program_frames,
    stack_of,
)

_ASSIGNED = re.compile(r"([\w.]+)\s*(?::[^=]+)?=[^=]|with .* as (\w+):")


def place_of(thread: ControlledThread) -> str:
    """Where a thread stands in the program's own code, as " at file:line (source)"."""
    for frame in reversed(stack_of(thread.ident)):
        file, line = frame.f_code.co_filename, frame.f_lineno or frame.f_code.co_firstlineno
        if not is_standard(file):
            source = linecache.getline(file, line).strip()
            return f" at {os.path.basename(file)}:{line}" + (f" ({source})" if source else "")
    return ""


class Recorder:
    def __init__(
        self, run: Run, observe: Callable[[], object] | None, library: tuple[str, ...]
    ) -> None:
        self._library = library
        self._run = run
        self._observe = observe
        self._steps: list[Step] = []
        self._frames: dict[tuple[CodeType, int], SourceFrame] = {}
        self._stacks: dict[int, tuple[SourceFrame, ...]] = {}  # by thread, as it last stood
        self._names: dict[Resource, str] = {}
        self._taken: Counter[str] = Counter()
        self._threads: tuple[ThreadState, ...] = ()
        self._hang: Hang | None = None
        run.before_step = self._before_step
        run.naming = self._name

    def close(self) -> None:
        """The run has ended, and its threads have not been unwound yet."""
        run = self._run
        self._look(run.current, sys._current_frames().get(run.current.ident))
        if run.outcome == "deadlock":
            stacks = {a.index: stack_of(a.ident) for a in run.live}
            self._hang = diagnose(run, self._threads, stacks)

    def trace(self, schedule: str) -> Trace:
        run = self._run
        assert run.outcome is not None
        return Trace(
            run.outcome,
            schedule,
            tuple(self._steps),
            self._threads,
            run.current.index,
            self._hang,
            run.error,
            tuple(
                self._frame(frame, line)
                for frame, line in traceback.walk_tb(
                    run.error.__traceback__ if run.error is not None else None
                )
                if not is_explorers(frame.f_code.co_filename)
            ),
        )

    def _before_step(self, chosen: ControlledThread, default: ControlledThread) -> None:
        run = self._run
        me = run.current
        self._look(me, sys._getframe())
        expired = chosen.ready is not None and not chosen.ready()
        step = Step(
            chosen.index,
            self._threads[chosen.index],
            any(option.cost for option in run.options(default) if option.thread is chosen),
            expired,
            max(run.now, chosen.deadline or 0.0) if expired else run.now,
            (),
            None,
        )
        self._steps.append(step)

    def _look(self, me: ControlledThread, top: FrameType | None) -> None:
        """Complete the latest step with the state that it led to."""
        self._stacks[me.index] = tuple(map(self._frame, program_frames(top)))[::-1]
        self._threads = tuple(map(self._state, self._run.threads))
        if self._steps:
            latest = self._steps[-1]
            self._steps[-1] = replace(latest, threads=self._threads, snapshot=self._snapshot())

    def _snapshot(self) -> object:
        if self._observe is None:
            return None
        # For this call the thread is not controlled, so the observer finds every lock free.
        ident = get_ident()
        self._run.own_idents.add(ident)
        thread = CONTROLLED.pop(ident, None)
        try:
            return self._observe()
        finally:
            if thread is not None:
                CONTROLLED[ident] = thread

    def _frame(self, frame: FrameType, line: int = 0) -> SourceFrame:
        code, line = key = frame.f_code, line or frame.f_lineno or 0
        if key not in self._frames:
            file = code.co_filename
            source = linecache.getline(file, line).strip()
            standard = is_standard(file)
            library = standard or file.startswith(self._library)
            self._frames[key] = SourceFrame(file, line, code.co_qualname, source, standard, library)
        return self._frames[key]

    def _state(self, thread: ControlledThread) -> ThreadState:
        name = thread.thread_object.name
        if thread.done:
            return ThreadState(thread.index, name, thread.daemon, "finished", "", "", ())
        target = thread.target
        if isinstance(target, ControlledThread):
            label = "" if target is thread else target.thread_object.name
        else:
            label = self._names.get(target, "")
        return ThreadState(
            thread.index,
            name,
            thread.daemon,
            "runnable" if thread.runnable() else "blocked" if thread.deadline is None else "timed",
            thread.op.name.lower(),
            label,
            self._stacks.get(thread.index, ()),
        )

    def _name(self, resource: Resource, kind: str) -> None:
        """Name a new object after the line that makes it: "Event done", "Lock Latch._lock #2"."""
        if resource in self._names:
            return
        name = resource.label
        for frame in () if name else program_frames(sys._getframe()):
            where = self._frame(frame)
            owner, _, method = where.function.rpartition(".")
            if not where.standard:
                if (match := _ASSIGNED.match(where.source)) is not None:
                    name = match[1] or match[2]
                    name = re.sub(r"^self(?=\.)", owner.rpartition(".")[2] or "self", name)
                else:
                    name = f"of {os.path.basename(where.file)}:{where.line}"
                break
            if method == "__init__" and owner not in ("Thread", "ThreadPoolExecutor"):
                kind = owner
        name = f"{kind} {name}".strip()
        self._taken[name] += 1
        self._names[resource] = name + (f" #{self._taken[name]}" if self._taken[name] > 1 else "")
