"""A pool's threads: waking them, hiring them and letting them go. Run under the monitor's lock.

Nobody hands a task to a sleeping thread. A step only makes sure that enough workers are searching,
and each takes a task for itself, so a thread that is slow to start, or never does, holds nothing
up. Whatever is marked "repeatable" can be reached from the main thread; see `Monitor`.
"""

import threading

from taskgroup._base import need_stack, wake
from taskgroup._executor.state import ExecutorPool, ExecutorTask, ExecutorWorker


def demand(pool: ExecutorPool) -> int:
    """How many tasks could start now."""
    queued, slots = len(pool.queue), len(pool.offers) + (pool.free if pool.free > 0 else 0)
    return queued if queued < slots else slots  # `min` and `max` would cost twice as much


def first_worker(pool: ExecutorPool) -> ExecutorWorker:
    return next(iter(pool.workers))


def wake_workers(pool: ExecutorPool) -> None:
    """Have a worker on its way to each task that could start. Repeatable."""
    wanted = demand(pool)
    # While a worker is idle, no task is left to one that is still starting.
    while len(pool.searching) - (len(pool.starting) if pool.idle else 0) < wanted:
        if pool.idle:
            if len(pool.searching) > len(pool.starting):
                return  # That one wakes the next. All at once, they would fight over the lock.
            worker = next(reversed(pool.idle))
            if pool.size == 1 and first_worker(pool) in pool.idle:
                worker = first_worker(pool)
            worker.calls.put(None)  # first: a repeat skips a worker that counts as searching
            pool.searching[worker] = None
            del pool.idle[worker]
        elif pool.refused and pool.searching:
            return  # One attempt at a time.
        else:
            need_stack(20)  # or `Thread.start` would seem to have been refused
            worker = ExecutorWorker(pool, f"{pool.name}_{pool.threads_started}")
            pool.scheduler.monitor.local.this_thread.threads_to_start[worker] = (
                None  # first, as above
            )
            _add(worker)
            pool.threads_started += 1


def register_thread(worker: ExecutorWorker, thread: threading.Thread, won: list[bool]) -> None:
    """A thread asks to be this worker. An interrupted start is repeated, so two may ask."""
    if not worker.has_thread:
        worker.has_thread = True
        _add(worker)
        worker.pool.threads[thread] = None
        won.append(True)


def on_thread_refused(worker: ExecutorWorker, stranded: list[ExecutorTask]) -> None:
    """The system refused a thread. Lists the tasks that now have none at all. Repeatable."""
    pool = worker.pool
    if not worker.has_thread or worker.stopped:
        worker.stopped = worker.has_thread = pool.refused = True
        _remove(worker)
        if not pool.workers:
            stranded[:] = pool.queue
        stop_if_drained(pool)
        pool.scheduler.break_pool_cycle()


def on_initializer_failed(worker: ExecutorWorker, news: list[bool]) -> None:
    """The worker's initializer has failed. If the worker is surplus, that counts as a refusal.

    The standard class would not have started it, and an initializer may have only `max_workers`
    of something to hand out.
    """
    pool = worker.pool
    if len(pool.workers) > pool.size:
        news.append(not pool.refused)
        worker.stopped = True
        on_thread_refused(worker, [])


def on_pool_broken(worker: ExecutorWorker) -> None:
    """The worker's initializer has broken the pool."""
    pool = worker.pool
    _remove(worker)
    wake_workers(pool)
    stop_if_drained(pool)
    pool.scheduler.break_pool_cycle()


def make_idle(worker: ExecutorWorker) -> None:
    pool = worker.pool
    pool.idle[worker] = None
    surplus = len(pool.workers) - len(pool.starting) > pool.size
    worker.lingers = surplus and worker is not first_worker(pool)
    if pool.closed or pool.scheduler.exiting:
        stop_if_drained(pool)


def retire(worker: ExecutorWorker) -> None:
    """A worker that was surplus has been idle for long enough."""
    pool = worker.pool
    worker.lingers = False
    if worker in pool.idle and len(pool.workers) - len(pool.starting) > pool.size:
        _remove(worker)
        if len(pool.threads) > 2 * len(pool.workers):
            for thread in pool.threads.copy():
                if not thread.is_alive():
                    del pool.threads[thread]


def stop_if_drained(pool: ExecutorPool) -> None:
    """Idle workers stay until the last task ends, since that may still submit. Repeatable."""
    closing = pool.closed or pool.scheduler.exiting
    if closing and not pool.queue and len(pool.idle) + len(pool.searching) >= len(pool.workers):
        for worker in list(pool.idle):
            _remove(worker)


def wake_when_empty(pool: ExecutorPool, signal: threading.Lock) -> None:
    """Repeatable."""
    if pool.workers:
        pool.empty_signals.append(signal)
        stop_if_drained(pool)
    else:
        wake(signal)


def _add(worker: ExecutorWorker) -> None:
    pool = worker.pool
    pool.scheduler.pools[pool] = pool.workers[worker] = None
    pool.searching[worker] = pool.starting[worker] = None


def _remove(worker: ExecutorWorker) -> None:
    pool = worker.pool
    worker.stopped = True
    worker.calls.put(None)
    pool.workers.pop(worker, None)
    pool.starting.pop(worker, None)
    pool.searching.pop(worker, None)
    if not pool.workers:
        pool.scheduler.pools.pop(pool, None)
        for signal in pool.empty_signals:
            wake(signal)
        pool.empty_signals.clear()
    pool.idle.pop(worker, None)  # last, so that a repeated dismissal comes back here
