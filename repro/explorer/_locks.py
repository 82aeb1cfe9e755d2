"""Controlled locks, SimpleQueue and Condition.wait. The rest of `threading` is built on them.

Each object has a real one behind it for threads that are not controlled, so one that outlives its
run, in a cache or in a module first imported there, goes on working.
"""

import _queue
import _thread
import sys
import threading
import types
from _thread import get_ident
from collections.abc import Hashable
from typing import Any

from repro.explorer._scheduler import ACTORS, POLL, Actor, Op, Resource, Run

_real_wait = threading.Condition.wait
_real_is_set = threading.Event.is_set
_SEMAPHORE_ACQUIRE = threading.Semaphore.acquire.__code__


class Shared(Resource):
    """A controlled object. It starts afresh when it is first used in a run."""

    _real: Any
    run: Run | None = None
    site: Hashable = None  # where it was made: its identity from one run to the next
    kind = ""

    def _enrol(self, run: Run) -> None:
        self.run = run
        self.history = self.serial = 0
        if run.naming is not None:
            run.naming(self, self.kind)

    def _actor(self) -> Actor | None:
        me = ACTORS.get(get_ident())
        if me is None:
            if self.run is not None and self.run.outcome in (None, "deadlock"):
                note_outsider(self.run)
        elif self.run is not me.run:
            self._enrol(me.run)
        return me

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle {type(self._real).__name__!r} object")


def note_outsider(run: Run) -> None:
    if get_ident() not in run.insiders:
        run.stop = "foreign"


def _origin(frame: types.FrameType | None) -> int:
    """A hash of the calls that led here, which tells an inner loop's lock from an outer one's."""
    places = []
    while frame is not None:
        places.append(frame.f_lasti)
        frame = frame.f_back
    return hash(tuple(places))


class _StandsIn(type):
    """Lets `isinstance(x, threading.Lock)` hold for the real objects too."""

    real_type: type

    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(cls, instance) or type(instance) is cls.real_type


class _Mutex(Shared):
    owner: Actor | None = None
    depth = 0
    scoped = False  # taken by `with`, so its owner means to release it, and does not park on it
    maker: Actor | None = None  # known only in a race-free run
    origin = 0  # in `Run.watched` once a lock made that way was taken by a thread not its maker
    lent = False  # another thread than its maker has released it

    def __new__(cls) -> Any:
        me = ACTORS.get(get_ident())
        real = _thread.allocate_lock() if cls is Lock else _thread.RLock()
        if me is None:
            return real
        self = object.__new__(cls)
        self._real = real
        frame = sys._getframe(1)
        self.site = frame.f_code.co_filename, frame.f_lasti, frame.f_code.co_firstlineno
        if not me.quiet:
            self._enrol(me.run)
            self.serial = me.run.serials = me.run.serials + 1
            if me.run.race_free:
                self.maker = me
                self.origin = _origin(frame)
        return self

    def _enrol(self, run: Run) -> None:
        self.owner = self.maker = None
        Shared._enrol(self, run)

    def _free(self) -> bool:
        return self.owner is None

    def is_private(self) -> bool:
        if self.maker is None:
            return False
        watched = self.maker.run.watched
        return self.origin not in watched and self.site not in watched

    def _take(self, me: Actor, blocking: bool, timeout: float) -> bool:
        run = me.run
        if self.maker is not me and self.maker is not None:
            run.watched.add(self.origin)
        if blocking and timeout == -1:
            branch = self.owner is not None or self.lent or not self.is_private()
            run.step(me, Op.ACQUIRE, self, self._free, None, branch)
        else:
            _thread.allocate_lock().acquire(blocking, timeout)  # raises for bad arguments
            # This call can see the lock held, so it matters when exactly its holder lets go.
            run.watched.add(self.site)
            if blocking and timeout:
                run.step(me, Op.ACQUIRE, self, self._free, timeout)
            else:
                run.step(me, Op.TRY, self)
            if self.owner is not None:
                run.streak += POLL
                return False
        self.owner = me
        self.depth = 1
        return True

    def _give(self, me: Actor) -> None:
        run = me.run
        run.step(me, Op.RELEASE, self, None, None, self.site in run.watched)
        if self.owner is None and run.outcome is None:
            run.watched.add(self.site)  # Two releases race, and either may be the one to fail.
            raise RuntimeError("release unlocked lock")
        self.owner = None
        self.scoped = False
        self.lent = self.lent or me is not self.maker

    def locked(self) -> bool:
        me = self._actor()
        if me is None:
            return bool(self._real.locked())
        me.run.watched.add(self.site)
        poll(me, self)
        return self.owner is not None

    def _at_fork_reinit(self) -> None:
        self._real._at_fork_reinit()

    def __repr__(self) -> str:
        return f"<{'unlocked' if self.owner is None else 'locked'} controlled {self.kind}>"


class Lock(_Mutex, metaclass=_StandsIn):
    kind = "Lock"
    real_type = _thread.LockType

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        me = self._actor()
        if me is None:
            return bool(self._real.acquire(blocking, timeout))
        return self._take(me, blocking, timeout)

    def __enter__(self) -> bool:
        me = self._actor()
        if me is None:
            return bool(self._real.acquire())
        self.scoped = self._take(me, True, -1)
        return True

    def release(self) -> None:
        self.__exit__()

    def __exit__(self, *exc_info: object) -> None:
        me = self._actor()
        if me is None:
            self._real.release()
        else:
            self._give(me)

    def _is_owned(self) -> bool:
        """For Condition, whose own test is a non-blocking acquire, and so two needless steps."""
        return bool(self._real.locked()) if self._actor() is None else self.owner is not None


class RLock(_Mutex, metaclass=_StandsIn):
    kind = "RLock"
    real_type = _thread.RLock

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        me = self._actor()
        if me is None:
            return bool(self._real.acquire(blocking, timeout))
        if self.owner is me:
            self.depth += 1
            return True
        return self._take(me, blocking, timeout)

    __enter__ = acquire

    def release(self) -> None:
        self.__exit__()

    def __exit__(self, *exc_info: object) -> None:
        me = self._actor()
        if me is None:
            self._real.release()
        elif self.owner is not me:
            if me.run.outcome is None:
                raise RuntimeError("cannot release un-acquired lock")
        elif self.depth > 1:
            self.depth -= 1
        else:
            self._give(me)

    def _is_owned(self) -> bool:
        me = self._actor()
        return bool(self._real._is_owned()) if me is None else self.owner is me

    def _recursion_count(self) -> int:
        if self._actor() is None:
            return int(self._real._recursion_count())
        return self.depth if self._is_owned() else 0

    # Only the real Condition.wait calls these two, and only on threads that are not controlled.
    def _release_save(self) -> object:
        return self._real._release_save()

    def _acquire_restore(self, state: object) -> None:
        self._real._acquire_restore(state)


class Waiter:
    """A place in a Condition's queue. The real `notify` calls `release`."""

    def __init__(self, run: Run, lock: _Mutex) -> None:
        self.run = run
        self.lock = lock
        self.notified = False

    def release(self) -> None:
        self.notified = True
        self.lock.history = hash((self.lock.history, 1))
        if get_ident() not in ACTORS:
            note_outsider(self.run)

    def is_notified(self) -> bool:
        return self.notified

    def can_resume(self) -> bool:
        return self.notified and self.lock.owner is None


def condition_wait(self: Any, timeout: float | None = None) -> bool:
    """Condition.wait, in which waking and taking the lock again are one step where they can be."""
    lock = self._lock
    me = lock._actor() if isinstance(lock, _Mutex) else None
    if me is None:
        return _real_wait(self, timeout)
    if not lock._is_owned():
        raise RuntimeError("cannot wait on un-acquired lock")
    run = me.run
    waiter = Waiter(run, lock)
    depth = lock.depth
    self._waiters.append(waiter)
    try:
        lock._give(me)
        if timeout is None:
            run.step(me, Op.WAIT, lock, waiter.can_resume)
            return True
        if timeout > 0:
            run.step(me, Op.WAIT, lock, waiter.is_notified, timeout)
        elif sys._getframe(1).f_code is not _SEMAPHORE_ACQUIRE:  # which ignores the result
            poll(me, lock)
        else:
            run.streak += POLL
        in_time = waiter.notified
        run.step(me, Op.ACQUIRE, lock, lock._free)
        return in_time
    finally:
        lock.owner = me
        lock.depth = depth
        if not waiter.notified and waiter in self._waiters:
            self._waiters.remove(waiter)


def event_is_set(self: Any) -> bool:
    """Event.is_set reads its flag without the lock, so it needs a step of its own."""
    lock = self._cond._lock
    if isinstance(lock, _Mutex) and (me := lock._actor()) is not None:
        poll(me, lock)
    return _real_is_set(self)


def poll(me: Actor, target: Resource) -> None:
    """A step that only looks. Looking again at the same thing counts as polling in vain."""
    if me.op is Op.PEEK and me.target is target:
        me.run.streak += POLL
    me.run.step(me, Op.PEEK, target)


class SimpleQueue(Shared, metaclass=_StandsIn):
    kind = "SimpleQueue"
    real_type = _queue.SimpleQueue
    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        me = ACTORS.get(get_ident())
        if me is None and cls is SimpleQueue:
            return _queue.SimpleQueue()
        self = object.__new__(cls)
        self._real = _queue.SimpleQueue()  # holds the items, whoever put them
        if me is not None and not me.quiet:
            self._enrol(me.run)
        return self

    def put(self, item: object, block: bool = True, timeout: float | None = None) -> None:
        if (me := self._actor()) is not None:
            me.run.step(me, Op.PUT, self)
        self._real.put(item)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        me = self._actor()
        if me is None or (block and timeout is not None and timeout < 0):
            return self._real.get(block, timeout)
        if block and timeout != 0:
            me.run.step(me, Op.GET, self, self._real.qsize, timeout)
        else:
            me.run.step(me, Op.GET, self)
        if self._real.empty():
            me.run.streak += POLL
        return self._real.get_nowait()

    def put_nowait(self, item: object) -> None:
        self.put(item)

    def get_nowait(self) -> Any:
        return self.get(False)

    def qsize(self) -> int:
        if (me := self._actor()) is not None:
            poll(me, self)
        return int(self._real.qsize())

    def empty(self) -> bool:
        return not self.qsize()


def contents(queue: Any) -> list[Any]:
    """The items of a SimpleQueue that nobody is using, which keeps them."""
    real = getattr(queue, "_real", queue)
    items = [real.get_nowait() for _ in range(real.qsize())]
    for item in items:
        real.put(item)
    return items


def stand_in(real: object, name: str) -> Shared:
    """A controlled object for a real one that was made before the run."""
    cls = next(c for c in (Lock, RLock, SimpleQueue) if type(real) is c.real_type)
    self: Shared = object.__new__(cls)
    self._real = real
    self.site = self.label = name
    return self
