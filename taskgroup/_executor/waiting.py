"""The waiting thread's side of a wait."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from taskgroup._base import DeadlockError, cycle_error, describe, need_stack, park, wake
from taskgroup._executor import wait_steps
from taskgroup._executor.condition import FutureCondition
from taskgroup._executor.monitor import STEP_FRAMES
from taskgroup._executor.state import ExecutorScheduler, ExecutorTask, ExecutorWorker, FutureWait

# A wait with a shorter timeout is taken to be polling, which should not change the order of tasks.
_SHORTEST_GUARDED_TIMEOUT = 0.1


def lending_worker(
    scheduler: ExecutorScheduler, members: list[ExecutorTask], timeout: float | None
) -> ExecutorWorker | None:
    """This thread's worker, if the wait that it is about to make is the scheduler's business."""
    this_thread = scheduler.monitor.local.this_thread
    if this_thread.in_step:
        if timeout is None:
            raise DeadlockError(
                "a signal handler or a finalizer waits for a future while the code that it "
                "interrupted holds the executor's lock. Use add_done_callback there."
            )
        return None
    if this_thread.deferred or this_thread.launches:  # The interrupted code has left these.
        scheduler.monitor.catch_up(this_thread)
    worker = this_thread.worker
    if not (worker and worker.task) or (timeout is not None and timeout <= 0):
        return None
    if not worker.wait:
        return worker
    # A `blocking()` block lends to anyone, which is enough unless a member needs that very slot.
    needs_slot = any(task.pool is worker.pool and not task.started for task in members)
    return worker if needs_slot and worker.wait.open_blocks else None


def wait_for_one(
    task: ExecutorTask, condition: FutureCondition, done: Callable[[], bool], timeout: float | None
) -> None:
    """Block any thread until a task's future is `done()`, or the time runs out."""
    if worker := lending_worker(task.pool.scheduler, [task], timeout):
        # This comes before `done()`, so either the task's worker sees it or we see the outcome.
        task.awaited = True
        if not done() and wait_for([task], worker, timeout) and not done():
            condition.sleep(done, timeout)  # The task forked this process, and is still running.
    elif timeout is None or timeout > 0:
        try:
            condition.sleep(done, timeout)
        except KeyboardInterrupt:
            task.pool.failing = True
            raise


def wait_for(tasks: list[ExecutorTask], worker: ExecutorWorker, timeout: float | None) -> bool:
    """Block a worker until all of `tasks` are done. False if the time ran out."""
    wait = FutureWait(tasks)
    try:
        block(wait, worker, timeout)
    finally:
        wait.discarded = True
    return wait.satisfied


def block(wait: FutureWait, worker: ExecutorWorker, timeout: float | None) -> None:
    """Block a worker, and lend its slot, until the wait is over or the time runs out."""
    scheduler = worker.pool.scheduler
    run = scheduler.monitor.run
    deadline = None if timeout is None else time.monotonic() + timeout
    wait.halfway = None
    if deadline is not None and timeout is not None and timeout >= _SHORTEST_GUARDED_TIMEOUT:
        wait.halfway = deadline - timeout / 2
    need_stack(STEP_FRAMES)
    enclosing = worker.wait
    try:
        if enclosing:
            run(wait_steps.suspend_inside_block, wait, enclosing, timeout)
        else:
            run(wait_steps.suspend, wait, worker, timeout)
        while wait.worker:
            woken = sleep(wait, deadline)
            if wait.worker:
                run(wait_steps.reconsider, wait, scheduler, not woken)
    except BaseException:  # a timeout too large for a lock, say
        run(wait_steps.reconsider, wait, scheduler, True)
        raise
    finally:
        if enclosing:
            run(wait_steps.suspend, enclosing, worker, None)
    if wait.cycle:
        functions, wait.cycle = wait.cycle, None
        raise cycle_error([describe(function) for function in functions])
    if wait.threadless:
        wait.threadless = False
        raise RuntimeError(
            "can't start new thread, and every thread that the executor has is waiting for a "
            "queued task. Nest less deeply, raise the system's limit on threads, or let the "
            "initializer succeed on more threads."
        )


def sleep(wait: FutureWait, deadline: float | None) -> bool:
    """Sleep until the wait's signal is woken. False if the deadline came first."""
    if deadline is None:
        park(wait.signal)
        return True
    return wait.signal.acquire(timeout=max(deadline - time.monotonic(), 0))


@contextmanager
def declared_wait(scheduler: ExecutorScheduler) -> Iterator[None]:
    """Lend this thread's slot during the block, if it is a worker's thread."""
    local = scheduler.monitor.local
    worker = None if local.this_thread.in_step else local.this_thread.worker
    if not worker or not worker.task or (worker.wait and not worker.wait.open_blocks):
        yield
        return
    wait = worker.wait
    if not wait:
        wait = FutureWait([])
        wait.declared = wait.external = wait.any_member = wait.foreign = True
        need_stack(STEP_FRAMES)
        scheduler.monitor.run(wait_steps.suspend, wait, worker, None)
    wait.open_blocks += 1
    try:
        yield
    finally:
        # A block in a generator can end on another thread, in a finalizer, or after its task. The
        # worker then ends the wait when the task ends. In a forked child, it is no worker any more.
        this_thread = local.this_thread
        if this_thread.worker is worker and worker.wait is wait and not this_thread.in_step:
            wait.open_blocks -= 1
            if not wait.open_blocks:
                end_declared_wait(wait, worker)


def end_declared_wait(wait: FutureWait, worker: ExecutorWorker) -> None:
    """Block until the worker has a slot again."""
    wait.open_blocks = 0
    worker.pool.scheduler.monitor.run(wait_steps.end_declared_wait, wait)
    while wait.worker:
        sleep(wait, None)


class WaitEvent:
    """Stands in for the `threading.Event` on which `wait` and `as_completed` block."""

    def __init__(self, scheduler: ExecutorScheduler, *, any_member: bool, foreign: bool) -> None:
        self._scheduler = scheduler
        self._wait = wait = FutureWait([])
        self._members: list[ExecutorTask] = []
        wait.external, wait.any_member, wait.foreign = True, any_member, foreign

    def add(self, task: ExecutorTask) -> None:
        self._members.append(task)
        self._wait.unregistered.append(task)

    def __del__(self) -> None:
        self._wait.discarded = True

    def set(self) -> None:
        # Called with a future's lock held, so it must not take the scheduler's.
        self._wait.satisfied = True
        wake(self._wait.signal)

    def clear(self) -> None:
        self._wait.satisfied = False

    def is_set(self) -> bool:
        return self._wait.satisfied

    def wait(self, timeout: float | None = None) -> bool:
        wait = self._wait
        if wait.satisfied:
            return True
        if worker := lending_worker(self._scheduler, self._members, timeout):
            block(wait, worker, timeout)
        else:
            deadline = None if timeout is None else time.monotonic() + timeout
            try:
                while not wait.satisfied and sleep(wait, deadline):
                    pass
            except KeyboardInterrupt:
                for task in self._members:
                    task.pool.failing = True
                raise
        return wait.satisfied
