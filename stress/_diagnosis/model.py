"""What was seen of a process, whichever tool saw it. Evidence stores these fields by name."""

from dataclasses import dataclass

ANY_CALL = "*"  # in `FrameCode.calls`: a call whose effect is unknown


@dataclass(frozen=True)
class LocalVariable:
    name: str
    addr: int | None = None  # the object's id
    type: str | None = None
    value: str | None = None  # may be a secret: never shown, and saved only on request
    owner: int | None = None  # of a lock, by the probe: an RLock's thread, or 0 if it is free


@dataclass(frozen=True)
class LockUse:
    """A lock, semaphore or other context manager, where a frame holds it or asks for it."""

    name: str  # as the source spells it, such as "self.lock"
    key: str  # equal for uses of one object, within a process; "" if the object is unknown
    line: int | None = None  # where it is taken
    type: str | None = None
    owner: int | None = None  # as in `LocalVariable`
    certain: bool = True  # false if the frame may stand before or after it on the same line
    timed: bool = False
    paired: bool = True  # the function that takes it also releases it
    entered: bool = True  # it is asked for by a `with`, and not by a call of `acquire`


@dataclass(frozen=True)
class FrameCode:
    """What the source of a frame's function says. Objects go by the last part of their names."""

    calls: tuple[str, ...] = ()  # those ahead that can end a wait, as "jobs.put"; or ANY_CALL
    endless: bool = False  # it stands in a loop that it never leaves
    subject: str | None = None  # the object on which its line waits
    submits: tuple[str, ...] = ()  # the work that its line waits for, as "pool:function"
    runs_in: tuple[str, ...] = ()  # the pools to which its file submits the function
    serves: str | None = None  # the queue from which it takes one item after another
    ended_by_task: bool = False  # a task that is submitted after it, to its pool, ends its wait
    scoped: bool = False  # its file holds `subject` only within plain calls, never across an await
    polls: bool = False  # its loop does nothing but ask again, for an item or for a child's end


@dataclass(frozen=True)
class DumpFrame:
    function: str
    file: str
    line: int | None = None
    locals: tuple[LocalVariable, ...] = ()
    source: str | None = None  # the text of its line, if the dump printed that
    holds: tuple[LockUse, ...] = ()
    wants: tuple[LockUse, ...] = ()  # it is in the act of taking one of these
    code: FrameCode | None = None  # None for a library's frame, and where the source is missing

    def local(self, name: str) -> LocalVariable | None:
        return next((local for local in self.locals if local.name == name), None)


@dataclass(frozen=True)
class Place:
    """Where awaited work sits: queued in a pool, or with a thread. Neither means unknown."""

    pool: int | None = None
    thread: int | None = None


@dataclass(frozen=True)
class ObservedWait:
    """What the probe saw a thread wait for."""

    needs: str  # "all" of the places, or "any"
    places: tuple[Place, ...]
    timed: bool
    certain: bool  # false if something that the probe cannot see may end the wait


@dataclass(frozen=True)
class ObservedPool:
    """A pool as the probe saw it."""

    id: int
    workers: tuple[int, ...]
    size: int | None  # the most workers that it may have; None if it can start no more
    queued: int

    @property
    def full(self) -> bool:
        return self.size is None or len(self.workers) >= self.size


@dataclass(frozen=True)
class Thread:
    id: int  # unique in its dump
    frames: tuple[DumpFrame, ...]  # innermost first
    name: str | None = None
    native_id: int | None = None
    main: bool = False
    daemon: bool | None = None
    activity: str | None = None  # as in `_probe.kernel.activity`
    statement: str | None = None  # what the source of the top frame suggests, in the same words
    timed: bool | None = None  # whether its wait has a timeout, if its variables showed that
    moved: bool = False  # it ran while we watched
    pool: int | None = None
    wait: ObservedWait | None = None
    shared: bool = False  # it waits on a lock that other processes can release
    child: int | None = None  # the process whose end it waits for
    reads: int | None = None  # the inode of the pipe from which it is blocked in reading
    writes: int | None = None  # or to which it is blocked in writing
    calls_itself: bool = False  # it waits for a reply from a port on which its process listens
    expected: bool = False  # it is inside `stress.expected_wait()`
    observer: bool = False  # it is the thread that asked for this diagnosis


@dataclass(frozen=True)
class Dump:
    source: str  # "probe", "py-spy", "faulthandler", "pytest-timeout", "gdb" or "system"
    threads: tuple[Thread, ...]
    pid: int | None = None
    pools: tuple[ObservedPool, ...] = ()
    native_busy: bool = False  # a thread that runs no Python is on a processor
    notes: tuple[str, ...] = ()
    alarm: bool = False  # SIGALRM is on its way
    standstill: bool = False  # a campaign saw all its processes wait, on nothing outside them
    # Threads or frames may be missing, as from a dump that was cut off. `notes` says why.
    incomplete: bool = False
    parent: int | None = None
    children: tuple[int, ...] | None = None  # None if unknown
    forked: bool = False  # it was forked, and has not started another program since
    # The pipes of which it has an end open, by inode, but for those that lead out of the tree.
    readable: tuple[int, ...] = ()
    writable: tuple[int, ...] = ()
    native_alive: bool = False  # a thread that runs no Python sleeps or waits for input
    listens: bool = False  # it has a listening socket
    handles_signals: bool = False  # it expects SIGTERM, SIGHUP or Ctrl-C
    handler_calls: tuple[str, ...] = ()  # what its signal handlers call, as in `FrameCode.calls`
    signal_only_wakes: bool = False  # and its source has a handler that does not exit
