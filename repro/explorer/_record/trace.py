"""One run as plain data, for reports and pages to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from repro.explorer._runtime import Outcome, is_installed

HangKind = Literal["lock cycle", "pool starvation", "a wait that nobody can end"]


class SourceFrame(NamedTuple):
    file: str
    line: int
    function: str  # qualified, such as "Latch.sync"
    source: str  # the line's text, stripped
    standard: bool  # in the standard library
    library: bool  # there, or in other code that is not the user's own


def own_frame(frames: Sequence[SourceFrame]) -> SourceFrame | None:
    """The innermost of these that is in no library and in no installed package."""
    return next((f for f in reversed(frames) if not (f.library or is_installed(f.file))), None)


@dataclass(frozen=True)
class ThreadState:
    """A thread between steps, and the operation that it will perform when it is next chosen."""

    index: int  # in order of starting; the program's own thread is 0
    name: str
    daemon: bool
    state: Literal["runnable", "timed", "blocked", "finished"]
    op: str  # a member of `Op`, in lower case
    target: str  # the name of the lock, queue or thread that `op` acts on, or ""
    frames: tuple[SourceFrame, ...]  # outermost first; the explorer's own are left out
    holds: tuple[str, ...] = ()  # the names of the locks and semaphores that it has taken
    waits_for: tuple[int, ...] = ()  # while it cannot run: who holds or runs what it needs

    @property
    def where(self) -> SourceFrame | None:
        """The innermost frame outside the standard library, else the innermost."""
        own = [frame for frame in self.frames if not frame.standard] or self.frames
        return own[-1] if own else None

    @property
    def call(self) -> str:
        """The standard library's function that the program called here, or ""."""
        called = ""
        for frame in reversed(self.frames):
            if not frame.standard:
                return called
            called = frame.function
        return ""


@dataclass(frozen=True)
class Step:
    """A thread performs the operation that it announced, and runs on to its next one."""

    thread: int
    before: ThreadState  # that thread: its operation and where it stood
    preempts: bool  # the previous thread could have gone on, or a timer fired early
    expired: bool  # a sleep or a timed wait ran out
    time: float  # on the virtual clock, in seconds from the start
    threads: tuple[ThreadState, ...]  # every thread, after the step
    snapshot: object  # what `observe()` returned after the step


class Call(NamedTuple):
    frame: SourceFrame
    remark: str  # what matters about it, if anything


@dataclass(frozen=True)
class ThreadWait:
    """What one thread of a deadlock waits for."""

    thread: int
    what: str  # such as "for Lock a, held by Thread-2"
    on: tuple[int, ...]  # the threads that could end the wait, where that is known
    idle: bool = False  # a daemon or pool worker that only waits for work
    queued: bool = False  # it waits for a task that is still queued, and `on` has the workers
    holds: tuple[tuple[str, SourceFrame], ...] = ()  # wanted locks, and where it took each
    calls: tuple[Call, ...] = ()  # if it wants a lock that it took lower on its stack: from there


@dataclass(frozen=True)
class Hang:
    kind: HangKind | None
    summary: str
    waits: tuple[ThreadWait, ...]


@dataclass(frozen=True)
class Trace:
    outcome: Outcome
    schedule: str
    steps: tuple[Step, ...]
    threads: tuple[ThreadState, ...]  # at the end
    last: int  # the thread that was running at the end: the one that raised, in a failure
    hang: Hang | None
    error: BaseException | None
    raised_at: tuple[SourceFrame, ...]  # the error's traceback, outermost first
