"""Controlled `multiprocessing` locks and semaphores, on which its other primitives are built.

Child processes may share one, so the real semaphore keeps the count. A thread waits at a step
until taking the real one will not block.
"""

import multiprocessing.process
import multiprocessing.synchronize
from _thread import get_ident
from collections import Counter
from functools import partial
from typing import Any

from repro.explorer._runtime import CONTROLLED, ControlledThread, Op, Run
from repro.explorer._sync.drops import step_before_drops
from repro.explorer._sync.patches import Patches, atomically
from repro.explorer._sync.primitive import Primitive, StandsIn, poll

_synchronize: Any = multiprocessing.synchronize
_used: list["SemLock"] = []  # in the current run


def _has_children() -> bool:
    return bool(vars(multiprocessing.process)["_children"])


class SemLock(Primitive, metaclass=StandsIn):
    real_type: Any = _synchronize._multiprocessing.SemLock
    SEM_VALUE_MAX = real_type.SEM_VALUE_MAX
    _rebuild = real_type._rebuild
    # Acquisitions less releases in this run, by thread.
    _taken: Counter[ControlledThread]

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        real = cls.real_type(*args, **kwargs)
        if get_ident() not in CONTROLLED:
            return real
        self = cls.standing_in_for(real, "")
        self.site = SemLock
        self._caller()
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    @property
    def kind(self) -> int:  # type: ignore[override]
        """The real one's attribute of this name, which is pickled for a child process."""
        return int(self._real.kind)

    def type_name(self) -> str:
        return "multiprocessing lock"

    def _begin_run(self, run: Run) -> None:
        self._taken = Counter()
        _used.append(self)
        super()._begin_run(run)

    def holder(self) -> ControlledThread | None:
        if self._real.maxvalue != 1 or self._taken.total() <= 0:
            return None
        return next(thread for thread, count in self._taken.items() if count > 0)

    def _is_ready(self) -> bool:
        # What a child process holds, it may release at any time. Then the real call waits for it.
        return not self._real._is_zero() or (_has_children() and self.holder() is None)

    def _is_reentry(self) -> bool:
        return bool(self.kind == _synchronize.RECURSIVE_MUTEX and self._real._is_mine())

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        me = self._caller()
        if me is None:
            return bool(self._real.acquire(block, timeout))
        if not self._is_reentry():
            if not block or timeout is not None:
                me.run.watched.add(self.site)  # This call can see when exactly it is released.
            if block and (timeout is None or timeout > 0):
                me.run.step(me, Op.ACQUIRE, self, self._is_ready, timeout)
                block = self._is_ready()
            else:
                me.run.step(me, Op.TRY, self)
        if not self._real.acquire(block, timeout):
            me.run.polled_in_vain()
            return False
        self._taken[me] += 1
        return True

    __enter__ = acquire

    def release(self) -> None:
        me = self._caller()
        if me is None:
            self._real.release()
            return
        if not (self._is_reentry() and self._real._count() > 1):
            me.run.step(me, Op.RELEASE, self, None, None, self.site in me.run.watched)
        self._real.release()
        self._taken[me if self._taken[me] > 0 else self.holder() or me] -= 1
        step_before_drops(me)

    def __exit__(self, *exc_info: object) -> None:
        self.release()

    def _look(self) -> None:
        if (me := self._caller()) is not None:
            me.run.watched.add(self.site)
            poll(me, self)

    def _get_value(self) -> int:
        self._look()
        return int(self._real._get_value())

    def _is_zero(self) -> bool:
        self._look()
        return bool(self._real._is_zero())

    def undo_run(self) -> None:
        """Give the real semaphore the count that it had before the run."""
        taken = self._taken.total()
        holder = self.holder()
        if holder is not None and self.kind == _synchronize.RECURSIVE_MUTEX:
            if not holder.abandoned:  # Only the thread that took it can release it.
                holder.native.call(partial(self._release_real, taken))
            return
        self._release_real(taken)
        for _ in range(-taken):
            self._real.acquire(False)

    def _release_real(self, times: int) -> None:
        for _ in range(times):
            self._real.release()


REPLACEMENTS: list[tuple[object, object]] = [(SemLock.real_type, SemLock)]


def install(patches: Patches) -> None:
    # The first one starts a helper process, under locks that later ones do not take.
    base = _synchronize.SemLock
    patches.set(base, "__init__", atomically(base.__init__))
    patches.set(base, "_cleanup", staticmethod(atomically(base._cleanup)))


def after_run() -> None:
    while _used:
        lock = _used.pop()
        if not _has_children():
            lock.undo_run()
