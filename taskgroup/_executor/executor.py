"""The public class."""

import concurrent.futures
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.thread import BrokenThreadPool
from functools import partial
from itertools import islice
from typing import Any, ParamSpec, TypeVar

from taskgroup._base import need_stack, usable_cpus
from taskgroup._executor import process, stdlib
from taskgroup._executor.monitor import STEP_FRAMES
from taskgroup._executor.scheduler import BROKEN
from taskgroup._executor.state import ExecutorPool, ExecutorTask

P = ParamSpec("P")
T = TypeVar("T")


class ThreadPoolExecutor(concurrent.futures.ThreadPoolExecutor):
    """`concurrent.futures.ThreadPoolExecutor`, except that tasks may wait for their own pool.

    A task that blocks in `result`, `exception`, `map`, `concurrent.futures.wait` or `as_completed`
    lends its slot to the work that it waits for, which runs on another thread. So at most
    `max_workers` tasks run at once, on at most `max_workers` threads per level of nesting. Tasks
    that wait for each other in a cycle get `taskgroup.DeadlockError`.

    A task whose wait ends early, as by a timeout, goes on beside the task that has its slot. A
    task that blocks on anything else, such as a lock or another library's future, keeps its slot.

    `max_workers` defaults to four more than the CPUs that the process can use, and at most 32.
    """

    __module__ = "taskgroup"

    def __init__(
        self,
        max_workers: int | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
    ) -> None:
        if max_workers is None:
            max_workers = min(32, usable_cpus() + 4)
        super().__init__(max_workers, thread_name_prefix, initializer, initargs)
        setup = None if initializer is None else (initializer, initargs, dict[str, Any]())
        self.__pool = stdlib.take_over(self, partial(ExecutorPool, process.current(), setup=setup))
        # Not `weakref.finalize`, whose registry would keep alive an initializer that is a method.
        self.__pool.owner = weakref.ref(self, partial(process.drop, weakref.ref(self.__pool)))

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queue `fn(*args, **kwargs)` and return its future. Never waits for a task.

        It is safe in a callback, a finalizer and a signal handler. After `shutdown` it raises
        `RuntimeError`, unless the caller is a task that the pool is still finishing.
        """
        pool = self.__pool
        scheduler = pool.scheduler
        this_thread = scheduler.monitor.local.this_thread
        task = ExecutorTask(pool, (fn, args, kwargs))
        future: stdlib.Future[T] = stdlib.Future(task)
        task.future = future
        submitter = None
        if this_thread.worker:
            need_stack(STEP_FRAMES)
            submitter = this_thread.worker.task
        if this_thread.in_step:
            scheduler.admit(task, submitter)
        scheduler.monitor.run(scheduler.enqueue, task, submitter)
        if task.rejection and not (task.accepted and task.rejection is BROKEN):
            task.future = task.call = None
            raise (BrokenThreadPool if task.rejection is BROKEN else RuntimeError)(task.rejection)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Like the built-in `map`, with one task per call. The iterator blocks for each result.

        All the input is read and submitted at once; or, with `buffersize`, that many items at
        once and one more for each result taken. `timeout` counts from this call. Closing the
        iterator, or an exception from it, cancels what has not started. `chunksize` is ignored.
        """
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        deadline = None if timeout is None else time.monotonic() + timeout
        # Through `self.submit`, which a subclass may have replaced.
        submissions = (self.submit(fn, *args) for args in zip(*iterables, strict=False))
        return _results(deque(islice(submissions, buffersize)), submissions, deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuse outside work, and with `wait` block until the rest is done and the threads end.

        Running tasks may go on submitting, unless `cancel_futures` is true. It does not wait where
        that could never end: on one of the pool's own threads, or in a signal handler or
        finalizer that has interrupted the executor's own code.
        """
        pool = self.__pool
        stdlib.mark_shut_down(self)
        if cancel_futures:
            pool.closed = pool.cancelling = True
        process.close(pool)
        if cancel_futures:
            process.cancel_queued(pool)
        if wait:
            process.join(pool)


def _results(
    futures: deque[Future[T]], submissions: Iterator[Future[T]], deadline: float | None
) -> Iterator[T]:
    try:
        while futures:
            if upcoming := next(submissions, None):
                futures.append(upcoming)
                del upcoming
            # No name holds the future or its result, so the consumer decides how long they live.
            yield _take(futures, deadline)
    finally:
        while futures:
            futures.popleft().cancel()


def _take(futures: deque[Future[T]], deadline: float | None) -> T:
    result = futures[0].result(None if deadline is None else deadline - time.monotonic())
    futures.popleft()
    return result
