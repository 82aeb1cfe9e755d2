"""The steps that change who runs and who waits. Each is run by the monitor, under its lock.

Those marked "repeatable" can be taken by the main thread; see `Monitor`.
"""

import os
from collections import OrderedDict
from collections.abc import Callable

from taskgroup._base import wake
from taskgroup._executor import cycles, lending, slots, threads, tree
from taskgroup._executor.monitor import Monitor
from taskgroup._executor.state import (
    ExecutorPool,
    ExecutorTask,
    ExecutorWorker,
    FutureWait,
    blocked_wait,
    remove_from_wanted,
    waiter,
    waiting_task,
)

BROKEN = "A thread initializer failed, the thread pool is not usable anymore"
# Some programs have a task resubmit itself until `shutdown` refuses it.
MAX_GENERATIONS_WHILE_DRAINING = 10_000


class ExecutorScheduler:
    def __init__(
        self, launch: Callable[[ExecutorWorker], None], *, idle_workers_wake: bool
    ) -> None:
        self.monitor = Monitor(launch)
        self.idle_workers_wake = idle_workers_wake  # see `worker._sleep_while_idle`
        self.pools: dict[ExecutorPool, None] = {}  # those that have workers
        # For each pool, the blocked waits that have a member in its queue.
        self.wanted: dict[ExecutorPool, dict[FutureWait, None]] = {}
        self.submitted = 0
        self.pid = os.getpid()  # the process whose threads these are
        self.exiting = False  # only ever becomes true; set without the lock

    # Tasks

    def admit(self, task: ExecutorTask, submitter: ExecutorTask | None) -> None:
        """Accept or reject a task. It needs no lock, so that a finalizer can have its answer."""
        pool = task.pool
        # Callbacks do not count as running: one that retries must be told when to stop.
        running = submitter if submitter and not submitter.done else None
        if pool.broken:
            task.rejection = BROKEN
        elif pool.closed or self.exiting:
            task.rejection = self._refusal_while_draining(task, running)
        task.accepted = task.rejection is None

    def _refusal_while_draining(
        self, task: ExecutorTask, running: ExecutorTask | None
    ) -> str | None:
        pool = task.pool
        if pool.closed:
            task.generation = running.generation + 1 if running else 0
            ours = running and tree.ancestor_in(pool, running)
            if not ours or pool.cancelling or task.generation > MAX_GENERATIONS_WHILE_DRAINING:
                return "cannot schedule new futures after shutdown"
        if self.exiting:
            # A task that resubmits itself until it is refused must not keep the process alive.
            task.exit_root = running and (running.exit_root or running)
            if not task.exit_root or task.exit_root.done:
                return "cannot schedule new futures after interpreter shutdown"
        return None

    def enqueue(self, task: ExecutorTask, submitter: ExecutorTask | None) -> None:
        """Repeatable."""
        pool = task.pool
        if not task.accepted and (pool.closed or pool.broken or self.exiting):
            self.admit(task, submitter)
        if task.rejection or task.started or task.done:
            return
        task.accepted = True
        task.number = self.submitted = self.submitted + 1
        pool.queue[task] = None
        if submitter:
            tree.add_child(task, submitter)
            if pool.lendable:
                lending.offer_to_new_task(task)
        threads.wake_workers(pool)

    def withdraw(self, task: ExecutorTask) -> None:
        """Someone other than its worker has completed or cancelled a task's future. Repeatable."""
        if not task.started:
            task.pool.queue.pop(task, None)
            task.done = True
            tree.prune(task)
        for wait in task.waits or ():
            self._drop_member(wait, task)
            wake(wait.signal)  # Its own thread does the rest, which is not repeatable.
        task.waits = None
        threads.stop_if_drained(task.pool)

    def finish(self, worker: ExecutorWorker, keep_slot: bool) -> None:
        """The worker's task has its outcome. Unless it keeps the slot, it takes the next."""
        task = worker.task
        assert task is not None
        task.done, task.worker = True, None
        if task.depth or task.started_children is not None:
            tree.prune(task)
        if task.waits:
            self._release_waits(task, worker)
        if not keep_slot:
            self.move_on(worker)
        elif self.wanted:
            self.break_pool_cycle()

    def move_on(self, worker: ExecutorWorker) -> None:
        worker.task = None
        slots.leave(worker)
        self._seek(worker)

    def _release_waits(self, task: ExecutorTask, finisher: ExecutorWorker) -> None:
        waits, task.waits = task.waits or [], None
        for wait in waits:
            self._drop_member(wait, task)
        over = [wait for wait in waits if wait.blocked and wait.satisfied]
        # There is one slot to hand over, and the task's own lender has the first claim.
        claims = [w for w in over if waiter(w).above and waiter(w).pool is task.pool]
        claims.sort(key=lambda wait: waiter(wait).above is not finisher)
        if claims:
            slots.hand_over(finisher, claims[0])
        for wait in over:  # Those with a spare slot first, lest a rival take it.
            if wait.blocked and not waiter(wait).above:
                slots.resume(wait, urgent=False)
        for wait in over:
            if wait.blocked:
                slots.resume(wait, urgent=wait not in claims and _is_urgent(wait))
        for wait in waits:
            if wait.blocked and wait.any_member:  # It has one way out fewer.
                self._break_task_cycle(wait)

    # Waits

    def suspend(self, wait: FutureWait, worker: ExecutorWorker, timed: bool) -> None:
        if wait.unregistered:
            self._register(wait)
        if wait.satisfied:
            return
        pool = worker.pool
        wait.worker, worker.wait = worker, wait
        wait.blocked, wait.timed, wait.queues_for_slot = True, timed, False
        wait.local = not wait.foreign and len(wait.pools) == 1 and pool in wait.pools
        for other in wait.queued:
            self.wanted.setdefault(other, {})[wait] = None
        slots.suspend(wait)
        self._break_task_cycle(wait)
        threads.wake_workers(pool)
        task = worker.task
        if task and task.waits and (not wait.local or any(map(blocked_wait, wait.started))):
            for other in self.wanted:
                if other is not pool and other.lendable:
                    lending.offer_from_upstream(task, other)
                    threads.wake_workers(other)
        self.break_pool_cycle()

    def reconsider(self, wait: FutureWait, expired: bool) -> None:
        """The waiting thread woke by itself, or was woken by a thread that took no step for it."""
        if wait.worker and expired:
            slots.resume(wait, urgent=True)
        elif wait.blocked and not wait.satisfied:
            self._break_task_cycle(wait)
        # A settled member's worker is on its way here, with a slot to hand over.
        elif wait.blocked and not any(task.settled for task in wait.started):
            slots.resume(wait, urgent=_is_urgent(wait))
        self.break_pool_cycle()

    def _register(self, wait: FutureWait) -> None:
        members, wait.unregistered = wait.unregistered, []
        members.sort(key=lambda task: task.number)
        for task in members:
            if task.pool.scheduler is not self:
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

    def _drop_member(self, wait: FutureWait, task: ExecutorTask) -> None:
        wait.started.pop(task, None)
        self._drop_queued(wait, task)
        if not (wait.external or wait.started or wait.queued):
            wait.satisfied = True

    def _drop_queued(self, wait: FutureWait, task: ExecutorTask) -> None:
        members = wait.queued.get(task.pool)
        if members and task in members and len(members) == 1:
            remove_from_wanted(task.pool, wait)
            del wait.queued[task.pool]
        elif members:
            members.pop(task, None)

    def _break_task_cycle(self, wait: FutureWait) -> None:
        waits = cycles.find_task_cycle(wait) if wait.blocked and wait.started else []
        functions: list[object] = [(waiting_task(each).call or [None])[0] for each in waits]
        for place, each in enumerate(waits):
            each.cycle = functions[place:] + functions[:place]
        for each in sorted(waits, key=lambda each: waiter(each).above is not None):
            slots.resume(each, urgent=False)

    def break_pool_cycle(self) -> None:
        """If pools hold each other up, lend one slot; if no thread can use it, fail one wait."""
        stalled = [pool for pool in self.wanted if not (pool.running or pool.searching)]
        jam = cycles.find_pool_cycles(stalled) if stalled else []
        # A pool that has nobody searching for a task that could start was refused a thread.
        if able := [(wait, pool) for wait, pool in jam if not threads.demand(pool)]:
            # One-worker pools last, as they often own something; then the deepest task, which
            # keeps each slot's stack as short as the nesting.
            task = max(
                (next(iter(wait.queued[pool])) for wait, pool in able),
                key=lambda task: (task.pool.size > 1, task.depth),
            )
            lender = min(task.pool.lendable, key=lambda wait: waiting_task(wait).depth)
            lender.pick, lender.queues_for_slot = task, True
            task.pool.offers[lender] = None
            threads.wake_workers(task.pool)
        elif untimed := [wait for wait, _ in jam if not wait.timed]:
            victim = max(untimed, key=lambda wait: waiting_task(wait).depth)
            victim.threadless = True
            slots.resume(victim, urgent=False)

    # Workers

    def search(self, worker: ExecutorWorker) -> None:
        """A worker has just started, or woken."""
        pool = worker.pool
        if not worker.stopped:
            if worker in pool.starting:
                del pool.starting[worker]
                pool.refused = False
            pool.searching.pop(worker, None)
            pool.idle.pop(worker, None)
            self._seek(worker)

    def _seek(self, worker: ExecutorWorker) -> None:
        """Give the worker a task, or make it idle."""
        pool = worker.pool
        task = self._claim(worker) if pool.queue else None
        if task:
            worker.task, task.worker, task.started = task, worker, True
            del pool.queue[task]  # after, so that a fork finds the task in one place or the other
            pool.running += 1
            if task.parent:
                tree.mark_started(task)
            for wait in task.waits or ():
                self._drop_queued(wait, task)
                wait.started[task] = None
        else:
            threads.make_idle(worker)
        if pool.queue:
            threads.wake_workers(pool)
        elif pool.offers:
            pool.offers.clear()
        if self.wanted:
            self.break_pool_cycle()

    def _claim(self, worker: ExecutorWorker) -> ExecutorTask | None:
        pool = worker.pool
        # A free slot comes first and goes to the oldest task, as in the standard class; unless
        # threads are scarce, when they must go to finishing what has been begun.
        if pool.offers and (pool.free <= 0 or pool.refused):
            while pool.offers:
                wait, _ = pool.offers.popitem(last=False)
                if task := lending.borrower(wait):
                    slots.lend(wait, worker)
                    return task
        if pool.free <= 0:
            return None
        if (
            pool.size == 1
            and (first_worker := threads.first_worker(pool)) is not worker
            and not first_worker.task
        ):
            return None  # Whatever is not nested stays on the pool's first thread.
        pool.free -= 1
        return next(iter(pool.queue))

    def stop_drained_pools(self) -> None:
        """Repeatable."""
        for pool in list(self.pools):
            threads.stop_if_drained(pool)


def _is_urgent(wait: FutureWait) -> bool:
    """May a wait that something outside its pool has ended go on while its borrower still runs?

    Yes, unless the borrower was forced on it: the point of such a wait is often to give up on
    the borrower, which may never finish until it is told to.
    """
    return wait.any_member or not wait.queues_for_slot
