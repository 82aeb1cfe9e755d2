"""The standard executor's private attributes, which other people's code reads and changes.

They also let the standard `submit` and `shutdown` work on our pool. That is how a wrapper around
those, such as Sentry's or OpenTelemetry's, takes effect.
"""

import math
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, MutableSet
from concurrent.futures import thread as _thread_module
from types import SimpleNamespace
from typing import Any

from taskgroup._executor import threads
from taskgroup._executor.admission import BROKEN
from taskgroup._executor.state import ExecutorPool
from taskgroup._executor.stdlib.items import set_initializer
from taskgroup._executor.stdlib.work_queue import WorkQueue
from taskgroup._executor.stdlib.wrappers import is_standard

_INITIALIZER_PARTS = {
    "_initializer",
    "_initargs",
    "_create_worker_context",
    "_resolve_work_item_task",
}


def hide_adjust_thread_count(executor: Any) -> None:
    """Keep the standard `submit`, or a subclass's, from starting threads that are not ours."""
    if not is_standard(type(executor)._adjust_thread_count):
        warnings.warn(
            "taskgroup.ThreadPoolExecutor starts its own threads, which exit waits for, and "
            f"ignores {type(executor).__name__}._adjust_thread_count. To keep that method, use the "
            "standard class with taskgroup.rescue_pools().",
            RuntimeWarning,
            stacklevel=3,
        )
    executor._adjust_thread_count = lambda: None


class _Threads(MutableSet[threading.Thread]):
    """`_threads`: the threads that `shutdown` waits for."""

    def __init__(self, pool: ExecutorPool) -> None:
        self._pool = pool

    @classmethod
    def _from_iterable(cls, members: Iterable[Any]) -> set[Any]:
        return set(members)  # Operators such as `-` make their results with this.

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

    def __setattr__(self, name: str, value: Any) -> None:
        # The standard class reads these whenever it starts a thread, so a wrapper of its
        # constructor, or later code, can change them.
        super().__setattr__(name, value)
        if name == "_thread_name_prefix":
            self._executor_pool.name = value
        elif name in _INITIALIZER_PARTS:
            set_initializer(self, self._executor_pool)

    @property
    def _idle_semaphore(self) -> threading.Semaphore:
        """Monitoring code reads the number of idle threads from this."""
        return threading.Semaphore(len(self._executor_pool.idle))

    @_idle_semaphore.setter
    def _idle_semaphore(self, _: object) -> None:
        pass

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
        return WorkQueue(self._executor_pool, self._assigned_queue)

    @_work_queue.setter
    def _work_queue(self, replacement: Any) -> None:
        self._assigned_queue = replacement
        self._executor_pool.max_queued = max(getattr(replacement, "maxsize", None) or 0, 0)
        if type(replacement).__name__ not in ("Queue", "SimpleQueue", "WorkQueue"):
            warnings.warn(
                f"taskgroup.ThreadPoolExecutor takes only the maxsize of the "
                f"{type(replacement).__name__} that was assigned to _work_queue, and keeps its own "
                "order. To keep that queue, use the standard class with taskgroup.rescue_pools().",
                RuntimeWarning,
                stacklevel=2,
            )

    @property
    def _threads(self) -> Any:
        if sys._getframe(1).f_globals is vars(_thread_module):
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
        else:
            pool.closed = pool.cancelling = pool.failing = pool.interrupted = False

    @property
    def _broken(self) -> str | bool:
        return self._executor_pool.broken and BROKEN

    @_broken.setter
    def _broken(self, reason: str | bool) -> None:
        self._executor_pool.broken |= bool(reason)
