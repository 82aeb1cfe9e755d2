"""The steps by which a worker gets a task, finishes it, or fails to start.

All of this runs under the monitor's lock. The main thread can take the one marked "Repeatable"; see
`Monitor`.
"""

from taskgroup._executor import lending, slots, stalls, task_steps, threads, tree, wait_steps
from taskgroup._executor.state import ExecutorTask, ExecutorWorker, FutureWait, waiter


def search(worker: ExecutorWorker) -> None:
    """A worker has just started, or woken, and looks for a task."""
    pool = worker.pool
    if not worker.stopped:
        if worker in pool.starting:
            del pool.starting[worker]
            pool.initialized += 1
            pool.refused = False
        pool.searching.pop(worker, None)
        pool.idle.pop(worker, None)
        _find_work(worker)


def finish(worker: ExecutorWorker, keep_slot: bool) -> None:
    """The worker's task has its outcome. Unless it keeps the slot, the worker takes the next."""
    task = worker.task
    assert task is not None
    task.done, task.worker = True, None
    if task.depth or task.started_children is not None:
        tree.prune(task)
    if task.waits:
        wait_steps.release_waits(task, worker)
    if not keep_slot:
        move_on(worker)
    elif worker.pool.scheduler.wanted:
        wait_steps.break_pool_cycle(worker.pool.scheduler)


def move_on(worker: ExecutorWorker) -> None:
    """The worker has run its task's callbacks and finalizers, and gives up its slot."""
    worker.task = None
    slots.leave(worker)
    _find_work(worker)


def on_thread_refused(worker: ExecutorWorker, stranded: list[ExecutorTask]) -> None:
    """The system refused a thread. Lists the tasks that now have none at all. Repeatable."""
    pool = worker.pool
    if worker.needs_thread or worker.stopped:
        worker.stopped = pool.refused = True
        threads.remove(worker)
        if not pool.workers:
            stranded[:] = pool.queue
        threads.stop_if_drained(pool)
        wait_steps.break_pool_cycle(pool.scheduler)


def on_initializer_failed(worker: ExecutorWorker, is_first_failure: list[bool]) -> None:
    """If the pool has more than `max_workers` threads, count the failure as a refused thread.

    The standard class would not have started this one, and an initializer may have only
    `max_workers` of something to hand out.
    """
    pool = worker.pool
    if len(pool.workers) > pool.size:
        is_first_failure.append(not pool.refused)
        worker.stopped = True
        on_thread_refused(worker, [])


def on_pool_broken(worker: ExecutorWorker) -> None:
    """The worker's initializer has broken the pool, and the queued tasks have been failed."""
    pool = worker.pool
    threads.remove(worker)
    threads.wake_workers(pool)
    threads.stop_if_drained(pool)
    wait_steps.break_pool_cycle(pool.scheduler)


def _find_work(worker: ExecutorWorker) -> None:
    """Give the worker a task, or make it idle."""
    pool = worker.pool
    task = _claim(worker) if pool.queue else None
    if task:
        # The worker gets it before it leaves the queue, so that a fork finds it in one of the two.
        worker.task, task.worker = task, worker
        pool.running += 1
        if task.parent or task.waits or pool.forced or pool.waiting_for_room:
            task_steps.mark_started(task)
        else:  # Most tasks come this way, which saves two calls.
            task.started = True
            del pool.queue[task]
    else:
        threads.make_idle(worker)
    if pool.queue:
        threads.wake_workers(pool)
        if pool.newest_borrower and not pool.watcher and stalls.overtaken_task(pool):
            stalls.watch(pool)
    elif pool.offers:
        pool.offers.clear()
    if pool.scheduler.wanted:
        wait_steps.break_pool_cycle(pool.scheduler)


def _claim(worker: ExecutorWorker) -> ExecutorTask | None:
    """Choose a queued task for the worker, and give the worker a slot for it."""
    pool = worker.pool
    if pool.forced:
        pool.free -= 1
        return next(iter(pool.forced))
    # A free slot comes first and goes to the oldest task, as in the standard class. But when
    # threads are scarce, they must go to finishing what has been begun.
    if pool.offers and (pool.free <= 0 or pool.refused):
        while pool.offers:
            wait, _ = pool.offers.popitem(last=False)
            if task := lending.borrower(wait):
                return _lend(wait, worker, task)
    if pool.free <= 0:
        return None
    if pool.size == 1 and (first := next(iter(pool.workers))) is not worker and not first.task:
        return None  # Whatever is not nested stays on the pool's first thread.
    pool.free -= 1
    return next(iter(pool.queue))


def _lend(wait: FutureWait, worker: ExecutorWorker, task: ExecutorTask) -> ExecutorTask:
    """Lend the slot for `task`, or for an older sibling of it. Returns the one that starts."""
    pool = worker.pool
    slots.lend(wait, worker)
    if sibling := lending.older_sibling(wait, task):
        task, wait.queues_for_slot = sibling, True
        stalls.note_displaced(waiter(wait), wait.halfway)
    pool.newest_borrower = max(pool.newest_borrower, task.number)
    return task
