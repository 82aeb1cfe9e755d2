"""Watching a run to make its trace."""

import linecache
import os
import sys
import traceback
from _thread import get_ident
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Literal, NamedTuple

from repro.explorer._record.holdings import Holdings
from repro.explorer._record.names import Names, thread_names
from repro.explorer._record.paths import paths_to_resources
from repro.explorer._record.trace import Hang, SourceFrame, Step, ThreadState, Trace
from repro.explorer._record.waits import Deadlock
from repro.explorer._runtime import (
    CONTROLLED,
    ControlledThread,
    Op,
    Resource,
    Run,
    is_explorers,
    is_standard,
    line_outside_standard,
    program_frames,
    stack_of,
)

# The lock inside any other kind, such as a Queue, is held only within that class's own methods.
_HELD_KINDS = ("Lock", "RLock", "Condition")


def place_of(thread: ControlledThread) -> str:
    """Where a thread stands in the program's own code, as " at file:line (source)"."""
    if (found := line_outside_standard(thread.ident)) is None:
        return ""
    file, line = found
    source = linecache.getline(file, line).strip()
    return f" at {os.path.basename(file)}:{line}" + (f" ({source})" if source else "")


class _Seen(NamedTuple):
    """A `ThreadState` before anything has a name."""

    thread: int
    state: Literal["runnable", "timed", "blocked", "finished"]
    op: Op
    target: Resource
    frames: tuple[SourceFrame, ...]
    holds: tuple[Resource, ...]
    waits_for: tuple[int, ...]


class _Choice(NamedTuple):
    thread: int
    preempts: bool
    expired: bool
    time: float


class Recorder:
    """Keeps every thread's state between the steps of one run.

    Names are given at the end, when it is known which objects and threads need telling apart.
    """

    def __init__(
        self, run: Run, observe: Callable[[], object] | None, library: tuple[str, ...]
    ) -> None:
        self._library = library
        self._run = run
        self._observe = observe
        self._choices: list[_Choice] = []
        self._seen: list[list[_Seen]] = []  # before each step, and then at the end
        self._snapshots: list[object] = []  # after each step
        self._frames: dict[tuple[CodeType, int], SourceFrame] = {}
        self._sources: dict[str, list[str]] = {}  # by file
        self._stacks: dict[int, tuple[SourceFrame, ...]] = {}  # by thread, as it last stood
        self._origins = Names(run, library)
        self._holdings = Holdings()
        self._states: list[tuple[ThreadState, ...]] = []  # `_seen` with names, once closed
        self._hang: Hang | None = None
        run.before_step = self._before_step
        run.naming = self._origins.note

    def close(self) -> None:
        """The run has ended, and its threads have not been unwound yet."""
        run = self._run
        self._look(run.current, sys._current_frames().get(run.current.ident))
        # After any other outcome the threads have gone, or one of them may still be running.
        ended = run.live if run.outcome in ("deadlock", "failure") else []
        stacks = {thread.index: stack_of(thread.ident) for thread in ended}
        if run.error is not None:
            stacks[run.current.index] = [frame for frame, _ in self._raised_at()]
        others = [frame for index, stack in stacks.items() if index for frame in stack]
        paths = paths_to_resources(self._own(stacks.get(0, ())), self._own(others))
        names = self._origins.resolve(paths)
        self._states = self._named(names)
        if run.outcome == "deadlock":
            self._hang = Deadlock(run, self._states[-1], stacks, self._holdings, names).explain()

    def trace(self, schedule: str) -> Trace:
        run, states = self._run, self._states
        assert run.outcome is not None
        steps = (
            Step(thread, states[at][thread], preempts, expired, time, states[at + 1], snapshot)
            for at, ((thread, preempts, expired, time), snapshot) in enumerate(
                zip(self._choices, self._snapshots, strict=False)
            )
        )
        return Trace(
            run.outcome,
            schedule,
            tuple(steps),
            states[-1],
            run.current.index,
            self._hang,
            run.error,
            tuple(self._frame(frame, line) for frame, line in self._raised_at()),
        )

    def _raised_at(self) -> list[tuple[FrameType, int]]:
        error = self._run.error
        frames = traceback.walk_tb(error.__traceback__ if error is not None else None)
        return [pair for pair in frames if not is_explorers(pair[0].f_code.co_filename)]

    def _own(self, frames: Iterable[FrameType]) -> list[FrameType]:
        return [frame for frame in frames if not self._frame(frame).library]

    def _before_step(self, chosen: ControlledThread, default: ControlledThread) -> None:
        run = self._run
        self._look(run.current, sys._getframe())
        preempts = any(option.cost for option in run.options(default) if option.thread is chosen)
        expired = chosen.ready is not None and not chosen.ready()
        time = max(run.now, chosen.deadline or 0.0) if expired else run.now
        self._choices.append(_Choice(chosen.index, preempts, expired, time))

    def _look(self, me: ControlledThread, top: FrameType | None) -> None:
        """Keep the state that the latest step, which `me` took, has led to."""
        frames = list(program_frames(top))
        previous = self._seen[-1] if self._seen else []
        target = previous[me.index].target if me.index < len(previous) else None
        self._holdings.update(me, target, self._stacks.get(me.index, ()), frames[:3])
        self._stacks[me.index] = tuple(map(self._frame, reversed(frames)))
        self._seen.append(list(map(self._see, self._run.threads)))
        if self._choices:
            self._snapshots.append(self._snapshot())

    def _see(self, thread: ControlledThread) -> _Seen:
        holdings = self._holdings
        locks = (hold for hold in holdings.locks.values() if hold.thread is thread)
        holds = (
            *(hold.resource for hold in locks if self._origins.kind(hold.resource) in _HELD_KINDS),
            *(hold.resource for hold in holdings.permits if hold.thread is thread),
        )
        seen = _Seen(thread.index, "finished", thread.op, thread.target, (), holds, ())
        if thread.done:
            return seen
        frames = self._stacks.get(thread.index, ())
        if thread.runnable():
            return seen._replace(state="runnable", frames=frames)
        return seen._replace(
            state="blocked" if thread.deadline is None else "timed",
            frames=frames,
            waits_for=tuple(other.index for other in holdings.providers(thread)),
        )

    def _named(self, names: dict[Resource, str]) -> list[tuple[ThreadState, ...]]:
        threads, is_signal = self._run.threads, self._holdings.is_signal
        own_names = thread_names([thread.thread_object.name for thread in threads])
        labels: dict[Resource, str] = {**names, **dict(zip(threads, own_names, strict=True))}
        latest: dict[int, tuple[_Seen, ThreadState]] = {}  # most threads stand still in a step

        def named(seen: _Seen) -> ThreadState:
            thread = threads[seen.thread]
            if seen.thread not in latest or latest[seen.thread][0] != seen:
                done = seen.state == "finished"
                state = ThreadState(
                    seen.thread,
                    own_names[seen.thread],
                    thread.daemon,
                    seen.state,
                    "" if done else seen.op.name.lower(),
                    "" if done or seen.target is thread else labels.get(seen.target, ""),
                    seen.frames,
                    tuple(labels[held] for held in seen.holds if not is_signal(held)),
                    () if is_signal(seen.target) else seen.waits_for,
                )
                latest[seen.thread] = seen, state
            return latest[seen.thread][1]

        return [tuple(map(named, each)) for each in self._seen]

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

    def _lines(self, file: str) -> list[str]:
        if file not in self._sources:
            # The program may use linecache too, and must find it as it left it.
            was_cached = file in linecache.cache
            self._sources[file] = linecache.getlines(file)
            if not was_cached:
                linecache.cache.pop(file, None)
        return self._sources[file]

    def _frame(self, frame: FrameType, line: int = 0) -> SourceFrame:
        code, line = key = frame.f_code, line or frame.f_lineno or 0
        if key not in self._frames:
            file = code.co_filename
            source = "".join(self._lines(file)[line - 1 : line]).strip()
            standard = is_standard(file)
            library = standard or file.startswith(self._library)
            self._frames[key] = SourceFrame(file, line, code.co_qualname, source, standard, library)
        return self._frames[key]
