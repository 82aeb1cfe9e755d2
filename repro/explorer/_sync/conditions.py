"""Controlled `Condition.wait` and `Event.is_set`. The rest of `threading` needs only its locks."""

import sys
import threading
from _thread import get_ident
from typing import Any

from repro.explorer._runtime import CONTROLLED, Op, Run
from repro.explorer._sync.locks import Mutex
from repro.explorer._sync.primitive import note_uncontrolled_use, poll

_real_wait = threading.Condition.wait
_real_is_set = threading.Event.is_set
_SEMAPHORE_ACQUIRE = threading.Semaphore.acquire.__code__


class Waiter:
    """A place in a Condition's queue. The real `notify` calls `release`."""

    def __init__(self, run: Run, lock: Mutex) -> None:
        self.run = run
        self.lock = lock
        self.notified = False

    def release(self) -> None:
        self.notified = True
        self.lock.history = hash((self.lock.history, 1))
        if get_ident() not in CONTROLLED:
            note_uncontrolled_use(self.run)

    def is_notified(self) -> bool:
        return self.notified

    def can_resume(self) -> bool:
        return self.notified and self.lock.owner is None


def condition_wait(self: Any, timeout: float | None = None) -> bool:
    """Condition.wait, in which waking and taking the lock again are one step where they can be."""
    lock = self._lock
    me = lock._caller() if isinstance(lock, Mutex) else None
    if me is None:
        return _real_wait(self, timeout)
    if not lock._is_owned():
        raise RuntimeError("cannot wait on un-acquired lock")
    run = me.run
    waiter = Waiter(run, lock)
    depth, scoped = lock.depth, lock.scoped
    self._waiters.append(waiter)
    try:
        lock._give(me)
        if timeout is None:
            run.step(me, Op.WAIT, lock, waiter.can_resume)
            return True
        branch = True
        if timeout > 0:
            run.step(me, Op.WAIT, lock, waiter.is_notified, timeout)
        elif sys._getframe(1).f_code is not _SEMAPHORE_ACQUIRE:  # which ignores the result
            poll(me, lock)
        else:
            run.polled_in_vain()
            # What another thread could do just here, it could as well have done before the call.
            branch = run.version == 1 or lock.site in run.watched
        in_time = waiter.notified
        run.step(me, Op.ACQUIRE, lock, lock._free, None, branch)
        return in_time
    finally:
        lock.owner, lock.taken_at = me, run.steps
        lock.depth, lock.scoped = depth, scoped
        if not waiter.notified and waiter in self._waiters:
            self._waiters.remove(waiter)


def event_is_set(self: Any) -> bool:
    """Event.is_set reads its flag without the lock, so it needs a step of its own."""
    lock = self._cond._lock
    if isinstance(lock, Mutex) and (me := lock._caller()) is not None:
        lock.note_user(me)
        poll(me, lock)
    return _real_is_set(self)
