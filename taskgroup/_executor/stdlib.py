"""Every use of the standard library's private names. Nothing here changes anything global.

`concurrent.futures.wait` and `as_completed` never call a method of a future before they block.
They append a waiter object to each future's `_waiters` and sleep on that waiter's `event`. So our
futures have a list that swaps the event for one that tells the scheduler.
"""

import concurrent.futures
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import _base
from operator import attrgetter
from typing import Any, TypeVar

from taskgroup._executor import waiting
from taskgroup._executor.state import Pool, Task
from taskgroup._parking import Bell, new_bell, park, ring

T = TypeVar("T")

LOGGER = _base.LOGGER
_DONE = frozenset({_base.FINISHED, _base.CANCELLED, _base.CANCELLED_AND_NOTIFIED})


class _Condition:
    """As much of `threading.Condition` as a future needs, cheaper, and safe against Ctrl-C.

    `with` goes straight to the lock. In the standard class it goes through Python code, where an
    interrupt can leave the lock held, and the future's worker would then hang.
    """

    __slots__ = ("__enter__", "__exit__", "bells", "lock")
    acquire = property(attrgetter("lock.acquire"))
    release = property(attrgetter("lock.release"))

    def __init__(self) -> None:
        self.lock = lock = threading.RLock()
        self.__enter__, self.__exit__ = lock.__enter__, lock.__exit__
        self.bells: tuple[Bell, ...] = ()  # of the threads asleep outside any pool

    def notify_all(self) -> None:
        for bell in self.bells:
            ring(bell)

    def wait(self, timeout: float | None = None) -> None:
        """For those who call the base class's methods directly."""
        bell = new_bell()
        self.bells += (bell,)
        self.lock.release()
        try:
            bell.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        finally:
            self.lock.acquire()
            self.take_down(bell)

    def take_down(self, bell: Bell) -> None:
        self.bells = tuple(each for each in self.bells if each is not bell)


class _Waiters(list[Any]):
    __slots__ = ("task",)
    task: Task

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
    _waiters: _Waiters

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._condition = _Condition()
        self._waiters = _Waiters()
        self._waiters.task = task

    def result(self, timeout: float | None = None) -> T:
        try:
            if self._state not in _DONE:
                self._wait(timeout)
            # No lock: the state is written last, and never changes again.
            if self._state == _base.FINISHED and self._exception is None:
                return self._result  # type: ignore[return-value]
            return super().result(0)
        finally:
            del self  # The exception's traceback must not lead back to the future that holds it.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._state not in _DONE:
            self._wait(timeout)
        return super().exception(0)

    def _wait(self, timeout: float | None) -> None:
        task = self._waiters.task
        if worker := waiting.able_to_lend(task.pool.scheduler, timeout):
            if waiting.wait_for([task], worker, timeout) and self._state not in _DONE:
                self._sleep(timeout)  # Its task forked this process, and is still running.
        elif timeout is None or timeout > 0:
            self._sleep(timeout)
        if self._state not in _DONE:
            raise TimeoutError

    def _sleep(self, timeout: float | None) -> None:
        bell, condition = new_bell(), self._condition
        try:
            with condition:
                if self._state in _DONE:
                    return
                condition.bells += (bell,)
            if timeout is None:
                park(bell)
            else:
                bell.acquire(timeout=timeout)
        finally:
            if self._state not in _DONE:
                with condition:
                    condition.take_down(bell)

    def _invoke_callbacks(self) -> None:
        """Reached from `cancel`, `set_result` and `set_exception`, which workers do not use."""
        task = self._waiters.task
        with self._condition:
            if self._state == _base.CANCELLED:  # `wait` need not wait for its turn in the queue.
                self.set_running_or_notify_cancel()
        task.pool.scheduler.monitor.run(task.pool.scheduler.withdraw, task)
        task.future = task.call = None
        run_callbacks(self)


def begin(future: Future[Any]) -> bool:
    """Mark a future as running, unless it has been cancelled or completed."""
    with future._condition:
        if future._state == _base.PENDING:
            future._state = _base.RUNNING
            return True
        if future._state == _base.CANCELLED:  # Ctrl-C may have cut `cancel` short.
            future.set_running_or_notify_cancel()
            future._condition.notify_all()
        return False


def settle(
    future: Future[T], result: T, error: BaseException | None
) -> tuple[Sequence[Bell], bool]:
    """Give a future its outcome. Returns the bells to ring, and whether it has callbacks to run."""
    condition = future._condition
    with condition:
        future._waiters.task.settled = True
        if future._state in _DONE:  # The user did, and so has run the callbacks.
            return (), False
        future._result, future._exception = result, error
        future._state = _base.FINISHED
        for waiter in future._waiters:
            (waiter.add_result if error is None else waiter.add_exception)(future)
        return condition.bells, bool(future._done_callbacks)


def run_callbacks(future: Future[Any]) -> None:
    concurrent.futures.Future._invoke_callbacks(future)  # type: ignore[attr-defined]


def locked_by_this_thread(future: Future[Any]) -> bool:
    return bool(future._condition.lock._is_owned())


def fail_after_fork(future: Future[Any], error: BaseException) -> None:
    """Fail a future whose locks may be held by threads that did not survive the fork."""
    future._condition = _Condition()
    for waiter in future._waiters:
        if hasattr(waiter, "lock"):
            waiter.lock = threading.Lock()
    settle(future, None, error)


def before_threads_are_joined(function: Callable[[], None]) -> None:
    """Call `function` at exit. `atexit` would be too late: idle workers would be joined first."""
    threading._register_atexit(function)  # type: ignore[attr-defined]


class _QueueView:
    def __init__(self, pool: Pool) -> None:
        self.qsize = lambda: len(pool.queue)
        self.empty = lambda: not pool.queue


class _BrokenView:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def __bool__(self) -> bool:
        return self._pool.broken


def take_over(executor: Any, make_pool: Callable[[int, str], Pool]) -> Pool:
    """Make the pool, and point the attributes that monitoring code is known to read at it."""
    pool = make_pool(executor._max_workers, executor._thread_name_prefix)
    executor._threads, executor._work_queue = pool.threads.keys(), _QueueView(pool)
    executor._broken = _BrokenView(pool)
    return pool


def mark_shut_down(executor: Any) -> None:
    executor._shutdown = True
