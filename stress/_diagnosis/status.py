"""What one thread is doing: what it waits for, what it holds, and which pool it works for."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from stress._diagnosis.model import DumpFrame, LockUse, Thread

LOCK_TYPES = ("_thread.lock", "_thread.RLock")
IMPORT_LOCK = "import"  # as a `LockUse.type`

# What a thread can wait for.
AWAITED = {
    "future": "a future",
    "result": "a multiprocessing pool's result",
    "latch": "the tasks of a group",
    "items": "the items or tasks of a taskgroup context",
    "task": "work in taskgroup's executor",
    "thread": "a thread to end",
    "exit": "other threads to end, before the process can exit",
    "lock": "a lock",
    "import": "an import lock",
    "semaphore": "a permit",
    "connection": "a free connection",
    "get": "an item",
    "put": "room in a full queue",
    "task-done": "the last task_done()",
    "event": "an event",
    "barrier": "the other parties",
    "condition": "a condition",
    "return": "a call to return",
    "reply": "a reply from its own server",
    "process": "a process to end",
    "read": "data from a pipe",
    "write": "room in a full pipe",
}
# Those that some thread has taken, and is expected to give back.
TAKEN = ("lock", "import", "semaphore", "connection")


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

    family: str  # a key of `advice.STARVATION_CURES`, "process-pool" or "taskgroup"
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
    awaits: str | None = None  # a key of AWAITED
    timed: bool = False  # known to have a timeout
    site: DumpFrame | None = None  # the user's line
    member: Membership | None = None
    wants: tuple[FrameLock, ...] = ()  # what it may be blocked in taking, innermost first
    holds: tuple[FrameLock, ...] = ()
    via: str | None = None  # the primitive or library in which it waits, such as "Queue.join"
    runs_loop: bool = False  # it is an event loop's thread
    accepts: bool = False  # it waits for a connection or a request, and has none in hand
    manages: str | None = None  # the kind of wait that it serves, as a process pool's helper

    @property
    def name(self) -> str:
        thread = self.thread
        return thread.name or ("MainThread" if thread.main else f"thread {thread.id:#x}")
