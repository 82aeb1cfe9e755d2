"""To whom a waiting task lends its slot. Never to work that has nothing to do with it."""

from taskgroup._executor import tree
from taskgroup._executor.state import (
    ExecutorPool,
    ExecutorTask,
    FutureWait,
    blocked_wait,
    waiter,
    waiting_task,
)


def borrower(wait: FutureWait) -> ExecutorTask | None:
    """The queued task that should have this spare slot, if there is one."""
    pool = waiter(wait).pool
    if not pool.queue or wait.satisfied:
        return None
    if members := wait.queued.get(pool):
        return next(iter(members))
    if wait.pick in pool.queue:
        return wait.pick
    if not wait.local:
        return _awaited_through_other_pools(wait, pool)
    if _sure_of_a_slot(wait):
        return tree.queued_descendant(waiting_task(wait))
    return None


def offer(wait: FutureWait) -> None:
    """Put up a spare slot for the next worker that looks for a task, if it has a borrower."""
    pool = waiter(wait).pool
    if wait not in pool.offers and borrower(wait):
        pool.offers[wait] = None


def offer_for_other_waiters(wait: FutureWait) -> None:
    """`wait` has its slot back, so others that wait for the same tasks may be sure of one now."""
    pool = waiter(wait).pool
    if pool.queue and wait not in pool.offers:
        for task in wait.started:
            for other in task.waits or ():
                if other is not wait and other in pool.lendable:
                    offer(other)


def offer_to_new_task(task: ExecutorTask) -> None:
    """Have the nearest ancestor with a slot to spare offer it, now that `task` is queued."""
    pool, ancestor = task.pool, task.parent
    if not any(wait.local for wait in pool.lendable):
        return  # so that a deep chain through several pools is not climbed for nothing
    while ancestor:
        wait = ancestor.worker.wait if ancestor.worker else None
        if wait and wait in pool.lendable and wait not in pool.offers and _sure_of_a_slot(wait):
            pool.offers[wait] = None
            return
        ancestor = ancestor.parent


def offer_from_upstream(task: ExecutorTask, pool: ExecutorPool) -> None:
    """`task` has blocked: have the tasks of another `pool` that wait for it look at their slots."""
    seen, pending = {task}, [task]
    while pending:
        for wait in pending.pop().waits or ():
            if not wait.blocked or (upstream := waiting_task(wait)) in seen:
                continue
            seen.add(upstream)
            if upstream.pool is not pool:
                pending.append(upstream)
            elif wait in pool.lendable:
                offer(wait)


def _awaited_through_other_pools(wait: FutureWait, pool: ExecutorPool) -> ExecutorTask | None:
    """A queued task of `pool` that `wait` needs by way of tasks that have no slot there to lend."""
    seen, pending = {wait}, [wait]
    while pending:
        for task in pending.pop().started:
            onward = blocked_wait(task)
            if onward and task.pool is not pool and onward not in seen:
                if members := onward.queued.get(pool):
                    return next(iter(members))
                seen.add(onward)
                pending.append(onward)
    return None


def _sure_of_a_slot(wait: FutureWait) -> bool:
    """Will the task that ends this wait have a slot to hand over, which nobody else needs?

    Only then may the waiter lend its own to a descendant that it is not waiting for, and which
    may therefore still be running when the wait is over.
    """
    return wait.local and not any(
        other is not wait and other.blocked and waiter(other).above
        for task in wait.started
        for other in task.waits or ()
    )
