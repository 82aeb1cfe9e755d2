"""The steps that begin and end a wait, and break the cycles that waits form.

All of this runs under the monitor's lock.
"""

from collections import OrderedDict

from taskgroup._executor import (
    cycles,
    lending,
    slots,
    stalls,
    threads,
)
from taskgroup._executor.state import (
    ExecutorScheduler,
    ExecutorTask,
    ExecutorWorker,
    FutureWait,
    blocked_wait,
    remove_from_wanted,
    waiter,
    waiting_task,
)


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


def release_waits(task: ExecutorTask, finisher: ExecutorWorker) -> None:
    waits, task.waits = task.waits or [], None
    for wait in waits:
        drop_member(wait, task)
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


def drop_member(wait: FutureWait, task: ExecutorTask) -> None:
    wait.started.pop(task, None)
    drop_queued(wait, task)
    if not (wait.external or wait.started or wait.queued):
        wait.satisfied = True


def drop_queued(wait: FutureWait, task: ExecutorTask) -> None:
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
