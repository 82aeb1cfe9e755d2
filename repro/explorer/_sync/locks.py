"""Controlled locks."""

import _thread
import dis
import sys
import types
from _thread import get_ident
from typing import Any

from repro.explorer._runtime import CONTROLLED, ControlledThread, Op, Run, walk_stack
from repro.explorer._sync.drops import note_finalizer_step, step_before_drops
from repro.explorer._sync.garbage import offer_collection
from repro.explorer._sync.primitive import Primitive, StandsIn, poll

_allocate_lock = _thread.allocate_lock
_IMPORT_SYSTEM = ("importlib._bootstrap", "_frozen_importlib")


_PRECALL = dis.opmap.get("PRECALL")


def _call_offset(frame: types.FrameType) -> int:
    """Where `frame` is making a call. On 3.11, warm code calls a built-in one instruction early."""
    offset = frame.f_lasti
    return offset + 4 if _PRECALL and frame.f_code.co_code[offset] == _PRECALL else offset


def _origin(frame: types.FrameType | None) -> int:
    """A hash of the calls that led here, which tells an inner loop's lock from an outer one's."""
    return hash(tuple(map(_call_offset, walk_stack(frame))))


class Mutex(Primitive):
    """What `Lock` and `RLock` share. Taking and releasing one are steps; `_real` stays free."""

    owner: ControlledThread | None = None
    depth = 0
    scoped = False  # taken by `with`, so its owner means to release it, and does not park on it
    maker: ControlledThread | None = None  # known only in a race-free run
    origin = 0  # in `Run.watched` once a lock made that way turned out not to be private
    lent = False  # another thread than its maker has released it
    taken_at = 0  # a step's number
    released_at: dict[ControlledThread, int]  # the latest, by thread; kept only in a race-free run

    def __new__(cls) -> Any:
        me = CONTROLLED.get(get_ident())
        real = _allocate_lock() if cls is Lock else RLock.real_type()
        if me is None:
            return real
        frame = sys._getframe(1)
        if frame.f_globals.get("__name__") in _IMPORT_SYSTEM:
            return real  # Other threads share these. `imports` puts its own locks around them.
        self = object.__new__(cls)
        self._real = real
        self.site = frame.f_code.co_filename, _call_offset(frame), frame.f_code.co_firstlineno
        if not me.atomic:
            self._begin_run(me.run)
            self.serial = me.run.serials = me.run.serials + 1
            if me.run.race_free:
                self.maker = me
                self.origin = _origin(frame)
        elif me.run.naming is not None:
            me.run.naming(self, self.kind)
        return self

    def _begin_run(self, run: Run) -> None:
        self.owner = self.maker = None
        self.scoped = False
        self.released_at = {}
        Primitive._begin_run(self, run)

    def note_user(self, me: ControlledThread) -> None:
        """A lock is private until a second thread uses it."""
        if self.maker is None and me.run.race_free and me.run.version > 1:
            self.maker, self.origin = me, hash(self.site)
        if self.maker is not me and self.maker is not None:
            me.run.watched.add(self.origin)

    def holder(self) -> ControlledThread | None:
        return self.owner if self.scoped or isinstance(self, RLock) else None

    def _is_choice(self, run: Run) -> bool:
        # Parking is a choice whether or not it has to wait, so that both ways hash alike.
        return self.lent or not (run.trusts_locks() and self.is_private())

    def _free(self) -> bool:
        return self.owner is None

    def is_private(self) -> bool:
        if self.maker is None:
            return False
        watched = self.maker.run.watched
        return self.origin not in watched and self.site not in watched

    def _take(self, me: ControlledThread, blocking: bool, timeout: float) -> bool:
        run = me.run
        self.note_user(me)
        if me.atomic:  # The profiler, which looks for finalizers, may be what is running.
            note_finalizer_step(me, sys._getframe())
        offer_collection(me)
        if blocking and timeout == -1:
            branch = self.owner is not None or self._is_choice(run)
            run.step(me, Op.ACQUIRE, self, self._free, None, branch)
        else:
            _allocate_lock().acquire(blocking, timeout)  # raises for bad arguments
            # This call can see the lock held, so it matters when exactly its holder lets go.
            run.watched.add(self.site)
            if blocking and timeout:
                run.step(me, Op.ACQUIRE, self, self._free, timeout)
            else:
                run.step(me, Op.TRY, self)
            if self.owner is not None:
                run.polled_in_vain()
                return False
        self.owner = me
        self.depth = 1
        self.taken_at = run.steps
        me.latest_lock = self
        return True

    def _give(self, me: ControlledThread) -> None:
        run = me.run
        offer_collection(me)
        run.step(me, Op.RELEASE, self, None, None, self.site in run.watched)
        if self.owner is None and run.outcome is None:
            run.watched.add(self.site)  # Two releases race, and either may be the one to fail.
            raise RuntimeError("release unlocked lock")
        if run.race_free:
            self.released_at[me] = run.steps
            if self.maker is not me and self.maker is not None:
                self.lent = True
                if not self._was_handed_to(me):
                    self.note_user(me)
        self.owner = None
        self.scoped = False

    def _was_handed_to(self, me: ControlledThread) -> bool:
        """Whether `me` holds a lock that this one's owner has released since it took this one.

        If so, no order of steps has `me` release this lock before it was taken.
        """
        guard: Any = me.latest_lock
        if guard is None or guard is self or guard.owner is not me:
            return False
        return bool(guard.released_at.get(self.owner, -1) >= self.taken_at)

    def locked(self) -> bool:
        me = self._caller()
        if me is None:
            return bool(self._real.locked())
        me.run.watched.add(self.site)
        poll(me, self)
        return self.owner is not None

    def _at_fork_reinit(self) -> None:
        self._real._at_fork_reinit()

    def __repr__(self) -> str:
        return f"<{'unlocked' if self.owner is None else 'locked'} controlled {self.kind}>"


class Lock(Mutex, metaclass=StandsIn):
    kind = "Lock"
    real_type = _thread.LockType

    def _begin_run(self, run: Run) -> None:
        super()._begin_run(run)
        if self._real.locked():  # since before the search
            self.owner = run.threads[0]
            if run.version > 1:
                run.watched.add(self.site)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        me = self._caller()
        if me is None:
            return bool(self._real.acquire(blocking, timeout))
        return self._take(me, blocking, timeout)

    def __enter__(self) -> bool:
        me = self._caller()
        if me is None:
            return bool(self._real.acquire())
        self.scoped = self._take(me, True, -1)
        return True

    def release(self) -> None:
        self.__exit__()

    def __exit__(self, *exc_info: object) -> None:
        me = self._caller()
        if me is None:
            self._real.release()
        else:
            self._give(me)
            step_before_drops(me)

    def _is_owned(self) -> bool:
        """For Condition, whose own test is a non-blocking acquire, and so two needless steps."""
        return bool(self._real.locked()) if self._caller() is None else self.owner is not None


class RLock(Mutex, metaclass=StandsIn):
    kind = "RLock"
    real_type = _thread.RLock

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        me = self._caller()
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
        me = self._caller()
        if me is None:
            self._real.release()
        elif self.owner is not me:
            if me.run.outcome is None:
                raise RuntimeError("cannot release un-acquired lock")
        elif self.depth > 1:
            self.depth -= 1
        else:
            self._give(me)
            step_before_drops(me)

    def _is_owned(self) -> bool:
        me = self._caller()
        return bool(self._real._is_owned()) if me is None else self.owner is me

    def _recursion_count(self) -> int:
        if self._caller() is None:
            return int(self._real._recursion_count())
        return self.depth if self._is_owned() else 0

    # Only the real Condition.wait calls these two, and only on threads that are not controlled.
    def _release_save(self) -> object:
        return self._real._release_save()

    def _acquire_restore(self, state: object) -> None:
        self._real._acquire_restore(state)
