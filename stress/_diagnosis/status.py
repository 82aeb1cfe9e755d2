"""What one thread is doing: what it waits for, what it holds, and which pool it works for."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from stress._diagnosis.model import DumpFrame, LockUse, Thread


class State(StrEnum):
    RUNNING = "running"
    SLEEPING = "sleeping"
    IO = "io"
    CHILD = "child"  # waits for another process
    LOOP = "event-loop"  # an event loop with nothing to do
    IDLE = "idle"  # a worker with no task, or a pool's housekeeper
    WAITING = "waiting"  # for another thread
    UNKNOWN = "unknown"  # on a line of the user's that may or may not block


@dataclass(frozen=True)
class Membership:
    """The pool that a thread is a worker of."""

    family: str  # "executor", "thread-pool", "port", "llvm", "llvm-pool" or "taskgroup"
    key: object  # equal within a pool; None if the dump cannot tell this family's pools apart
    label: str


class FrameLock(NamedTuple):
    """A lock, and the frame that holds it or asks for it."""

    use: LockUse
    frame: DumpFrame


@dataclass(frozen=True, eq=False)
class ThreadStatus:
    """One thread as the wait-for graph needs it, whichever language its frames are in."""

    thread: Thread
    state: State
    awaits: str | None = None  # a key of AWAITED, when the state is WAITING
    timed: bool = False  # known to have a timeout
    site: DumpFrame | None = None  # the user's line
    member: Membership | None = None
    wants: tuple[FrameLock, ...] = ()  # what it may be blocked in taking, innermost first
    holds: tuple[FrameLock, ...] = ()

    @property
    def name(self) -> str:
        thread = self.thread
        return thread.name or ("MainThread" if thread.main else f"thread {thread.id:#x}")
