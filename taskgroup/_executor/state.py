"""What the scheduler knows: pools, their tasks and workers, and who waits for whom.

One lock, the monitor's, guards every field here unless a comment says otherwise. It is shared by
all pools, because waits cross pools. Dictionaries with `None` for values are ordered sets, so that
no decision depends on an address. They are `OrderedDict`s where an end is looked at again and
again, which in a plain `dict` costs time for every entry deleted there.
"""

from __future__ import annotations

import queue
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from taskgroup._base import new_wake_signal

if TYPE_CHECKING:
    from taskgroup._executor.scheduler import ExecutorScheduler
    from taskgroup._executor.stdlib import Future

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class ExecutorPool:
    """An executor's state. Workers hold this and never the executor, so it can be dropped."""

    def __init__(
        self, scheduler: ExecutorScheduler, size: int, name: str, setup: Call | None
    ) -> None:
        self.scheduler = scheduler
        self.size = size
        self.name = name
        self.setup = setup  # the initializer
        self.owner: object = None  # a weak reference to the executor, whose end closes the pool
        self.threads_started = 0  # numbers the threads
        self.threads: dict[threading.Thread, None] = {}  # to join; also added to without the lock

        # These only ever become true, and are set without the lock so that a signal handler can.
        self.closed = False
        self.cancelling = False
        self.broken = False
        self.empty()

    def empty(self) -> None:
        """Have no tasks and no workers."""
        self.queue: OrderedDict[ExecutorTask, None] = OrderedDict()

        # Slots that nobody holds. Below zero only after `slots.write_off`.
        self.free = self.size
        # Workers that have a task and are not in a wait.
        self.running = 0
        # Blocked waits whose worker is on top of its slot, so that the slot is unused.
        self.lendable: dict[FutureWait, None] = {}
        # The lendable that have found something to lend their slot to.
        self.offers: OrderedDict[FutureWait, None] = OrderedDict()
        # Waits that are over but have no slot to go on with. If there are any, no slot is
        # free or spare.
        self.ready: OrderedDict[FutureWait, None] = OrderedDict()

        self.workers: dict[ExecutorWorker, None] = {}
        self.idle: OrderedDict[ExecutorWorker, None] = OrderedDict()
        # Workers that have been woken or started and will look for a task. There is one at least
        # while a task could start, unless the system has refused a thread.
        self.searching: dict[ExecutorWorker, None] = {}
        # Those of them that are new, and not yet past the initializer, which may take for ever.
        self.starting: dict[ExecutorWorker, None] = {}
        self.threads.clear()
        self.refused = False  # the latest attempt to get a thread failed
        self.empty_signals: list[threading.Lock] = []  # signals to wake when the last worker leaves


class ExecutorTask:
    """One submitted call. The class holds the defaults, which most tasks never change."""

    number = 0  # in order of submission
    started = False
    done = False
    # The future has its outcome, and the worker is about to tell the scheduler. Set without the
    # lock, before any waiter is signalled.
    settled = False
    awaited = False  # a task has begun to wait for it, though `waits` may not say so yet; no lock
    worker: ExecutorWorker | None = None
    waits: list[FutureWait] | None = None
    accepted = False
    rejection: str | None = None  # why it was not accepted, or could never run

    # The tree tree, which `tree` keeps.
    depth = 0
    parent: ExecutorTask | None = None
    queued_children: OrderedDict[ExecutorTask, None] | None = None
    started_children: OrderedDict[ExecutorTask, None] | None = None
    ancestors: Mapping[ExecutorPool, ExecutorTask] | None = (
        None  # the nearest ancestor in each other pool
    )
    generation = 0  # generations since the pool was shut down
    exit_root: ExecutorTask | None = (
        None  # if submitted during interpreter exit: its ancestor from before
    )

    # Cleared without the lock when the task ends, since that can run the user's finalizers.
    future: Future[Any] | None = None

    def __init__(self, pool: ExecutorPool, call: Call) -> None:
        self.pool = pool
        self.call: Call | None = call  # cleared like `future`


class ExecutorWorker:
    """One thread of a pool. It runs one task at a time, and never one inside another."""

    def __init__(self, pool: ExecutorPool, name: str) -> None:
        self.pool = pool
        self.name = name
        # Each item wakes it once. Not a signal: without the GIL, a lock spins before it sleeps.
        self.calls: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.has_thread = False  # a thread has taken on this worker, or none ever will
        self.stopped = False
        self.lingers = False  # idle and surplus, so it leaves unless it is needed soon
        self.forked = False  # this is the child process, and the worker's task made it
        self.task: ExecutorTask | None = None  # stays, as done, while its callbacks run
        self.wait: FutureWait | None = None
        # A slot is a stack of workers, each of which lent it to the one above.
        self.above: ExecutorWorker | None = None
        self.below: ExecutorWorker | None = None


class FutureWait:
    """One call of `result`, `exception`, `wait` or `shutdown`, or one `as_completed` iterator."""

    # True if `concurrent.futures` decides when the wait is over; else it is when no member is left.
    external = False
    any_member = False  # one member finishing may end it
    foreign = False  # it includes futures that the scheduler cannot see
    satisfied = False  # also written without the lock, and the signal is woken afterwards
    discarded = False  # nobody will block on it again; set without the lock

    # These describe the current spell of blocking.
    worker: ExecutorWorker | None = None
    blocked = False  # false while `worker` is set means that it is in `ExecutorPool.ready`
    timed = False
    local = False  # every member is in the worker's own pool
    # The worker's slot is with a task that it did not choose, so it takes its turn for a slot
    # when the wait is over, whatever ended it.
    queues_for_slot = False
    pick: ExecutorTask | None = None  # what `cycles.find_pool_cycles` wants the slot lent to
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
    """Take a wait out of `ExecutorScheduler.wanted`."""
    wanted = pool.scheduler.wanted
    if (waits := wanted.get(pool)) is not None:
        waits.pop(wait, None)
        if not waits:
            del wanted[pool]
