"""Waking, starting and stopping a pool's threads. All of it runs under the monitor's lock.

Nobody hands a task to a sleeping thread. A step only makes sure that enough workers are searching,
and each takes a task for itself, so a thread that is slow to start, or never does, holds nothing
up. Whatever is marked "Repeatable" can be reached from the main thread; see `Monitor`.
"""

import threading
from collections.abc import Iterable
from functools import partial

from taskgroup._base import WakeSignal, need_stack, wake
from taskgroup._executor.state import ExecutorPool, ExecutorScheduler, ExecutorWorker


def demand(pool: ExecutorPool) -> int:
    """How many tasks could start now."""
    queued = len(pool.queue)
    slots = len(pool.offers) + len(pool.forced) + (pool.free if pool.free > 0 else 0)
    return queued if queued < slots else slots  # `min` and `max` would cost twice as much


def wake_workers(pool: ExecutorPool) -> None:
    """Have a worker on its way to each task that could start. Repeatable."""
    wanted = demand(pool)
    # While a worker is idle, no task is left to one that is still starting.
    while len(pool.searching) - (len(pool.starting) if pool.idle else 0) < wanted:
        if pool.idle:
            if len(pool.searching) > len(pool.starting):
                return  # That one wakes the next. Woken together, they would fight over the lock.
            worker = next(reversed(pool.idle))
            if len(pool.workers) > pool.size:  # Core workers come first, so the others can retire.
                worker = next(filter(pool.idle.__contains__, pool.core), worker)
            # It is woken first, because a repeat of this step skips a worker that is searching.
            worker.wakeups.put(None)
            pool.searching[worker] = None
            del pool.idle[worker]
        elif pool.refused and pool.searching:
            return  # After a refusal, only one thread is asked for at a time.
        else:
            need_stack(20)  # Without it, a full stack would look like a refused thread.
            scheduler = pool.scheduler
            worker = ExecutorWorker(pool, f"{pool.name}_{pool.threads_started}")
            launch = partial(scheduler.launch_worker, worker)
            scheduler.monitor.local.this_thread.launches[launch] = None  # first, as above
            _add(worker)
            pool.threads_started += 1


def register_thread(worker: ExecutorWorker, thread: threading.Thread) -> None:
    """A thread asks to be this worker. An interrupted start is repeated, so two may ask."""
    if worker.needs_thread:
        worker.needs_thread, worker.thread = False, thread
        _add(worker)
        worker.pool.threads[thread] = worker


def resize(pool: ExecutorPool, size: int) -> None:
    """Change `max_workers`. A smaller pool lets its running tasks finish. Repeatable."""
    pool.free, pool.size = pool.free + size - pool.size, size
    wake_workers(pool)


def make_idle(worker: ExecutorWorker) -> None:
    pool = worker.pool
    pool.idle[worker] = None
    worker.may_retire = worker not in pool.core
    if pool.closed or pool.scheduler.exiting:
        stop_if_drained(pool)


def retire(worker: ExecutorWorker) -> None:
    """A worker that is not a core one has been idle for long enough."""
    pool = worker.pool
    worker.may_retire = False
    # It stays if it stands in for a core worker that is stuck in the initializer.
    if worker in pool.idle and len(pool.workers) - len(pool.starting) > pool.size:
        remove(worker)
        if len(pool.threads) > 2 * len(pool.workers):
            for thread in pool.threads.copy():
                if not thread.is_alive():
                    del pool.threads[thread]


def detach(pool: ExecutorPool, workers: Iterable[ExecutorWorker]) -> None:
    """Have `shutdown` not wait for these workers. Repeatable."""
    for worker in workers:
        worker.detached = True
        if worker in pool.workers:
            pool.detached[worker] = None
    stop_if_drained(pool)
    _wake_joiners(pool)


def has_attached_workers(pool: ExecutorPool) -> bool:
    return len(pool.workers) > len(pool.detached)


def stop_if_drained(pool: ExecutorPool) -> None:
    """Stop a closing pool's idle workers, once no task is left that could submit. Repeatable."""
    if not (pool.closed or pool.scheduler.exiting) or pool.queue:
        return
    for worker in pool.workers:
        if not (worker in pool.idle or worker in pool.searching or worker.detached):
            return
    for worker in list(pool.idle):
        remove(worker)
    if pool.initializer and pool.initialized >= pool.size:
        # The standard class would not have started these, so their initializers may be waiting for
        # something that only `max_workers` threads can have.
        for worker in list(pool.starting):
            worker.abandoned = True
            remove(worker)


def stop_drained_pools(scheduler: ExecutorScheduler) -> None:
    """Repeatable."""
    for pool in list(scheduler.pools):
        stop_if_drained(pool)


def wake_when_stopped(pool: ExecutorPool, signal: WakeSignal) -> None:
    """Wake `signal` once a closing pool has no worker to wait for. Repeatable."""
    pool.joiners.append(signal)
    stop_if_drained(pool)
    _wake_joiners(pool)


def remove(worker: ExecutorWorker) -> None:
    """Take a worker that has no task out of its pool, and have its thread end. Repeatable."""
    pool = worker.pool
    worker.stopped, worker.needs_thread = True, False
    worker.wakeups.put(None)
    for group in (pool.detached, pool.workers, pool.core, pool.searching):
        group.pop(worker, None)
    if not pool.workers:
        pool.scheduler.pools.pop(pool, None)
    _wake_joiners(pool)
    # These two come last, so that a repeat of `stop_if_drained` comes back here.
    pool.starting.pop(worker, None)
    pool.idle.pop(worker, None)


def _add(worker: ExecutorWorker) -> None:
    pool = worker.pool
    pool.scheduler.pools[pool] = pool.workers[worker] = None
    pool.searching[worker] = pool.starting[worker] = None
    if len(pool.core) < pool.size:
        pool.core[worker] = None


def _wake_joiners(pool: ExecutorPool) -> None:
    if not has_attached_workers(pool):
        if pool.watcher:
            wake(pool.watcher.signal)
        for signal in pool.joiners:
            wake(signal)
        pool.joiners.clear()
