"""The process's one scheduler, and what becomes of it at shutdown, exit and fork."""

import os
import sys
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from taskgroup._base import new_wake_signal, park
from taskgroup._executor import stdlib, threads, waiting, worker
from taskgroup._executor.scheduler import ExecutorScheduler
from taskgroup._executor.state import ExecutorPool, ExecutorTask

_FREE_THREADED = "free-threading" in sys.version

_schedulers = [
    ExecutorScheduler(worker.launch, idle_workers_wake=_FREE_THREADED)
]  # New pools use the last.


def current() -> ExecutorScheduler:
    return _schedulers[-1]


@contextmanager
def isolated() -> Iterator[None]:
    """Give the pools made inside the block a scheduler, and so a lock, of their own.

    A normal end of the block is to those pools what interpreter exit is to the others.
    """
    # To the explorer, workers that stir for ever would hide every deadlock.
    scheduler = ExecutorScheduler(worker.launch, idle_workers_wake=False)
    _schedulers.append(scheduler)
    try:
        yield
        _drain(scheduler)
    finally:
        scheduler.exiting = True
        _schedulers.remove(scheduler)


def close(pool: ExecutorPool) -> None:
    """Refuse outside work, and let the workers go once the rest is done. Never waits."""
    scheduler = pool.scheduler
    pool.closed = True
    scheduler.monitor.run(threads.stop_if_drained, pool)


def drop(reference: "weakref.ref[ExecutorPool]", _owner: object) -> None:
    """The executor has been collected."""
    pool = reference()
    # In a forked child this can come before `_after_fork`, with the lock held by a lost thread.
    if pool and not (pool.closed or pool.scheduler.exiting) and pool.scheduler.pid == os.getpid():
        close(pool)


def cancel_queued(pool: ExecutorPool) -> None:
    # From inside a step this finds nothing, and workers cancel each task as they come to it.
    for task in _unfinished(pool):
        if future := task.future:
            future.cancel()


def join(pool: ExecutorPool) -> None:
    """FutureWait until a closed pool's threads have ended, unless they are waiting for this one."""
    scheduler = pool.scheduler
    this_thread = scheduler.monitor.local.this_thread
    if this_thread.in_step or (this_thread.worker and this_thread.worker.pool is pool):
        return
    tasks = _unfinished(pool)
    if any((future := task.future) and stdlib.locked_by_this_thread(future) for task in tasks):
        return  # This is a signal handler or a finalizer, inside a method of that future.
    while tasks and (lender := waiting.lending_worker(scheduler, None)):
        waiting.wait_for(tasks, lender, None)
        tasks = _unfinished(pool)
    del tasks

    signal = new_wake_signal()
    scheduler.monitor.run(threads.wake_when_empty, pool, signal)
    park(signal)
    for thread in pool.threads.copy():
        if thread is not threading.current_thread():
            thread.join()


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
    scheduler.monitor.run(scheduler.stop_drained_pools)
    while pools := scheduler.pools.copy():  # A task may bring a drained pool back to life.
        for pool in pools:
            join(pool)


def _at_exit() -> None:
    for scheduler in _schedulers:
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
                each.has_thread = True
            pool.empty()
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
except RuntimeError:  # Imported during exit.
    current().exiting = True
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
