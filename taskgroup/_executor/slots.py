"""The `max_workers` slots of a pool, and how they pass from worker to worker.

A slot in use is a stack of workers, linked by `above` and `below`: each has lent it to the one
above, and only the top one may run. A worker that runs lower down is over the limit; that happens
only where `resume` is told that it is urgent, and ends when those above it finish.

All of this runs under the monitor's lock.
"""

from taskgroup._base import wake
from taskgroup._executor import lending
from taskgroup._executor.state import (
    ExecutorWorker,
    FutureWait,
    remove_from_wanted,
    waiter,
    waiting_task,
)


def lend(wait: FutureWait, borrower: ExecutorWorker) -> None:
    lender = waiter(wait)
    del lender.pool.lendable[wait]
    _link(lender, borrower)


def leave(worker: ExecutorWorker) -> None:
    """A worker has finished with its task: its slot goes back to the lender, or becomes free."""
    pool, below, above = worker.pool, worker.below, worker.above
    pool.running -= 1
    if pool.displaced:
        pool.displaced.pop(worker, None)
    if below or above:
        worker.below = worker.above = None
        _link(below, above)
    if above:
        return
    if below is None:
        pool.free += 1
        while pool.ready and pool.free > 0:
            resume(next(iter(pool.ready)), urgent=False)
    elif below.wait and below.wait.blocked:
        _make_lendable(below.wait)
    elif below.wait:
        _resume(below.wait)


def suspend(wait: FutureWait) -> None:
    """A worker blocks. If it has a slot, it can now lend it."""
    worker = waiter(wait)
    worker.pool.running -= 1
    in_callback = waiting_task(wait).done
    lender = worker.below
    if in_callback and lender and not lender.wait and not worker.above:
        # The lender has gone on with the result, so the slot is not the callback's to lend.
        _link(lender.below, worker)
        _link(worker, lender)
        lender.above = None
        return
    if worker.above and not in_callback and _may_write_off(wait, worker.above):
        _write_off(worker)
    if not worker.above:
        _make_lendable(wait)


def replace_slot(worker: ExecutorWorker) -> None:
    """Give a worker whose slot is lent a new one, to go on with or to lend again."""
    _write_off(worker)
    if worker.wait and worker.wait.blocked:
        _make_lendable(worker.wait)
    elif worker.wait:
        _resume(worker.wait)


def _write_off(worker: ExecutorWorker) -> None:
    """Let the borrower keep the slot, and make a new one for its lender.

    The pool then has one slot too many, and drops the next that comes free.
    """
    _split(worker)
    worker.pool.free -= 1


def hand_over(finisher: ExecutorWorker, wait: FutureWait) -> None:
    """End a wait with the slot of the task that ended it, whoever has the waiter's own."""
    worker = waiter(wait)
    worker.pool.displaced.pop(worker, None)
    if worker.above is not finisher:
        _move_beneath(worker, finisher)
    _resume(wait)


def resume(wait: FutureWait, *, urgent: bool) -> None:
    """End a wait. With no slot to be had, it goes on over the limit if urgent, or else queues."""
    worker = waiter(wait)
    pool = worker.pool
    if worker.above and pool.free > 0:
        pool.free -= 1
        _split(worker)
    elif worker.above and not urgent:
        if not pool.lendable:
            _unblock(wait)
            pool.ready[wait] = None
            return
        _take_lendable(worker, next(iter(pool.lendable)))
    _resume(wait)


def _resume(wait: FutureWait) -> None:
    worker = waiter(wait)
    pool = worker.pool
    pool.lendable.pop(wait, None)
    pool.offers.pop(wait, None)
    pool.ready.pop(wait, None)
    pool.running += 1
    _unblock(wait)
    worker.wait = wait.worker = wait.pick = None
    wake(wait.signal)


def _unblock(wait: FutureWait) -> None:
    wait.blocked = False
    for pool in wait.queued:
        remove_from_wanted(pool, wait)


def _make_lendable(wait: FutureWait) -> None:
    pool = waiter(wait).pool
    pool.lendable[wait] = None
    pool.displaced.pop(waiter(wait), None)
    wait.queues_for_slot = False
    if pool.ready:
        resume(next(iter(pool.ready)), urgent=False)
    else:
        lending.offer(wait)
        lending.offer_for_other_waiters(wait)


def _may_write_off(wait: FutureWait, borrower: ExecutorWorker) -> bool:
    """May a task whose last wait ran out, leaving its slot with `borrower`, lend once more?

    Only if this wait cannot run out too. Otherwise a polling loop would start every task it polls.
    """
    overdue, pool = borrower.task, borrower.pool
    return (
        overdue is not None
        and waiter(wait) not in pool.displaced  # The stall rule sees to that one.
        and not overdue.settled
        and overdue not in wait.started
        and pool in wait.queued
        and wait.timeout is None
        and (wait.local or not wait.any_member)
    )


def _take_lendable(worker: ExecutorWorker, other: FutureWait) -> None:
    """Give `worker` the unused slot of another wait, whose worker gets the borrower instead."""
    owner = waiter(other)
    pool = owner.pool
    del pool.lendable[other]
    pool.offers.pop(other, None)
    if _is_above(owner, worker):
        _lift_out(worker)
        _link_unasked(owner, worker)
    else:
        _link_unasked(owner, worker.above)
    worker.above = None


def _move_beneath(worker: ExecutorWorker, finisher: ExecutorWorker) -> None:
    if _is_above(finisher, worker) or _is_above(worker, finisher):
        _lift_out(worker)
        _link(finisher.below, worker)
    else:  # The two stacks trade their upper parts, so the worker's own lenders stay beneath it.
        _link_unasked(finisher.below, worker.above)
    _link(worker, finisher)


def _is_above(upper: ExecutorWorker, worker: ExecutorWorker) -> bool:
    each = worker.above
    while each and each is not upper:
        each = each.above
    return each is upper


def _lift_out(worker: ExecutorWorker) -> None:
    _link_unasked(worker.below, worker.above)


def _split(worker: ExecutorWorker) -> None:
    _link(None, worker.above)
    worker.above = None


def _link_unasked(lower: ExecutorWorker | None, upper: ExecutorWorker | None) -> None:
    """Give `lower` a borrower that it did not choose."""
    _link(lower, upper)
    if lower and lower.wait:
        lower.wait.queues_for_slot = True


def _link(lower: ExecutorWorker | None, upper: ExecutorWorker | None) -> None:
    if lower:
        lower.above = upper
    if upper:
        upper.below = lower
