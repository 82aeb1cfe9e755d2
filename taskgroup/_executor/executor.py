"""The public class, and `blocking`."""

import concurrent.futures
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import islice
from typing import Any, ParamSpec, TypeVar

from taskgroup._base import usable_cpus
from taskgroup._executor import process, stdlib, submitting, waiting
from taskgroup._executor.state import ExecutorPool, ExecutorTask

P = ParamSpec("P")
T = TypeVar("T")


class ThreadPoolExecutor(stdlib.StandardAttributes, concurrent.futures.ThreadPoolExecutor):  # type: ignore[misc]
    """`concurrent.futures.ThreadPoolExecutor`, except that tasks may wait for their own pool.

    A task that blocks in `result`, `exception`, `map`, `concurrent.futures.wait` or `as_completed`
    lends its slot to the work that it waits for, which runs on another thread. So `max_workers`
    limits the tasks that run, and more than that may be open. Tasks that wait for each other in a
    cycle get `taskgroup.DeadlockError`. A task that blocks on anything else, such as a queue or
    another library's future, keeps its slot unless the wait is inside `taskgroup.blocking()`.

        with ThreadPoolExecutor(max_workers=1) as pool:
            assert pool.submit(lambda: pool.submit(abs, -7).result()).result() == 7

    Args:
        max_workers: How many tasks run at once. The default is four more than the CPUs that the
            process can use, and at most 32.
        thread_name_prefix: The start of the threads' names.
        initializer: Called on each new thread, also on those beyond `max_workers`.
        initargs: The arguments for `initializer`.
        **ctxkwargs: From Python 3.14, more arguments for a subclass's `prepare_context`.

    Raises:
        ValueError: `max_workers` is less than 1.
        TypeError: `initializer` cannot be called.
    """

    @cached_property
    def _executor_pool(self) -> ExecutorPool:  # type: ignore[override]
        """Made at first use, since a subclass may set private attributes before `__init__`."""
        return process.new_pool(self)

    def __init__(
        self,
        max_workers: int | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        **ctxkwargs: Any,
    ) -> None:
        if max_workers is None:
            max_workers = min(32, usable_cpus() + 4)
        if earlier := vars(self).get("_executor_pool"):  # A program may call this again to restart.
            process.close(earlier)
        self._executor_pool = process.new_pool(self)
        super().__init__(max_workers, thread_name_prefix, initializer, initargs, **ctxkwargs)
        stdlib.hide_adjust_thread_count(self)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queue `fn(*args, **kwargs)`. It is safe in a callback, a finalizer and a signal handler.

            future = pool.submit(pow, 2, 10)

        Returns:
            The call's future, at once. Only a bounded `_work_queue` makes this wait.

        Raises:
            RuntimeError: The pool is shut down, and the caller is not a task that it is still
                finishing. Or the pool has no thread, and the system refuses one.
            BrokenThreadPool: An initializer has failed.
        """
        pool = self._executor_pool
        is_wrapped = stdlib.is_submit_wrapped(super(ThreadPoolExecutor, type(self)).submit)
        if is_wrapped or pool.max_queued:
            this_thread = pool.scheduler.monitor.local.this_thread
            # A signal handler or a finalizer must not wait for the code that it has interrupted.
            if not (this_thread.in_step or this_thread.in_submit):
                try:
                    this_thread.in_submit = True
                    with submitting.room_in_queue(pool) if pool.max_queued else nullcontext():
                        if is_wrapped:
                            return super().submit(fn, *args, **kwargs)
                        return ThreadPoolExecutor.submit(self, fn, *args, **kwargs)
                finally:
                    this_thread.in_submit = False
        call = pool.make_call(fn, args, kwargs) if pool.make_call else (fn, args, kwargs)
        task = ExecutorTask(pool, call)
        future: Future[T] = stdlib.Future(task)
        task.future = future
        submitting.submit(task)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Like the built-in `map`, with one task for each call.

            sizes = list(pool.map(len, ["a", "bc"]))

        Args:
            fn: Called with one item from each of `iterables`.
            timeout: The seconds, from this call, within which every result must come.
            chunksize: Ignored.
            buffersize: Submit this many items now, and one more for each result that is taken. By
                default all the input is read and submitted at once.

        Returns:
            An iterator of the results in order, which blocks for each. It raises what `fn` raised,
            or `TimeoutError`. An exception from it, or closing it, cancels what has not started.

        Raises:
            TypeError: `buffersize` is not an integer.
            ValueError: `buffersize` is less than 1.
        """
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        is_wrapped = not stdlib.is_standard(super(ThreadPoolExecutor, type(self)).map)
        if is_wrapped and (buffersize is None or sys.version_info >= (3, 14)):
            options = {} if buffersize is None else {"buffersize": buffersize}
            return super().map(fn, *iterables, timeout=timeout, chunksize=chunksize, **options)
        deadline = None if timeout is None else time.monotonic() + timeout
        # This goes through `self.submit`, which a subclass may have replaced.
        submissions = (self.submit(fn, *args) for args in zip(*iterables, strict=False))
        return _results(deque(islice(submissions, buffersize)), submissions, deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuse work from outside, and let the threads end once the rest is done.

        Running tasks may go on submitting, unless Ctrl-C is being handled or arrives meanwhile.

            pool.shutdown(cancel_futures=True)

        Args:
            wait: Block until the threads have ended. It does not where that could never happen: on
                one of the pool's own threads, or in a signal handler or a finalizer that has
                interrupted the executor's own code.
            cancel_futures: Cancel the queued tasks, and refuse work from the running ones too.
        """
        pool = self._executor_pool
        this_thread = pool.scheduler.monitor.local.this_thread
        process.note_stops(pool, sys.exception())
        is_wrapped = not stdlib.is_standard(super(ThreadPoolExecutor, type(self)).shutdown)
        try:
            if is_wrapped and not (this_thread.in_step or this_thread.in_submit):
                pool.cancelling |= cancel_futures
                super().shutdown(wait=wait, cancel_futures=cancel_futures)
                return
            if cancel_futures:
                pool.closed = pool.cancelling = True
            process.close(pool)
            if cancel_futures:
                process.cancel_queued(pool)
            if wait:
                process.join(pool)
        except BaseException as error:
            process.note_stops(pool, error)
            raise

    def __exit__(self, *raised: Any) -> bool | None:
        if raised[1] is None:  # The block has ended normally, perhaps inside an `except` clause.
            self._executor_pool.earlier_stops = process.stops_in(sys.exception())
        else:
            self._executor_pool.failing = True
        return super().__exit__(*raised)

    def _join_threads(self) -> None:
        process.join(self._executor_pool)


@contextmanager
def blocking() -> Iterator[None]:
    """Mark a wait that may need the task's own `taskgroup.ThreadPoolExecutor`.

    The executor sees waits for its own futures, and no others. During this block the task lends its
    slot: to a queued descendant if it has one, or else to the newest queued task. At the end it
    waits for a slot again. Each task that is inside such a block keeps a thread.

    Blocks may nest. Outside a task of this executor, the block does nothing.

        def handler():
            pool.submit(replies.put, "pong")
            with blocking():
                return replies.get()
    """
    with waiting.declared_wait(process.current()):
        yield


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
