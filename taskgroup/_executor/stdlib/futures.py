"""Futures, and the private names of the standard library that they need.

`concurrent.futures.wait` and `as_completed` never call a method of a future before they block.
They append a waiter object to each future's `_waiters` and sleep on that waiter's `event`. So our
futures have a list that swaps the event for one that tells the scheduler. Nothing here changes
anything global.
"""

import concurrent.futures
import sys
import threading
from collections.abc import Callable
from concurrent.futures import _base
from typing import Any, TypeVar

from taskgroup._base import locked
from taskgroup._executor import task_steps, waiting
from taskgroup._executor.condition import FutureCondition
from taskgroup._executor.state import ExecutorTask

T = TypeVar("T")
AnyFuture = Any  # one of the futures below, which `state` can name only by its base class

LOGGER = _base.LOGGER
_DONE = frozenset({_base.FINISHED, _base.CANCELLED, _base.CANCELLED_AND_NOTIFIED})


class _Waiters(list[Any]):
    """A future's list of waiter objects, which also leads to its task."""

    __slots__ = ("task",)
    task: ExecutorTask

    def append(self, waiter: Any) -> None:
        # The caller holds the lock of every future in the wait, so none can set the old event.
        if isinstance(waiter, _base._Waiter):
            event: Any = waiter.event
            if not isinstance(event, waiting.WaitEvent):
                # The waiter does not know its futures, but our caller does.
                futures = sys._getframe(1).f_locals.get("fs", [None])
                event = waiter.event = waiting.WaitEvent(  # type: ignore[assignment]
                    self.task.pool.scheduler,
                    any_member=getattr(waiter, "stop_on_exception", True),
                    foreign=not all(isinstance(future, Future) for future in futures),
                )
            event.add(self.task)
        super().append(waiter)


class Future(concurrent.futures.Future[T]):
    """A future whose waiters, if they are tasks, lend their slots."""

    _condition: Any
    _done_callbacks: list[Any]
    _result: Any
    _exception: BaseException | None
    _waiters: _Waiters

    def __init__(self, task: ExecutorTask) -> None:
        # The standard `__init__` is skipped: its condition costs a tenth of a round trip.
        self._condition = FutureCondition()
        self._state, self._result, self._exception = _base.PENDING, None, None
        self._done_callbacks = []
        self._waiters = _Waiters()
        self._waiters.task = task

    def result(self, timeout: float | None = None) -> T:
        try:
            if self._state not in _DONE:
                waiting.wait_for_one(self._waiters.task, self._condition, self._is_done, timeout)
            # This needs no lock, because the state is written last and never changes again.
            if self._state == _base.FINISHED and self._exception is None:
                return self._result  # type: ignore[no-any-return]
            if self._state not in _DONE:
                raise TimeoutError
            return super().result(0)
        finally:
            del self  # The exception's traceback must not lead back to the future that holds it.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._state not in _DONE:
            waiting.wait_for_one(self._waiters.task, self._condition, self._is_done, timeout)
        if self._state not in _DONE:
            raise TimeoutError
        return super().exception(0)

    def set_running_or_notify_cancel(self) -> bool:
        """Mark the future as running, unless it is cancelled, which we may have announced."""
        return locked(self._condition.lock, self._set_running_unless_announced)

    def _set_running_unless_announced(self) -> bool:
        announced = self._state == _base.CANCELLED_AND_NOTIFIED
        return not announced and super().set_running_or_notify_cancel()

    def _is_done(self) -> bool:
        return self._state in _DONE

    def _invoke_callbacks(self) -> None:
        """Reached from `cancel`, `set_result` and `set_exception`, which workers do not use."""
        task = self._waiters.task
        # The standard class tells `wait` of a cancellation only when the task's turn comes.
        locked(self._condition.lock, _announce_if_cancelled, self)
        task.pool.scheduler.monitor.run(task_steps.withdraw, task)
        task.future = task.call = None
        run_callbacks(self)


def convert(future: object, task: ExecutorTask) -> bool:
    """Make a standard future that nobody has used yet the future of `task`, if it is one."""
    new: AnyFuture = future
    if type(future) is not _base.Future or new._state != _base.PENDING or new._waiters:
        return False
    callbacks, new.__class__ = new._done_callbacks, Future
    Future.__init__(new, task)
    new._done_callbacks, task.future = callbacks, new
    return True


def begin(future: AnyFuture) -> bool:
    """Mark a future as running, unless it has been cancelled or completed."""
    with future._condition:
        if future._state == _base.PENDING:
            future._state = _base.RUNNING
            return True
        _announce_if_cancelled(future)  # Ctrl-C may have cut `cancel` short.
        return False


def _announce_if_cancelled(future: AnyFuture) -> None:
    if future._state == _base.CANCELLED:
        future.set_running_or_notify_cancel()
        future._condition.notify_all()


def settle(future: AnyFuture, result: object, error: BaseException | None) -> bool:
    """Give a future its outcome. Returns whether it has callbacks to run."""
    with future._condition:
        future._waiters.task.settled = True
        if future._state in _DONE:  # The user did, and so has run the callbacks.
            return False
        future._result, future._exception = result, error
        future._state = _base.FINISHED
        for waiter in future._waiters:
            (waiter.add_result if error is None else waiter.add_exception)(future)
        future._condition.notify_all()
        return bool(future._done_callbacks)


def run_callbacks(future: AnyFuture) -> None:
    concurrent.futures.Future._invoke_callbacks(future)  # type: ignore[attr-defined]


def locked_by_this_thread(future: AnyFuture) -> bool:
    return bool(future._condition.lock._is_owned())


def release_if_held(future: AnyFuture) -> None:
    while locked_by_this_thread(future):
        future._condition.release()


def fail_after_fork(future: AnyFuture, error: BaseException) -> None:
    """Fail a future whose locks may be held by threads that did not survive the fork."""
    future._condition = FutureCondition()
    for waiter in future._waiters:
        if hasattr(waiter, "lock"):
            waiter.lock = threading.Lock()
    settle(future, None, error)


def before_threads_are_joined(function: Callable[[], None]) -> None:
    """Call `function` at exit. `atexit` would be too late: idle workers would be joined first."""
    threading._register_atexit(function)  # type: ignore[attr-defined]


def set_inherited_daemon_flag(thread: threading.Thread, daemon: bool) -> None:
    """Set what the threads that a running thread starts inherit. Exit still ignores the thread."""
    thread._daemonic = daemon  # type: ignore[attr-defined]
