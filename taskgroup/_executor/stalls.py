"""The stall rule, which is the last resort when lending has put tasks in an order that hangs.

The scheduler cannot see a wait on a lock, an event or a queue, so two of its choices can be wrong:

- A worker is *displaced* when its slot is with a task that it is not waiting for: an older sibling
  of the awaited task, or the borrower of a `blocking()` block that has ended. That task may be
  blocked until the worker goes on.
- A queued task is *overtaken* when the standard class would be running it by now, and younger
  tasks that started in lent slots have the slots. They may be blocked until it runs.

While a pool has either, a watcher times its stalls; see `watcher`. `rescue_pools` uses the same
view of a pool. The functions that take no step of their own run under the monitor's lock.
"""

import threading
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from taskgroup._base import wake
from taskgroup._executor import lending, slots, threads, tree
from taskgroup._executor.state import (
    ExecutorPool,
    ExecutorTask,
    ExecutorWorker,
    FutureWait,
    Watcher,
)


class Displacement(NamedTuple):
    """How a displaced worker stands."""

    position: object  # It changes whenever the worker comes nearer to its turn.
    halfway: float | None  # that of its wait


@dataclass
class PoolView:
    """A pool at one moment, with the workers of other pools that its tasks are waiting for."""

    queued: int = 0  # zero if a queued task is about to start anyway
    running: dict[threading.Thread, ExecutorTask] = field(default_factory=dict)
    waiting: dict[threading.Thread, FutureWait] = field(default_factory=dict)
    overtaken: ExecutorTask | None = None
    excess_slots: int = 0  # how many more the pool has than `max_workers`
    displaced: dict[ExecutorWorker, Displacement] = field(default_factory=dict)


def look_at(pool: ExecutorPool) -> PoolView:
    view = PoolView()
    pool.scheduler.monitor.run(_fill_view, pool, view)
    return view


def _fill_view(pool: ExecutorPool, view: PoolView) -> None:
    pool.displaced = {worker: t for worker, t in pool.displaced.items() if worker.above}
    for worker, halfway in pool.displaced.items():
        line = pool.ready if worker.wait in pool.ready else pool.queue
        position = next(iter(line), None), worker.above and worker.above.task
        view.displaced[worker] = Displacement(position, halfway)
    view.overtaken, view.excess_slots = overtaken_task(pool), max(-pool.free, 0)
    view.queued = 0 if threads.demand(pool) else len(pool.queue)
    workers, seen = list(pool.workers), set(pool.workers)
    for worker in workers:  # The list grows as the waits are followed.
        wait = worker.wait
        if not (worker.task and worker.thread):
            continue
        if not wait:
            view.running[worker.thread] = worker.task
            continue
        view.waiting[worker.thread] = wait
        needed = [task.worker for task in wait.started if task.worker]
        needed += [each for other in wait.queued if other is not pool for each in other.workers]
        workers += [each for each in needed if each not in seen]
        seen.update(needed)


def overtaken_task(pool: ExecutorPool) -> ExecutorTask | None:
    """The oldest queued task, if it has no slot although the standard class would have begun it.

    That class starts a task as soon as fewer than `max_workers` older ones are unfinished.
    """
    oldest = next(iter(pool.queue), None)
    if not oldest or pool.free > 0 or oldest.number > pool.newest_borrower:
        return None
    older = 0
    for worker in pool.workers:
        if worker.task and worker.task.number < oldest.number:
            older += 1
            if older >= pool.size:
                return None
    return oldest


def note_displaced(worker: ExecutorWorker, halfway: float | None) -> None:
    pool = worker.pool
    pool.displaced[worker] = halfway
    if not pool.watcher:
        watch(pool)
    elif halfway is not None:  # The watcher may have to act sooner than it had planned to look.
        wake(pool.watcher.signal)


def watch(pool: ExecutorPool) -> None:
    """Start a watcher for a pool that has none."""
    scheduler = pool.scheduler
    pool.watcher = Watcher(pool)
    launch = partial(scheduler.launch_watcher, pool.watcher)
    scheduler.monitor.local.this_thread.launches[launch] = None


def stop_watching_if_unneeded(pool: ExecutorPool) -> None:
    if not (pool.displaced or overtaken_task(pool)):
        pool.watcher = None


def on_watcher_lost(pool: ExecutorPool) -> None:
    """With no thread to time a stall, no worker may stay displaced."""
    pool.watcher = None
    for worker in list(pool.displaced):
        _restore(worker)


def restore_displaced(
    pool: ExecutorPool, workers: list[ExecutorWorker], restored: list[ExecutorTask]
) -> None:
    """Give new slots to some of `workers`, and list their tasks in `restored`.

    Those whose awaited task has not started come first. A worker whose wait is over only wants to
    go on, and many of those at once would make `max_workers` meaningless.
    """
    workers = [worker for worker in workers if worker in pool.displaced]
    held_back = [worker for worker in workers if worker.wait not in pool.ready]
    for worker in held_back[: pool.size] or workers[:1]:
        if worker.task and worker in pool.displaced:
            restored.append(worker.task)
            _restore(worker)


def remember_slow_siblings(pool: ExecutorPool, workers: list[ExecutorWorker]) -> None:
    """Have later tasks of the same function not start in place of a younger sibling."""
    for worker in workers:
        if worker.above and worker.above.task:
            pool.slow_siblings.add(lending.function_of(worker.above.task))


def _restore(worker: ExecutorWorker) -> None:
    if worker.task:
        worker.task.skips_siblings = True
    worker.pool.displaced.pop(worker, None)
    if worker.above:
        slots.replace_slot(worker)
        threads.wake_workers(worker.pool)


def start_overtaken_task(pool: ExecutorPool) -> None:
    _force(overtaken_task(pool))


def start_extra_task(pool: ExecutorPool) -> ExecutorTask | None:
    """Start a queued task beyond `max_workers`, and return it. None if nothing is queued.

    It is a descendant of the newest running task that has one, or else the newest queued task.
    """
    started: list[ExecutorTask | None] = []

    def step() -> None:
        tasks = sorted((w.task for w in pool.workers if w.task), key=lambda task: -task.number)
        descendants = filter(None, map(tree.queued_descendant, tasks))
        started.append(next(descendants, None) or next(reversed(pool.queue), None))
        _force(started[0])

    pool.scheduler.monitor.run(step)
    return started[0]


def _force(task: ExecutorTask | None) -> None:
    if task:
        task.pool.forced[task] = None
        threads.wake_workers(task.pool)
