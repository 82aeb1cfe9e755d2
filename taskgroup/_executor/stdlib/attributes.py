"""The standard executor's private attributes, which other people's code reads and changes.

They also let the standard `submit` and `shutdown` work on our pool. That is how a wrapper around
those, such as Sentry's or OpenTelemetry's, takes effect.
"""

import concurrent.futures
import math
import queue
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableSet
from concurrent.futures import thread as _thread_module
from contextlib import suppress
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

from taskgroup._executor import submitting, task_steps, threads
from taskgroup._executor.admission import BROKEN
from taskgroup._executor.state import Call, ExecutorPool, ExecutorTask
from taskgroup._executor.stdlib import futures

_standard: Any = _thread_module
_STANDARD_GLOBALS = vars(_thread_module), vars(concurrent.futures._base)
_HAS_CONTEXTS = hasattr(_standard, "WorkerContext")  # from Python 3.14
_POLL_SECONDS = 0.01
_local = threading.local()  # `context` is this worker's, if the class overrides `prepare_context`


def is_standard(method: object) -> bool:
    """Whether a method is the standard library's own, and not a wrapper or an override of it."""
    if type(method) is not FunctionType:
        return False
    return method.__globals__ is _STANDARD_GLOBALS[0] or method.__globals__ is _STANDARD_GLOBALS[1]


def configure(executor: Any, pool: ExecutorPool, initializer: Callable[[], object] | None) -> Any:
    """Give the pool what the standard constructor has worked out.

    Returns None, or the function that turns `(fn, args, kwargs)` into a task's call.
    """
    pool.name, pool.initializer = executor._thread_name_prefix, initializer
    # The pool starts its own threads. This goes on the instance, to hide a subclass's override too.
    executor._adjust_thread_count = lambda: None
    if not _HAS_CONTEXTS:
        return None
    pool.broken_error = executor.BROKEN
    if is_standard(getattr(type(executor).prepare_context, "__func__", None)):
        return None
    pool.initializer = partial(_enter_context, executor._create_worker_context)
    pool.finalizer = lambda: _local.context.finalize()
    resolve = executor._resolve_work_item_task
    return lambda *call: (_run_in_context, (resolve(*call),), {})


def _enter_context(create: Callable[[], Any]) -> None:
    _local.context = create()
    _local.context.initialize()


def _context() -> Any:
    return getattr(_local, "context", None) or _standard.WorkerContext(None, ())


def _run_in_context(task: object) -> object:
    return _context().run(task)


def _run_item(item: Any) -> None:
    item.run(*([_context()] if _HAS_CONTEXTS else []))


class _WorkQueue:
    """`_work_queue`: the pool's queue, seen as a queue of the standard class's work items."""

    def __init__(self, pool: ExecutorPool, assigned: object) -> None:
        self._pool, self._assigned = pool, assigned

    def __getattr__(self, name: str) -> Any:
        """The rest, such as `mutex`, comes from the queue that the user has assigned."""
        return getattr(self._assigned, name)

    @property
    def queue(self) -> "_QueuedItems":
        pool = self._pool
        tasks: list[ExecutorTask] = []
        pool.scheduler.monitor.run(lambda: tasks.extend(pool.queue))
        pairs = [(task.future, task.call) for task in tasks]
        items = _QueuedItems(self._item_of(future, call) for future, call in pairs if call)
        items.source = self
        return items

    @property
    def maxsize(self) -> int:
        return self._pool.max_queued

    def qsize(self) -> int:
        return len(self._pool.queue)

    def empty(self) -> bool:
        return not self._pool.queue

    def full(self) -> bool:
        return 0 < self.maxsize <= self.qsize()

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        if item is None:  # The standard class wakes its workers with this. Ours need no waking.
            return
        task = ExecutorTask(self._pool, (_run_item, (item,), {}))
        if type(item) is _standard._WorkItem and futures.convert(item.future, task):
            task.call = self._call_of(item)
        else:
            # The item completes its own future, which no task can lend a slot to.
            task.future = futures.Future(task)
            task.future.add_done_callback(lambda own: own.cancelled() and item.future.cancel())
        submitting.submit(task)

    def put_nowait(self, item: Any) -> None:
        self.put(item)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Take the oldest task. The pool will not run it, and its future stays pending."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            taken: list[ExecutorTask] = []
            self._pool.scheduler.monitor.run(task_steps.take_oldest, self._pool, taken)
            if taken:
                future, call = taken[0].future, taken[0].call
                if future and call:  # Otherwise it has just been cancelled.
                    return self._item_of(future, call)
            elif not block or (deadline is not None and time.monotonic() >= deadline):
                raise queue.Empty
            else:
                time.sleep(_POLL_SECONDS)

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def _call_of(self, item: Any) -> Call:
        if not _HAS_CONTEXTS:
            return item.fn, item.args, item.kwargs
        call: Call = (_run_in_context, (item.task,), {}) if self._pool.finalizer else item.task
        return call

    def _item_of(self, future: object, call: Call) -> Any:
        if call[0] is _run_item:
            return call[1][0]
        if not _HAS_CONTEXTS:
            return _standard._WorkItem(future, *call)
        return _standard._WorkItem(future, call[1][0] if call[0] is _run_in_context else call)


class _QueuedItems(deque[Any]):
    """`_work_queue.queue`: a copy of the queued items. Only `clear` changes the pool's queue."""

    source: _WorkQueue

    def clear(self) -> None:
        super().clear()
        with suppress(queue.Empty):
            while True:
                self.source.get_nowait()


class _Threads(MutableSet[threading.Thread]):
    """`_threads`: the threads that `shutdown` waits for."""

    def __init__(self, pool: ExecutorPool) -> None:
        self._pool = pool

    def copy(self) -> set[threading.Thread]:
        return set(self)

    def __iter__(self) -> Iterator[threading.Thread]:
        workers = self._pool.threads.copy().items()
        return iter([t for t, each in workers if not (each.detached or each.abandoned)])

    def __len__(self) -> int:
        return len(self.copy())

    def __contains__(self, thread: object) -> bool:
        return thread in self.copy()

    def add(self, value: threading.Thread) -> None:
        raise TypeError("taskgroup.ThreadPoolExecutor starts its own threads, and takes no others")

    def discard(self, value: threading.Thread) -> None:
        self.keep_only(self.copy() - {value})

    def clear(self) -> None:
        self.keep_only(())

    def keep_only(self, kept: Iterable[threading.Thread]) -> None:
        pool, kept = self._pool, set(kept)
        if workers := [each for t, each in pool.threads.copy().items() if t not in kept]:
            pool.scheduler.monitor.run(threads.detach, pool, workers)


class StandardAttributes:
    """A base of our executor that ties the standard class's private attributes to the pool."""

    _executor_pool: ExecutorPool
    _join_threads: Callable[[], None]
    _assigned_max_workers: Any = None
    _assigned_queue: object = None

    @property
    def _max_workers(self) -> Any:
        return self._assigned_max_workers

    @_max_workers.setter
    def _max_workers(self, count: Any) -> None:
        # The standard class takes a float too, and a subclass may store None here at first.
        self._assigned_max_workers, pool = count, self._executor_pool
        if count is not None:
            size = math.ceil(max(min(count, sys.maxsize), 1))
            pool.scheduler.monitor.run(threads.resize, pool, size)

    @property
    def _work_queue(self) -> Any:
        return _WorkQueue(self._executor_pool, self._assigned_queue)

    @_work_queue.setter
    def _work_queue(self, replacement: Any) -> None:
        self._assigned_queue = replacement
        self._executor_pool.max_queued = max(getattr(replacement, "maxsize", None) or 0, 0)
        if type(replacement).__name__ not in ("Queue", "SimpleQueue", "_WorkQueue"):
            warnings.warn(
                f"taskgroup.ThreadPoolExecutor takes only the maxsize of the "
                f"{type(replacement).__name__} that was assigned to _work_queue, and keeps its own "
                "order. To keep that queue, use the standard class with taskgroup.rescue_pools().",
                RuntimeWarning,
                stacklevel=2,
            )

    @property
    def _threads(self) -> Any:
        if sys._getframe(1).f_globals is _STANDARD_GLOBALS[0]:
            # The standard `shutdown` joins each of these, and must wait in the way that ours does.
            return [SimpleNamespace(join=self._join_threads)]
        return _Threads(self._executor_pool)

    @_threads.setter
    def _threads(self, kept: Iterable[threading.Thread]) -> None:
        self._threads.keep_only(kept)

    @property
    def _shutdown(self) -> bool:
        pool = self._executor_pool
        # The standard `submit` must leave the decision to the pool, which accepts nested work.
        return pool.closed and not pool.scheduler.monitor.local.this_thread.in_submit

    @_shutdown.setter
    def _shutdown(self, closed: bool) -> None:
        pool = self._executor_pool
        if closed:
            pool.closed = True
            pool.scheduler.monitor.run(threads.stop_if_drained, pool)

    @property
    def _broken(self) -> str | bool:
        return self._executor_pool.broken and BROKEN

    @_broken.setter
    def _broken(self, reason: str | bool) -> None:
        self._executor_pool.broken |= bool(reason)
