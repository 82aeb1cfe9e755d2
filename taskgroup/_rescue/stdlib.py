"""Every use that the rescue makes of CPython's private names.

A spare thread runs the standard worker function on a queue of its own, so it gets the initializer
as any worker does. The rescued work item never leaves the pool's queue, which therefore keeps its
order. The item is changed into a placeholder, and the worker that comes to it later waits for the
spare thread. So `shutdown` waits for that thread too, and the pool is back at `max_workers`.
"""

import concurrent.futures
import copy
import gc
import inspect
import queue
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from concurrent.futures import thread as _thread_module
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from taskgroup._stalls import WaitSample

WorkItem = Any
_standard: Any = _thread_module
_HAS_CONTEXTS = hasattr(_standard, "WorkerContext")  # from Python 3.14
_WORKER_PARAMETERS = (
    ["executor_reference", "ctx", "work_queue"]
    if _HAS_CONTEXTS
    else ["executor_reference", "work_queue", "initializer", "initargs"]
)
# A submitter that is blocked on a full bounded queue keeps the executor's lock.
_LOCK_SECONDS = 0.1


def check_this_python() -> None:
    """Raise `RuntimeError` unless the standard pool is built as this file expects."""
    try:
        fits = _fits()
    except (AttributeError, TypeError, ValueError):
        fits = False
    if not fits:
        raise RuntimeError(
            f"rescue_pools does not know how ThreadPoolExecutor is built in "
            f"{sys.implementation.name} {sys.version.split()[0]}. It supports CPython 3.11 to 3.15."
        )


def _fits() -> bool:
    future: Any = Future()
    items = [_standard._WorkItem(future, *[None] * (1 if _HAS_CONTEXTS else 3)) for _ in "ab"]
    sample: Any = queue.SimpleQueue()
    for item in items:
        sample.put(item)
    thread: Any = threading.Thread(target=len, args=(sample,))
    return (
        list(inspect.signature(_standard._worker).parameters) == _WORKER_PARAMETERS
        and (thread._target, thread._args) == (len, (sample,))
        and _unclaimed_items(sample) == items
        and not (future._waiters or future._condition._waiters)
    )


def queue_of(thread: Any) -> Any:
    """The work queue that a thread serves, if it is a worker of a standard pool. Else None."""
    args = getattr(thread, "_args", None)
    if type(args) is not tuple or not args or type(args[0]) is not weakref.ref:
        return None
    # Some subclasses start a worker function of their own, with the standard arguments.
    executor = args[0]()
    if isinstance(executor, concurrent.futures.ThreadPoolExecutor):
        found = [arg for arg in args if arg is executor._work_queue]
    elif getattr(thread, "_target", None) is _standard._worker:  # The executor has been dropped.
        found = [args[_WORKER_PARAMETERS.index("work_queue")]]
    else:
        return None
    in_interpreter = any(type(a).__module__ == "concurrent.futures.interpreter" for a in args)
    return found[0] if found and not in_interpreter else None


def is_idle(wait: WaitSample) -> bool:
    """Whether a worker's wait is the one for its next task."""
    return _caller(wait, "threading", "queue") == ("concurrent.futures.thread", "_worker")


def waits_for_one_future(wait: WaitSample) -> bool:
    module, function = _caller(wait, "threading")
    return module == "concurrent.futures._base" and function in ("result", "exception")


def waits_for_many_futures(wait: WaitSample) -> bool:
    module, function = _caller(wait, "threading")
    return module == "concurrent.futures._base" and function in ("wait", "as_completed")


def _caller(wait: WaitSample, *skipped: str) -> tuple[str, str]:
    for module, frame in wait.stack():
        if module not in skipped:
            return module, frame.f_code.co_name
    return "", ""


def is_awaited_alone(item: WorkItem) -> bool:
    """Whether some thread is in `result` or `exception` of the item's future."""
    return bool(getattr(item.future._condition, "_waiters", None))


def group_waiter(item: WorkItem) -> object:
    """What stands for the latest `wait` or `as_completed` that includes the item, or None."""
    return next(iter(item.future._waiters[-1:]), None)


def _contents(work_queue: Any) -> list[Any]:
    """What a queue holds, oldest first, without taking anything."""
    for name in ("queue", "_queue"):
        if hasattr(work_queue, name):
            entries = getattr(work_queue, name).copy()
            # A priority queue holds each item in a tuple, beside its priority.
            return [part for e in entries for part in (e if isinstance(e, tuple) else [e])]
    # The C `SimpleQueue` shows its items only to the collector, and before 3.13 inside a list.
    found = gc.get_referents(work_queue)
    return next((each.copy() for each in found if type(each) is list), found)


def _unclaimed_items(work_queue: Any) -> list[WorkItem]:
    return [
        item
        for item in _contents(work_queue)
        if isinstance(getattr(item, "future", None), Future)
        and "run" not in getattr(item, "__dict__", ["run"])
        and hasattr(item, "run")
    ]


class StandardQueue:
    """The queue of one standard pool, and the means to run one of its items on a spare thread."""

    def __init__(self, work_queue: Any, worker: Any) -> None:
        self._queue = work_queue
        self._worker_args = worker._args
        self._executor = worker._args[0]  # a weak reference
        self._claim_lock = threading.Lock()  # Two spare threads may be sent for the same item.
        self.name: str = worker.name.rpartition("_")[0] or worker.name
        self.daemon: bool = worker.daemon

    def is_empty(self) -> bool:
        return not self._queue.qsize()

    def items(self) -> list[WorkItem]:
        """The items that still have to run, oldest first."""
        # `cancelled()` would take the future's lock, which a stalled thread may hold.
        return [item for item in _unclaimed_items(self._queue) if item.future._state == "PENDING"]

    def spare_thread(self, name: str, work: Callable[..., None]) -> threading.Thread:
        """A thread that runs the pool's initializer, calls `work` as it would an item, and ends.

        It is a daemon, because an initializer that hands out `max_workers` of something never
        returns on it. If the initializer fails, the pool does not break.
        """
        own: Any = queue.SimpleQueue()
        own.put(SimpleNamespace(run=work))
        own.put(None)
        executor = self._executor()
        if not _HAS_CONTEXTS:
            setup = self._worker_args[2:]
            if executor is not None:
                setup = executor._initializer, executor._initargs
            args = (own, *setup)
        elif executor is not None:
            args = (executor._create_worker_context(), own)
        else:
            args = (copy.copy(self._worker_args[1]), own)
        return threading.Thread(target=self._run_spare, args=args, name=name, daemon=True)

    def _run_spare(self, *args: object) -> None:
        thread: Any = threading.current_thread()
        # Threads that it starts inherit this. Exit still ignores it.
        thread._daemonic = self.daemon
        _standard._worker(lambda: None, *args)  # With no executor, a failure cannot break the pool.

    def claim(self, item: WorkItem) -> WorkItem | None:
        """Take over a queued item for the calling spare thread. None if a worker got there first.

        Returns a copy to run, and leaves the original in the queue as the placeholder.
        """
        spare = threading.current_thread()
        with self._claim_lock, self._no_shutdown():
            if "run" in vars(item):
                return None
            unclaimed = [copy.copy(item)]
            item.run = partial(_run_or_join, unclaimed, spare)
            # A worker that has already taken the item may be inside the original `run`. One that
            # takes it from now on gets the new one, and competes with this thread for the copy.
            if not any(each is item for each in _contents(self._queue)):
                return None
            claimed = _pop(unclaimed)
            if claimed:
                item.future = Future()
                item.future.add_done_callback(partial(_join_at_shutdown, self._executor, spare))
            return claimed

    def make_room(self, placeholder: WorkItem) -> None:
        """Drop a finished task's placeholder from a full queue, since a worker may wait to put."""
        bounded = self._queue
        if isinstance(bounded, queue.Queue) and type(bounded.queue) is deque and bounded.full():
            with bounded.not_full:
                if placeholder in bounded.queue:
                    bounded.queue.remove(placeholder)
                    bounded.not_full.notify()

    @contextmanager
    def _no_shutdown(self) -> Iterator[None]:
        """Keep `shutdown(cancel_futures=True)` from draining the queue during the block."""
        lock = getattr(self._executor(), "_shutdown_lock", None)
        is_held = lock is not None and lock.acquire(timeout=_LOCK_SECONDS)
        try:
            yield
        finally:
            if lock is not None and is_held:
                lock.release()


def _pop(unclaimed: list[WorkItem]) -> WorkItem | None:
    try:
        return unclaimed.pop()  # atomic, with the GIL and without
    except IndexError:
        return None


def _run_or_join(unclaimed: list[WorkItem], spare: threading.Thread, *context: object) -> None:
    if item := _pop(unclaimed):
        item.run(*context)
    else:
        spare.join()


def _join_at_shutdown(reference: Callable[[], Any], spare: threading.Thread, _: object) -> None:
    """`shutdown` has cancelled the placeholder, so it must join the spare thread itself."""
    if (executor := reference()) is not None:
        # The set is replaced and not changed, because another `shutdown` may be looping over it.
        executor._threads = {*executor._threads, spare}
