"""Which task a waiting task lends its slot to. All of this runs under the monitor's lock.

Unrelated work gets a slot only from `blocking()`. It could want a lock that the waiter holds, and
it would open more jobs than `max_workers` allows.
"""

from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType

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
    """The queued task that should have this wait's slot, if there is one."""
    pool = waiter(wait).pool
    if not pool.queue or wait.satisfied:
        return None
    if wait.declared:
        return tree.queued_descendant(waiting_task(wait)) or next(reversed(pool.queue))
    if members := wait.queued.get(pool):
        return next(iter(members))
    if wait.pick in pool.queue:
        return wait.pick
    if not wait.local:
        return _awaited_through_other_pools(wait, pool)
    if _sure_of_a_slot(wait):
        return tree.queued_descendant(waiting_task(wait))
    return None


def older_sibling(wait: FutureWait, task: ExecutorTask) -> ExecutorTask | None:
    """The task that should start ahead of the borrower `task`, as it would in the standard class.

    When threads are scarce there is none, since the sibling could take the last one and keep it.
    """
    lender = waiting_task(wait)
    if wait.declared or task.pool.refused or lender.skips_siblings:
        return None
    if task.parent:
        oldest = next(iter(task.parent.queued_children or [task]))
    else:
        # Tasks from outside are unrelated, but for a chain in which each waits for the one before.
        # Following that backwards would take a thread for every link.
        oldest = next(iter(task.pool.queue))
        is_chain = function_of(lender) == function_of(task) == function_of(oldest)
        if not (is_chain and task.number < lender.number):
            return None
    if oldest.number >= task.number or function_of(oldest) in task.pool.slow_siblings:
        return None
    return oldest


def function_of(task: ExecutorTask) -> object:
    """What tasks that run the same code have in common. Finding it runs none of the user's code."""
    fn: object = (task.call or [None])[0]
    while type(fn) is partial or type(fn) is MethodType:
        fn = fn.func if type(fn) is partial else fn.__func__  # type: ignore[union-attr]
    if type(fn) is FunctionType:
        return fn.__code__
    return fn.__name__ if type(fn) is BuiltinFunctionType else id(type(fn))


def offer(wait: FutureWait) -> None:
    """Offer a lendable slot to the next worker that looks for a task, if it has a borrower."""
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
    """Offer `task` the slots of `blocking()` blocks, and that of its nearest waiting ancestor."""
    pool, ancestor = task.pool, task.parent
    if pool.has_declared_waits:
        pool.offers.update((wait, None) for wait in pool.lendable if wait.declared)
    if not ancestor or not any(wait.local for wait in pool.lendable):
        return  # Otherwise a deep chain through several pools would be climbed for nothing.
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
