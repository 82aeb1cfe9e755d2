"""The submitting thread's side of `submit`."""

from collections.abc import Iterator
from contextlib import contextmanager

from taskgroup._base import need_stack, new_wake_signal, park
from taskgroup._executor import admission, task_steps, waiting
from taskgroup._executor.monitor import STEP_FRAMES
from taskgroup._executor.state import ExecutorPool, ExecutorTask


def submit(task: ExecutorTask) -> None:
    """Queue a task that has its future, or raise the error that says why the pool refuses it."""
    pool = task.pool
    monitor = pool.scheduler.monitor
    this_thread = monitor.local.this_thread
    submitter = None
    if this_thread.worker:
        need_stack(STEP_FRAMES)
        submitter = this_thread.worker.task
    if this_thread.in_step:  # The step below will be put off, but the caller needs its answer.
        admission.admit(task, submitter)
    monitor.run(task_steps.enqueue, task, submitter)
    if task.rejection:
        broken = task.rejection is admission.BROKEN
        if not (broken and task.accepted):  # If the pool broke afterwards, the future says so.
            task.future = task.call = None
            raise (pool.broken_error if broken else RuntimeError)(task.rejection)


@contextmanager
def room_in_queue(pool: ExecutorPool) -> Iterator[None]:
    """Block until a bounded queue has room for one task, and keep that room during the block."""
    run = pool.scheduler.monitor.run
    worker = pool.scheduler.monitor.local.this_thread.worker
    is_own_task = worker is not None and worker.pool is pool
    # Each task that waits here takes a thread, so a crawler's tasks cannot all be made to.
    if is_own_task and len(pool.workers) - len(pool.idle) > 2 * pool.size:
        yield
        return
    signal = new_wake_signal()
    try:
        run(admission.reserve_room, pool, signal)
        while signal not in pool.reserved:
            if is_own_task:
                with waiting.declared_wait(pool.scheduler):  # Only this pool can make room.
                    park(signal)
            else:
                park(signal)
            run(admission.reserve_room, pool, signal)
        yield
    finally:
        run(admission.end_reservation, pool, signal)
