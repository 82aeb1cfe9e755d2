"""A pool's threads: waking them, hiring them and letting them go. Run under the monitor's lock.

Nobody hands a task to a sleeping thread. A step only makes sure that enough workers are searching,
and each takes a task for itself, so a thread that is slow to start, or never does, holds nothing
up. Whatever is marked "repeatable" can be reached from the main thread; see `Monitor`.
"""

import threading

from taskgroup._base import need_stack, wake
from taskgroup._executor.state import Pool, Task, Worker


def demand(pool: Pool) -> int:
    """How many tasks could start now."""
    queued, slots = len(pool.queue), len(pool.offers) + (pool.free if pool.free > 0 else 0)
    return queued if queued < slots else slots  # `min` and `max` would cost twice as much


def eldest(pool: Pool) -> Worker:
    return next(iter(pool.workers))


def rouse(pool: Pool) -> None:
    """Have a worker on its way to each task that could start. Repeatable."""
    wanted = demand(pool)
    # While a worker is idle, no task is left to one that is still starting.
    while len(pool.searching) - (len(pool.starting) if pool.idle else 0) < wanted:
        if pool.idle:
            if len(pool.searching) > len(pool.starting):
                return  # That one wakes the next. All at once, they would fight over the lock.
            worker = next(reversed(pool.idle))
            if pool.size == 1 and eldest(pool) in pool.idle:
                worker = eldest(pool)
            worker.calls.put(None)  # first: a repeat skips a worker that counts as searching
            pool.searching[worker] = None
            del pool.idle[worker]
        elif pool.refused and pool.searching:
            return  # One attempt at a time.
        else:
            need_stack(20)  # or `Thread.start` would seem to have been refused
            worker = Worker(pool, f"{pool.name}_{pool.hired}")
            pool.scheduler.monitor.local.visitor.unborn[worker] = None  # first, as above
            _enrol(worker)
            pool.hired += 1


def arrive(worker: Worker, thread: threading.Thread, won: list[bool]) -> None:
    """A thread asks to be this worker. An interrupted start is repeated, so two may ask."""
    if not worker.arrived:
        worker.arrived = True
        _enrol(worker)
        worker.pool.threads[thread] = None
        won.append(True)


def give_up(worker: Worker, stranded: list[Task]) -> None:
    """The system refused a thread. Lists the tasks that now have none at all. Repeatable."""
    pool = worker.pool
    if not worker.arrived or worker.dismissed:
        worker.dismissed = worker.arrived = pool.refused = True
        _remove(worker)
        if not pool.workers:
            stranded[:] = pool.queue
        dismiss_if_drained(pool)
        pool.scheduler.break_jam()


def excuse(worker: Worker, news: list[bool]) -> None:
    """The worker's initializer has failed. If the worker is surplus, that counts as a refusal.

    The standard class would not have started it, and an initializer may have only `max_workers`
    of something to hand out.
    """
    pool = worker.pool
    if len(pool.workers) > pool.size:
        news.append(not pool.refused)
        worker.dismissed = True
        give_up(worker, [])


def resign(worker: Worker) -> None:
    """The worker's initializer has broken the pool."""
    pool = worker.pool
    _remove(worker)
    rouse(pool)
    dismiss_if_drained(pool)
    pool.scheduler.break_jam()


def make_idle(worker: Worker) -> None:
    pool = worker.pool
    pool.idle[worker] = None
    surplus = len(pool.workers) - len(pool.starting) > pool.size
    worker.lingers = surplus and worker is not eldest(pool)
    if pool.closed or pool.scheduler.exiting:
        dismiss_if_drained(pool)


def retire(worker: Worker) -> None:
    """A worker that was surplus has been idle for long enough."""
    pool = worker.pool
    worker.lingers = False
    if worker in pool.idle and len(pool.workers) - len(pool.starting) > pool.size:
        _remove(worker)
        if len(pool.threads) > 2 * len(pool.workers):
            for thread in pool.threads.copy():
                if not thread.is_alive():
                    del pool.threads[thread]


def dismiss_if_drained(pool: Pool) -> None:
    """Idle workers stay until the last task ends, since that may still submit. Repeatable."""
    closing = pool.closed or pool.scheduler.exiting
    if closing and not pool.queue and len(pool.idle) + len(pool.searching) >= len(pool.workers):
        for worker in list(pool.idle):
            _remove(worker)


def ring_when_empty(pool: Pool, signal: threading.Lock) -> None:
    """Repeatable."""
    if pool.workers:
        pool.emptied.append(signal)
        dismiss_if_drained(pool)
    else:
        wake(signal)


def _enrol(worker: Worker) -> None:
    pool = worker.pool
    pool.scheduler.pools[pool] = pool.workers[worker] = None
    pool.searching[worker] = pool.starting[worker] = None


def _remove(worker: Worker) -> None:
    pool = worker.pool
    worker.dismissed = True
    worker.calls.put(None)
    pool.workers.pop(worker, None)
    pool.starting.pop(worker, None)
    pool.searching.pop(worker, None)
    if not pool.workers:
        pool.scheduler.pools.pop(pool, None)
        for signal in pool.emptied:
            wake(signal)
        pool.emptied.clear()
    pool.idle.pop(worker, None)  # last, so that a repeated dismissal comes back here
