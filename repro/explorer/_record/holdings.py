"""Which thread holds each lock and each permit of a semaphore, and which runs each future."""

import threading
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from types import FrameType
from typing import NamedTuple

from repro.explorer._record.paths import resource_in
from repro.explorer._record.trace import SourceFrame
from repro.explorer._runtime import ControlledThread, Op, Resource
from repro.explorer._sync import Lock, RLock, awaited_at_exit

_SEMAPHORE_METHODS = (
    threading.Semaphore.acquire.__code__,
    threading.Semaphore.release.__code__,
    threading.BoundedSemaphore.release.__code__,
)
_STARTS_FUTURE = Future.set_running_or_notify_cancel.__code__


class Hold(NamedTuple):
    resource: Resource
    thread: ControlledThread
    stack: tuple[SourceFrame, ...]  # where the thread took it, outermost first

    @property
    def depth(self) -> int:
        """The index in `stack` of the program's own frame that took it."""
        own = (index for index, frame in enumerate(self.stack) if not frame.standard)
        return max(own, default=len(self.stack) - 1)


class Holdings:
    """Kept up to date between steps, by the one thread that runs."""

    def __init__(self) -> None:
        self.locks: dict[Resource, Hold] = {}
        self.permits: list[Hold] = []
        self.runners: dict[Resource, ControlledThread] = {}  # by a future's lock
        self._signals: set[Resource] = set()
        self._parking_sites: set[Hashable] = set()  # where locks are made that threads sleep on
        self._values: dict[Resource, int] = {}  # of each semaphore, when it was last seen

    def update(
        self,
        me: ControlledThread,
        target: Resource | None,
        before: tuple[SourceFrame, ...],
        innermost: Sequence[FrameType],
    ) -> None:
        """`me` stood at `before`, took a step on `target`, and is now in the frames `innermost`."""
        for lock, hold in list(self.locks.items()):
            if _owner(lock) is not hold.thread:
                del self.locks[lock]
                if hold.thread is not me:
                    self._signals.add(lock)
        if target is not None and _owner(target) is me:
            self.locks.setdefault(target, Hold(target, me, before))
        wanted = me.target
        waits = me.op is Op.ACQUIRE and not me.done and not me.runnable()
        if waits and isinstance(wanted, Lock) and wanted.owner is me and not wanted.scoped:
            self._parking_sites.add(wanted.site)
        for frame in innermost:
            if frame.f_code is _STARTS_FUTURE and (future := resource_in(frame.f_locals["self"])):
                self.runners[future] = me
            elif frame.f_code in _SEMAPHORE_METHODS:
                self._count_permits(me, frame.f_locals["self"], before)

    def _count_permits(
        self, me: ControlledThread, semaphore: threading.Semaphore, before: tuple[SourceFrame, ...]
    ) -> None:
        # Its value changes under its lock, so the thread that changed it is still in the method.
        resource, value = resource_in(semaphore), semaphore._value
        if resource is None:
            return
        change, self._values[resource] = value - self._values.get(resource, value), value
        if change < 0:
            self.permits.append(Hold(resource, me, before))
        for _ in range(change):
            mine = [hold for hold in self.permits if hold[:2] == (resource, me)]
            if not mine:
                self._signals.add(resource)
                break
            self.permits.remove(mine[-1])
        if resource in self._signals:
            self.permits = [hold for hold in self.permits if hold.resource is not resource]

    def is_signal(self, resource: Resource) -> bool:
        """Whether one thread takes it and another gives it back. Nobody holds such a lock."""
        made_to_park = isinstance(resource, Lock) and resource.site in self._parking_sites
        return made_to_park or resource in self._signals

    def holders(self, thread: ControlledThread) -> list[ControlledThread]:
        """The threads that hold the lock, or a permit of the semaphore, which `thread` needs."""
        lock = thread.target
        if not isinstance(lock, Lock | RLock):
            holder = _owner(lock) if thread.op is Op.ACQUIRE else None  # such as a file's lock
            return [holder] if holder else []
        if thread.op is Op.WAIT and not thread.ready.__self__.notified:  # type: ignore[union-attr]
            holds = [hold for hold in self.permits if hold.resource is lock]
            # Without `with`, taking the last permit and then waiting is how a producer pauses.
            meant = (h for h in holds if h.thread is not thread or _is_with_block(h))
            return list(dict.fromkeys(hold.thread for hold in meant))
        # A thread may wait for its own lock on purpose, to be woken by another's release.
        parks = lock.owner is thread and not lock.scoped
        return [] if lock.owner is None or parks else [lock.owner]

    def providers(self, thread: ControlledThread) -> list[ControlledThread]:
        """The threads that a blocked thread is known to wait for."""
        if thread.op is Op.EXIT:
            return awaited_at_exit(thread)
        if isinstance(thread.target, ControlledThread):
            return [thread.target] if thread.op is Op.JOIN else []
        runner = self.runners.get(thread.target)
        return self.holders(thread) or ([runner] if runner else [])

    def all(self) -> list[Hold]:
        return [*self.locks.values(), *self.permits]


def _owner(lock: Resource) -> ControlledThread | None:
    owner = lock.owner if isinstance(lock, Lock | RLock) else lock.holder()
    return owner if isinstance(owner, ControlledThread) else None


def _is_with_block(hold: Hold) -> bool:
    return bool(hold.stack) and hold.stack[hold.depth].source.startswith("with ")
