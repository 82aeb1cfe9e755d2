"""What was seen of a process, whichever tool saw it. Evidence stores these fields by name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Local:
    name: str
    addr: int | None = None  # the object's id
    type: str | None = None
    value: str | None = None  # may be a secret: never shown, and saved only on request


@dataclass(frozen=True)
class LockUse:
    """A lock, semaphore or other context manager, where a frame holds it or asks for it."""

    name: str  # as the source spells it, such as "self.lock"
    key: str  # equal for uses of one object, within a process
    line: int | None = None  # where it is taken


@dataclass(frozen=True)
class DumpFrame:
    function: str
    file: str
    line: int | None = None
    locals: tuple[Local, ...] = ()
    source: str | None = None  # the text of its line, if the dump printed that

    def local(self, name: str) -> Local | None:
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
