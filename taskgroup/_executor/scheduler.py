"""The steps that change who runs and who waits. The monitor runs each one under its lock.

Those marked "Repeatable" can be taken by the main thread; see `Monitor`.
"""

from collections import OrderedDict

from taskgroup._base import wake
from taskgroup._executor import admission, cycles, lending, slots, stalls, threads, tree
from taskgroup._executor.state import (
    ExecutorPool,
    ExecutorScheduler,
    ExecutorTask,
    ExecutorWorker,
    FutureWait,
    blocked_wait,
    remove_from_wanted,
    waiter,
    waiting_task,
)

# Tasks


def enqueue(task: ExecutorTask, submitter: ExecutorTask | None) -> None:
    """Queue a task, unless it is rejected. Repeatable."""
    pool = task.pool
    scheduler = pool.scheduler
    if not task.accepted and (pool.closed or pool.broken or scheduler.exiting):
        admission.admit(task, submitter)
    if task.rejection or task.started or task.done:
        return
    task.accepted = True
    task.number = scheduler.submitted = scheduler.submitted + 1
    pool.queue[task] = None
    if submitter:
        tree.add_child(task, submitter)
    if pool.lendable:
        lending.offer_to_new_task(task)
    threads.wake_workers(pool)


def withdraw(task: ExecutorTask) -> None:
    """Someone other than its worker has completed or cancelled a task's future. Repeatable."""
    if task.taken or not task.started:
        _dequeue(task)
        task.done = True
        tree.prune(task)
    for wait in task.waits or ():
        _drop_member(wait, task)
        wake(wait.signal)  # The waiting thread does the rest, because that is not repeatable.
    task.waits = None
    threads.stop_if_drained(task.pool)


def take_oldest(pool: ExecutorPool, taken: list[ExecutorTask]) -> None:
    """Take the oldest task from the queue, for the user to run, cancel or drop. Repeatable."""
    if pool.queue and not taken:
        taken.append(next(iter(pool.queue)))
    for task in taken:
        task.taken = True
        _mark_started(task)
        threads.stop_if_drained(pool)


def finish(worker: ExecutorWorker, keep_slot: bool) -> None:
    """The worker's task has its outcome. Unless it keeps the slot, the worker takes the next."""
    task = worker.task
    assert task is not None
    task.done, task.worker = True, None
    if task.depth or task.started_children is not None:
        tree.prune(task)
    if task.waits:
        _release_waits(task, worker)
    if not keep_slot:
        move_on(worker)
    elif worker.pool.scheduler.wanted:
        break_pool_cycle(worker.pool.scheduler)


def move_on(worker: ExecutorWorker) -> None:
    """The worker has run its task's callbacks and finalizers, and gives up its slot."""
    worker.task = None
    slots.leave(worker)
    _find_work(worker)


def _release_waits(task: ExecutorTask, finisher: ExecutorWorker) -> None:
    waits, task.waits = task.waits or [], None
    for wait in waits:
        _drop_member(wait, task)
    over = [wait for wait in waits if wait.blocked and wait.satisfied]
    # There is one slot to hand over, and the task's own lender has the first claim.
    claims = [w for w in over if waiter(w).above and waiter(w).pool is task.pool]
    claims.sort(key=lambda wait: waiter(wait).above is not finisher)
    if claims:
        slots.hand_over(finisher, claims[0])
    for wait in over:  # Those that still have their slots go first, before another can take one.
        if wait.blocked and not waiter(wait).above:
            slots.resume(wait, urgent=False)
    for wait in over:
        if wait.blocked:
            slots.resume(wait, urgent=wait not in claims and _is_urgent(wait))
    for wait in waits:
        if wait.blocked and wait.any_member:  # It has one way fewer to end.
            _break_task_cycle(wait)


def _mark_started(task: ExecutorTask) -> None:
    task.started = True
    _dequeue(task)
    if task.parent:
        tree.mark_started(task)
    for wait in task.waits or ():
        _drop_queued(wait, task)
        wait.started[task] = None


def _dequeue(task: ExecutorTask) -> None:
    pool = task.pool
    pool.queue.pop(task, None)
    if pool.forced:
        pool.forced.pop(task, None)
    if pool.waiting_for_room:
        admission.announce_room(pool)


# Waits


def suspend(wait: FutureWait, worker: ExecutorWorker, timeout: float | None) -> None:
    """The worker is about to block in `wait`, unless that turns out to be over already."""
    pool = worker.pool
    scheduler = pool.scheduler
    if wait.unregistered:
        _register(wait, scheduler)
    if wait.satisfied:
        return
    wait.worker, worker.wait = worker, wait
    wait.blocked, wait.timeout, wait.queues_for_slot = True, timeout, False
    wait.local = not wait.foreign and len(wait.pools) == 1 and pool in wait.pools
    pool.has_declared_waits |= wait.declared
    for other in wait.queued:
        scheduler.wanted.setdefault(other, {})[wait] = None
    slots.suspend(wait)
    _break_task_cycle(wait)
    threads.wake_workers(pool)
    task = worker.task
    if task and task.waits and (not wait.local or any(map(blocked_wait, wait.started))):
        for other in scheduler.wanted:
            if other is not pool and other.lendable:
                lending.offer_from_upstream(task, other)
                threads.wake_workers(other)
    break_pool_cycle(scheduler)


def suspend_inside_block(wait: FutureWait, block: FutureWait, timeout: float | None) -> None:
    """Put a wait for futures in the place of the `blocking()` block that it is made in."""
    worker = waiter(block)
    slots.resume(block, urgent=True)
    if worker.above:  # The block's borrower still has the slot.
        stalls.note_displaced(worker, wait.halfway)
    suspend(wait, worker, timeout)
    if not wait.worker:
        worker.pool.displaced.pop(worker, None)


def reconsider(wait: FutureWait, scheduler: ExecutorScheduler, expired: bool) -> None:
    """The waiting thread woke by itself, or was woken by a thread that took no step for it."""
    if wait.worker and expired:
        slots.resume(wait, urgent=True)
    elif wait.blocked and not wait.satisfied:
        _break_task_cycle(wait)
    # If a member has settled, its worker is about to take a step, and has a slot to hand over.
    elif wait.blocked and not any(task.settled for task in wait.started):
        slots.resume(wait, urgent=_is_urgent(wait))
    break_pool_cycle(scheduler)


def end_declared_wait(wait: FutureWait) -> None:
    """A `blocking()` block has ended. Its worker goes on as soon as it has a slot."""
    worker = waiter(wait)
    slots.resume(wait, urgent=False)
    if wait.worker:
        stalls.note_displaced(worker, None)
    break_pool_cycle(worker.pool.scheduler)


def _is_urgent(wait: FutureWait) -> bool:
    """Whether a wait that was ended from outside its pool may go on while its borrower runs.

    The point of such a wait is often to give up on the borrower, which may never finish until it
    is told to. That does not apply to a borrower that the wait was not for.
    """
    return wait.any_member or not wait.queues_for_slot


def _register(wait: FutureWait, scheduler: ExecutorScheduler) -> None:
    members, wait.unregistered = wait.unregistered, []
    members.sort(key=lambda task: task.number)
    for task in members:
        if task.pool.scheduler is not scheduler:
            wait.foreign = True
        elif not task.done:
            wait.pools[task.pool] = None
            task.waits = [*(w for w in task.waits or () if not w.discarded), wait]
            if task.started:
                wait.started[task] = None
            elif task.pool in wait.queued:
                wait.queued[task.pool][task] = None
            else:
                wait.queued[task.pool] = OrderedDict({task: None})
    if not (wait.external or wait.pools):
        wait.satisfied = True


def _drop_member(wait: FutureWait, task: ExecutorTask) -> None:
    wait.started.pop(task, None)
    _drop_queued(wait, task)
    if not (wait.external or wait.started or wait.queued):
        wait.satisfied = True


def _drop_queued(wait: FutureWait, task: ExecutorTask) -> None:
    members = wait.queued.get(task.pool)
    if members and task in members and len(members) == 1:
        remove_from_wanted(task.pool, wait)
        del wait.queued[task.pool]
    elif members:
        members.pop(task, None)


def _break_task_cycle(wait: FutureWait) -> None:
    """If `wait` is in a cycle of tasks, make every wait in the cycle fail."""
    waits = cycles.find_task_cycle(wait) if wait.blocked and wait.started else []
    functions: list[object] = [(waiting_task(each).call or [None])[0] for each in waits]
    for place, each in enumerate(waits):
        each.cycle = functions[place:] + functions[:place]
    for each in sorted(waits, key=lambda each: waiter(each).above is not None):
        slots.resume(each, urgent=False)


def break_pool_cycle(scheduler: ExecutorScheduler) -> None:
    """If pools hold each other up, lend one slot. If no thread can use it, fail one wait."""
    stopped = [pool for pool in scheduler.wanted if not (pool.running or pool.searching)]
    stuck = cycles.find_pool_cycles(stopped) if stopped else []
    # If a task could start and no worker is searching, the pool was refused a thread.
    if able := [(wait, pool) for wait, pool in stuck if not threads.demand(pool)]:
        # A one-worker pool gives way last, as it often owns something. Among the rest the deepest
        # task is best, because it keeps each slot's stack as short as the nesting.
        task = max(
            (next(iter(wait.queued[pool])) for wait, pool in able),
            key=lambda task: (task.pool.size > 1, task.depth),
        )
        lender = min(task.pool.lendable, key=lambda wait: waiting_task(wait).depth)
        lender.pick, lender.queues_for_slot = task, True
        task.pool.offers[lender] = None
        threads.wake_workers(task.pool)
    elif untimed := [wait for wait, _ in stuck if wait.timeout is None]:
        victim = max(untimed, key=lambda wait: waiting_task(wait).depth)
        victim.threadless = True
        slots.resume(victim, urgent=False)


# Workers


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


def on_thread_refused(worker: ExecutorWorker, stranded: list[ExecutorTask]) -> None:
    """The system refused a thread. Lists the tasks that now have none at all. Repeatable."""
    pool = worker.pool
    if worker.needs_thread or worker.stopped:
        worker.stopped = pool.refused = True
        threads.remove(worker)
        if not pool.workers:
            stranded[:] = pool.queue
        threads.stop_if_drained(pool)
        break_pool_cycle(pool.scheduler)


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
    break_pool_cycle(pool.scheduler)


def _find_work(worker: ExecutorWorker) -> None:
    """Give the worker a task, or make it idle."""
    pool = worker.pool
    task = _claim(worker) if pool.queue else None
    if task:
        # The worker gets it before it leaves the queue, so that a fork finds it in one of the two.
        worker.task, task.worker = task, worker
        pool.running += 1
        if task.parent or task.waits or pool.forced or pool.waiting_for_room:
            _mark_started(task)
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
        break_pool_cycle(pool.scheduler)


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
