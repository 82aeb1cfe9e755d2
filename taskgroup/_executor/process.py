"""The process's one scheduler, and what becomes of it at shutdown, exit and fork."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial

from taskgroup._base import new_wake_signal, park
from taskgroup._executor import stdlib, threads, waiting, watcher, worker
from taskgroup._executor.state import ExecutorPool, ExecutorScheduler, ExecutorTask

# How long `shutdown` waits for threads beyond `max_workers` that are still in the initializer.
_ABANDON_SECONDS = 1.0

# New pools use the last one. Only `isolated` adds any.
_schedulers = [ExecutorScheduler(worker.launch, watcher.launch, simulated=False)]


def current() -> ExecutorScheduler:
    return _schedulers[-1]


def new_pool(executor: object) -> ExecutorPool:
    """Make the pool of an executor. It closes when the executor is collected."""
    pool = ExecutorPool(current())
    pool.earlier_stops = stops_in(sys.exception())
    # `weakref.finalize` has a registry, which would keep alive an initializer that is a method.
    pool.owner = weakref.ref(executor, partial(_on_collected, weakref.ref(pool)))
    return pool


def live_pools() -> list[ExecutorPool]:
    """The pools that have threads, apart from those under the explorer."""
    return list(_schedulers[0].pools.copy())


@contextmanager
def isolated() -> Iterator[None]:
    """Give the pools made inside the block a scheduler of their own, for the explorer to control.

    A normal end of the block is to those pools what interpreter exit is to the others.
    """
    scheduler = ExecutorScheduler(worker.launch, watcher.launch, simulated=True)
    _schedulers.append(scheduler)
    try:
        yield
        _drain(scheduler)
    finally:
        scheduler.exiting = True
        _schedulers.remove(scheduler)


def close(pool: ExecutorPool) -> None:
    """Refuse outside work, and let the workers go once the rest is done. Never waits."""
    pool.closed = True
    pool.scheduler.monitor.run(threads.stop_if_drained, pool)


def note_stops(pool: ExecutorPool, error: BaseException | None) -> None:
    """Record whether `error`, which is being handled as the pool is shut down, asks for a stop."""
    for stop in stops_in(error):
        if stop not in pool.earlier_stops:
            pool.failing = True
            pool.interrupted |= isinstance(stop, KeyboardInterrupt)


def stops_in(error: BaseException | None) -> list[BaseException]:
    """The requests to stop among `error` and the exceptions during which it was raised.

    They are Ctrl-C, `SystemExit`, asyncio's cancellation, and whatever else is no `Exception`.
    """
    chain: dict[int, BaseException] = {}
    while error is not None and id(error) not in chain:
        chain[id(error)] = error
        error = error.__context__
    return [each for each in chain.values() if not isinstance(each, Exception)]


def _on_collected(reference: "weakref.ref[ExecutorPool]", _owner: object) -> None:
    pool = reference()
    # In a forked child this can come before `_after_fork`, with the lock held by a lost thread.
    if pool and not (pool.closed or pool.scheduler.exiting) and pool.scheduler.pid == os.getpid():
        close(pool)


def cancel_queued(pool: ExecutorPool) -> None:
    # From inside a step this finds nothing, and workers cancel each task as they come to it.
    for task in _unfinished(pool):
        if future := task.future:
            future.cancel()


def _is_own_thread(pool: ExecutorPool) -> bool:
    own = pool.scheduler.monitor.local.this_thread.worker
    return own is not None and own.pool is pool


def join(pool: ExecutorPool) -> None:
    """Wait until a closed pool's threads have ended, unless they are waiting for this one."""
    scheduler = pool.scheduler
    if scheduler.monitor.local.this_thread.in_step or _is_own_thread(pool):
        return
    tasks = _unfinished(pool)
    if any((future := task.future) and stdlib.locked_by_this_thread(future) for task in tasks):
        return  # This is a signal handler or a finalizer, inside a method of that future.
    while (
        tasks and not pool.detached and (lender := waiting.lending_worker(scheduler, tasks, None))
    ):
        waiting.wait_for(tasks, lender, None)
        tasks = _unfinished(pool)
    del tasks

    signal = new_wake_signal()
    scheduler.monitor.run(threads.wake_when_stopped, pool, signal)
    park(signal)
    deadline = time.monotonic() + _ABANDON_SECONDS
    for thread, each in pool.threads.copy().items():
        if thread is not threading.current_thread() and not each.detached:
            thread.join(max(deadline - time.monotonic(), 0) if each.abandoned else None)
    if pool.watcher_thread not in (None, threading.current_thread()) and not pool.workers:
        pool.watcher_thread.join()


def _unfinished(pool: ExecutorPool) -> list[ExecutorTask]:
    tasks: list[ExecutorTask] = []

    def look() -> None:
        tasks[:] = [each.task for each in pool.workers if each.task and not each.task.done]
        tasks.extend(pool.queue)

    if not pool.scheduler.monitor.local.this_thread.in_step:
        pool.scheduler.monitor.run(look)
    return tasks


def _drain(scheduler: ExecutorScheduler) -> None:
    scheduler.exiting = True
    scheduler.monitor.run(threads.stop_drained_pools, scheduler)
    # Ctrl-C inside `concurrent.futures.wait` can leave this thread holding the locks of futures.
    # The program is over, so nothing else will release them, and the workers need them.
    for pool in scheduler.pools.copy():
        for task in _unfinished(pool):
            if future := task.future:
                stdlib.release_if_held(future)
    # A task may submit to a pool that has been drained, and so give it workers again.
    while pools := [
        pool
        for pool in scheduler.pools.copy()
        if threads.has_attached_workers(pool) and not _is_own_thread(pool)
    ]:
        for pool in pools:
            join(pool)


def _at_exit() -> None:
    stops = stops_in(getattr(sys, "last_value", None))
    for scheduler in _schedulers:
        scheduler.interrupted = any(isinstance(stop, KeyboardInterrupt) for stop in stops)
        _drain(scheduler)


def _after_fork() -> None:
    """Start afresh in the child, where no worker exists and any step may have been half done."""
    for scheduler in _schedulers:
        monitor = scheduler.monitor
        monitor.lock = threading.RLock()
        scheduler.pid = os.getpid()
        this_thread = monitor.local.this_thread
        forker, this_thread.worker = this_thread.worker, None
        if forker:
            forker.forked = True
        pools, scheduler.pools, scheduler.wanted = scheduler.pools, {}, {}
        for pool in pools:
            tasks = [*pool.queue, *(each.task for each in pool.workers if each.task)]
            for each in pool.workers:
                each.needs_thread = False
            pool.reset()
            for task in tasks:
                task.done = task.started = True
                task.waits = task.parent = task.queued_children = task.started_children = None
                # The parent runs these, and their callbacks. To run them here too would do their
                # work twice, and to leave them would hang whoever waits.
                if task.future and not (forker and task is forker.task):
                    error = BrokenExecutor("the task stayed in the parent process at a fork")
                    stdlib.fail_after_fork(task.future, error)


try:
    stdlib.before_threads_are_joined(_at_exit)
except RuntimeError:  # The interpreter is exiting already.
    current().exiting = True
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
