"""The steps that put a task into its pool's queue, or take it out.

All of this runs under the monitor's lock. The main thread can take those marked "Repeatable"; see
`Monitor`.
"""

from taskgroup._base import wake
from taskgroup._executor import admission, lending, threads, tree, wait_steps
from taskgroup._executor.state import ExecutorPool, ExecutorTask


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
        wait_steps.drop_member(wait, task)
        wake(wait.signal)  # The waiting thread does the rest, because that is not repeatable.
    task.waits = None
    threads.stop_if_drained(task.pool)


def take_oldest(pool: ExecutorPool, taken: list[ExecutorTask]) -> None:
    """Take the oldest task from the queue, for the user to run, cancel or drop. Repeatable."""
    if pool.queue and not taken:
        taken.append(next(iter(pool.queue)))
    for task in taken:
        task.taken = True
        mark_started(task)
        threads.stop_if_drained(pool)


def mark_started(task: ExecutorTask) -> None:
    task.started = True
    _dequeue(task)
    if task.parent:
        tree.mark_started(task)
    for wait in task.waits or ():
        wait_steps.drop_queued(wait, task)
        wait.started[task] = None


def _dequeue(task: ExecutorTask) -> None:
    pool = task.pool
    pool.queue.pop(task, None)
    if pool.forced:
        pool.forced.pop(task, None)
    if pool.waiting_for_room:
        admission.announce_room(pool)
