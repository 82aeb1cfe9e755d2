"""Whether a pool accepts a task: after shutdown, during exit, and when its queue is full."""

from taskgroup._base import WakeSignal, wake
from taskgroup._executor import tree
from taskgroup._executor.state import ExecutorPool, ExecutorTask

BROKEN = "A thread initializer failed, the thread pool is not usable anymore"
_SHUT_DOWN = "cannot schedule new futures after shutdown"
_EXITING = "cannot schedule new futures after interpreter shutdown"
# Some programs have a task resubmit itself until `shutdown` refuses it.
MAX_GENERATIONS_WHILE_DRAINING = 10_000


def admit(task: ExecutorTask, submitter: ExecutorTask | None) -> None:
    """Accept or reject a task. It needs no lock, so that a finalizer can have its answer."""
    pool = task.pool
    # A callback does not count as a running task, because one that retries must be told to stop.
    running = submitter if submitter and not submitter.done else None
    if pool.broken:
        task.rejection = BROKEN
    elif pool.closed or pool.scheduler.exiting:
        task.rejection = _refusal_while_draining(task, running)
    task.accepted = task.rejection is None


def _refusal_while_draining(task: ExecutorTask, running: ExecutorTask | None) -> str | None:
    pool, scheduler = task.pool, task.pool.scheduler
    if pool.closed:
        task.generation = running.generation + 1 if running else 0
        if pool.cancelling or pool.interrupted or task.generation > MAX_GENERATIONS_WHILE_DRAINING:
            return _SHUT_DOWN
        if not (running and tree.ancestor_in(pool, running)):
            return _SHUT_DOWN
    if scheduler.exiting or pool.failing:
        # The program wants to end. A task that was running may finish with its children's help,
        # but work that nobody is left to wait for, such as a crawler's, must not keep it alive.
        task.exit_root = running and (running.exit_root or running)
        if not task.exit_root or task.exit_root.done or scheduler.interrupted:
            return _SHUT_DOWN if pool.closed else _EXITING
    return None


def reserve_room(pool: ExecutorPool, signal: WakeSignal) -> None:
    """Reserve a place in a bounded queue, or have `signal` woken when there may be one.

    Repeatable.
    """
    if len(pool.queue) + len(pool.reserved) < pool.max_queued or not pool.max_queued:
        pool.reserved[signal] = None
    elif signal not in pool.reserved:
        pool.waiting_for_room[signal] = None


def end_reservation(pool: ExecutorPool, signal: WakeSignal) -> None:
    """The task is queued now, or never will be. Repeatable."""
    pool.reserved.pop(signal, None)
    announce_room(pool)


def announce_room(pool: ExecutorPool) -> None:
    """Have every submitter that waits for room ask again. Repeatable."""
    for signal in pool.waiting_for_room:
        wake(signal)
    pool.waiting_for_room.clear()
