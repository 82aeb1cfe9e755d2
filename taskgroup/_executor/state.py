"""What the scheduler knows: pools, their tasks and workers, and who waits for whom.

One lock, the monitor's, guards every field here unless a comment says otherwise. It is shared by
all pools, because waits cross pools. Dictionaries with `None` for values are ordered sets, so that
no decision depends on an address. They are `OrderedDict`s where an end is looked at again and
again, which in a plain `dict` costs time for every entry deleted there.
"""

from __future__ import annotations

import os
import queue
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from concurrent.futures.thread import BrokenThreadPool
from typing import Any

from taskgroup._base import WakeSignal, new_wake_signal
from taskgroup._executor.monitor import Monitor

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class ExecutorScheduler:
    """The state that all executors of a process share, and the lock that guards it."""

    def __init__(
        self,
        launch_worker: Callable[[ExecutorWorker], None],
        launch_watcher: Callable[[Watcher], None],
        *,
        simulated: bool,
    ) -> None:
        self.monitor: Monitor[ExecutorWorker] = Monitor()
        self.launch_worker = launch_worker
        self.launch_watcher = launch_watcher
        # Under the explorer, time is virtual and the threads' frames are not their own.
        self.simulated = simulated
        self.pools: dict[ExecutorPool, None] = {}  # those that have workers
        # For each pool, the blocked waits that have a member in its queue.
        self.wanted: dict[ExecutorPool, dict[FutureWait, None]] = {}
        self.submitted = 0
        self.pid = os.getpid()  # the process whose threads these are
        # These only ever become true, and are set without the lock.
        self.exiting = False
        self.interrupted = False  # Ctrl-C is the reason for the exit


class ExecutorPool:
    """One executor's state. Workers hold this and never the executor, so that can be collected."""

    def __init__(self, scheduler: ExecutorScheduler) -> None:
        self.scheduler = scheduler
        # These follow the executor's attributes, and are set without the lock.
        self.name = ""
        self.initializer: Callable[[], object] | None = None
        self.finalizer: Callable[[], object] | None = None
        self.make_call: Callable[..., Call] | None = None  # for a worker context of the user's
        self.broken_error: type[Exception] = BrokenThreadPool
        self.owner: object = None  # a weak reference to the executor, whose end closes the pool

        # Requests to stop that were being handled before the pool was used, and so say nothing
        # about why it is shut down. It is set without the lock.
        self.earlier_stops: list[BaseException] = []

        self.size = 0  # `max_workers`
        self.max_queued = 0  # the bound on the queue, if it is not zero; set without the lock
        self.threads_started = 0
        # The threads to join. The thread that starts one also adds it, without the lock.
        self.threads: dict[threading.Thread, ExecutorWorker] = {}

        # These are set without the lock so that a signal handler can. Only the user's
        # `_shutdown = False` makes any false again.
        self.closed = False
        self.failing = False  # the program is giving up on it; see `admission`
        self.interrupted = False  # it was shut down because of Ctrl-C
        self.cancelling = False
        self.broken = False
        self.reset()

    def reset(self) -> None:
        """Have no tasks and no workers."""
        self.queue: OrderedDict[ExecutorTask, None] = OrderedDict()
        # For a bounded queue: the submitters that have been given room, and those that wait for it.
        self.reserved: dict[WakeSignal, None] = {}
        self.waiting_for_room: dict[WakeSignal, None] = {}

        # Slots that nobody holds. It is negative while the pool has more slots in use than it owns.
        self.free = self.size
        self.running = 0  # workers that have a task and are not in a wait
        # Blocked waits whose worker has a slot and has not lent it.
        self.lendable: dict[FutureWait, None] = {}
        # Those of them that have found a task to lend it to.
        self.offers: OrderedDict[FutureWait, None] = OrderedDict()
        # Waits that are over but have no slot to go on with. If there are any, no slot is free or
        # lendable.
        self.ready: OrderedDict[FutureWait, None] = OrderedDict()
        self.has_declared_waits = False  # a task has used `blocking()`

        # These serve the stall rule; see `stalls`.
        self.watcher: Watcher | None = None
        self.watcher_thread: threading.Thread | None = None  # the latest; set without the lock
        # Workers whose slot is with a task that they are not waiting for, each with the `halfway`
        # of its wait.
        self.displaced: dict[ExecutorWorker, float | None] = {}
        self.newest_borrower = 0  # the highest number of a task that has started in a lent slot
        # The functions of tasks that have kept a worker displaced for long. No slot is lent to
        # them in place of a younger sibling again.
        self.slow_siblings: set[object] = set()
        self.forced: dict[ExecutorTask, None] = {}  # queued tasks that may start without a slot

        self.workers: dict[ExecutorWorker, None] = {}
        self.core: dict[ExecutorWorker, None] = {}  # the first `size`, which never retire
        self.detached: dict[ExecutorWorker, None] = {}  # `shutdown` does not wait for these
        self.idle: OrderedDict[ExecutorWorker, None] = OrderedDict()
        # Workers that have been woken or started and will look for a task. There is one at least
        # while a task could start, unless the system has refused a thread.
        self.searching: dict[ExecutorWorker, None] = {}
        # Those of them that are new, and not yet past the initializer, which may take for ever.
        self.starting: dict[ExecutorWorker, None] = {}
        self.initialized = 0  # how many workers have ever got past it
        self.threads.clear()
        self.refused = False  # the latest attempt to get a thread failed
        self.joiners: list[WakeSignal] = []  # to wake when `shutdown` has no worker to wait for


class ExecutorTask:
    """One submitted call. The class holds the defaults, which most tasks never change."""

    number = 0  # in order of submission
    started = False
    done = False
    taken = False  # the user took it from `_work_queue`, so it counts as started but has no worker
    # The future has its outcome, and the worker is about to tell the scheduler. It is set without
    # the lock, before any waiter is woken.
    settled = False
    awaited = False  # a task has begun to wait for it, though `waits` may not say so yet; no lock
    worker: ExecutorWorker | None = None
    waits: list[FutureWait] | None = None  # those that it is a member of
    accepted = False
    rejection: str | None = None  # why it was not accepted, or could never run
    # It has stalled behind an older sibling of a task that it waited for, and so no longer lets
    # those go first.
    skips_siblings = False

    # Who submitted whom; see `tree`.
    depth = 0
    parent: ExecutorTask | None = None
    queued_children: OrderedDict[ExecutorTask, None] | None = None
    started_children: OrderedDict[ExecutorTask, None] | None = None
    ancestors: Mapping[ExecutorPool, ExecutorTask] | None = None  # the nearest in each other pool
    generation = 0  # how many of its ancestors, and itself, were submitted after `shutdown`
    # If it was submitted during exit or a failing shutdown: its nearest ancestor from before that.
    exit_root: ExecutorTask | None = None

    # It is cleared without the lock when the task ends, since that can run the user's finalizers.
    future: Future[Any] | None = None

    def __init__(self, pool: ExecutorPool, call: Call) -> None:
        self.pool = pool
        self.call: Call | None = call  # cleared like `future`


class ExecutorWorker:
    """One thread of a pool. It runs one task at a time, and never one inside another."""

    def __init__(self, pool: ExecutorPool, name: str) -> None:
        self.pool = pool
        self.name = name
        # Each item wakes it once. A lock would do, but without the GIL one spins before it sleeps.
        self.wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.thread: threading.Thread | None = None
        self.daemon = False  # what its thread inherited; set before that starts, without the lock
        self.needs_thread = True  # false once a thread has taken it on, or none ever will
        self.stopped = False
        self.abandoned = False  # it was stopped inside the initializer, which may never return
        self.detached = False  # the user has taken its thread out of `_threads`
        self.may_retire = False  # it is idle and not a core worker, so it ends unless it is needed
        self.forked = False  # this is a child process, and the worker's task made it
        self.task: ExecutorTask | None = None  # stays, as done, while its callbacks run
        self.wait: FutureWait | None = None
        # A slot is a stack of workers, each of which lent it to the one above.
        self.above: ExecutorWorker | None = None
        self.below: ExecutorWorker | None = None


class Watcher:
    """The thread that applies the stall rule to one pool, for as long as there is a need."""

    def __init__(self, pool: ExecutorPool) -> None:
        self.pool = pool
        self.signal = new_wake_signal()
        self.needs_thread = True  # only the thread that starts it uses this


class FutureWait:
    """A task's wait for some futures, its members.

    It stands for one call of `result`, `exception`, `wait` or `shutdown`, for one `as_completed`
    iterator, or, with no members, for a `blocking()` block.
    """

    # True if something else decides when the wait is over. Otherwise it is when no member is left.
    external = False
    any_member = False  # one member finishing may end it
    foreign = False  # it includes futures that the scheduler cannot see
    satisfied = False  # also written without the lock, and the signal is woken afterwards
    discarded = False  # nobody will block on it again; set without the lock
    declared = False  # it is a `blocking()` block
    open_blocks = 0  # how many such blocks share it; the waiting thread's alone

    # These describe the present spell of blocking.
    worker: ExecutorWorker | None = None
    blocked = False  # if this is false while `worker` is set, the wait is in `ExecutorPool.ready`
    timeout: float | None = None
    halfway: float | None = None  # when half of the timeout has passed, unless that is very short
    local = False  # every member is in the worker's own pool
    # The worker's slot is with a task that is not a member. When the wait is over, the worker
    # therefore waits its turn for a slot and does not go on over the limit.
    queues_for_slot = False
    pick: ExecutorTask | None = None  # the task whose start would break a cycle of pools
    cycle: list[object] | None = None  # it failed: the functions in the cycle, its own first
    threadless = False  # it failed: the system gives no thread to what it waits for

    def __init__(self, members: list[ExecutorTask]) -> None:
        self.signal = new_wake_signal()
        self.unregistered = members  # the waiting thread's alone
        self.pools: dict[ExecutorPool, None] = {}
        # The unfinished members. No value of `queued` is empty.
        self.queued: dict[ExecutorPool, OrderedDict[ExecutorTask, None]] = {}
        self.started: dict[ExecutorTask, None] = {}


def blocked_wait(task: ExecutorTask) -> FutureWait | None:
    """The wait in which a started task is blocked, if it is."""
    wait = task.worker.wait if task.worker else None
    return wait if wait and wait.blocked else None


def waiter(wait: FutureWait) -> ExecutorWorker:
    assert wait.worker is not None
    return wait.worker


def waiting_task(wait: FutureWait) -> ExecutorTask:
    task = waiter(wait).task
    assert task is not None
    return task


def remove_from_wanted(pool: ExecutorPool, wait: FutureWait) -> None:
    wanted = pool.scheduler.wanted
    if (waits := wanted.get(pool)) is not None:
        waits.pop(wait, None)
        if not waits:
            del wanted[pool]
