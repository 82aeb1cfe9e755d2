"""The two kinds of pool that can be rescued, behind one interface."""

import atexit
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial

from taskgroup import _executor
from taskgroup._base import refusal_of
from taskgroup._rescue import stdlib
from taskgroup._rescue.stdlib import StandardQueue, WorkItem
from taskgroup._stalls import PoolSample, StallTimer, WaitSample, WaitSampler

# Spare threads with a task that exit must wait for. Each adds and removes itself, atomically.
_awaited_at_exit: set[threading.Thread] = set()


@atexit.register
def _join_spare_threads() -> None:
    for thread in _awaited_at_exit.copy():
        thread.join()


class WatchedPool(ABC):
    """What the watching thread, which alone uses it, knows about one pool."""

    name: str
    cure: str  # the lasting cure, as a sentence for the warning

    def __init__(self) -> None:
        self.timer = StallTimer()
        self.awaited = False  # after `look`: a worker seems to wait for the task that is next
        self.reported_cap = False

    @abstractmethod
    def look(self, sampler: WaitSampler) -> PoolSample:
        """See what the workers wait for, and which task a rescue would start."""

    @abstractmethod
    def spare_count(self) -> int:
        """How many rescues are still under way."""

    @abstractmethod
    def rescue(self) -> bool:
        """Start one queued task on a spare thread. False if that could not be done."""


class StandardPool(WatchedPool):
    """A `concurrent.futures.ThreadPoolExecutor`, known by its queue and its threads."""

    cure = (
        "Give the work that these lines wait for a pool of its own, or use "
        "taskgroup.ThreadPoolExecutor, with taskgroup.blocking() around any wait that is not for "
        "one of its futures."
    )

    def __init__(self, queue: StandardQueue) -> None:
        super().__init__()
        self.name = queue.name
        self.workers: list[threading.Thread] = []
        self._queue = queue
        self._spares: list[threading.Thread] = []
        self._started = 0
        self._next: WorkItem | None = None
        self._queued = 0
        # These describe the latest rescue. Its thread adds to the list when its task has ended.
        self._left_queued: int | None = None
        self._ended: list[bool] = []

    def look(self, sampler: WaitSampler) -> PoolSample:
        self._next, self.awaited = None, False
        if self._queue.is_empty() and not self.timer.follows_a_rescue:
            return PoolSample({}, 0, False)
        self._spares = [thread for thread in self._spares if thread.is_alive()]
        waits = {thread: sampler.wait_of(thread) for thread in self.workers + self._spares}
        found = [wait for wait in waits.values() if wait]
        items = []
        if len(found) == len(waits) and not any(map(stdlib.is_idle, found[: len(self.workers)])):
            items = self._queue.items()
        self._queued = len(items)
        if items:
            self._choose(items, found)
        seen: Mapping[object, object] = dict(waits.items())
        return PoolSample(seen, len(items), bool(self._ended))

    def _choose(self, items: list[WorkItem], waits: list[WaitSample]) -> None:
        """Choose the newest task that a worker seems to wait for, or else the newest of all.

        A future shows that some thread waits for it, and a worker's frames show that it waits for
        some future. Only the frames' variables, which are not safe to read, could prove the link.
        """
        if self._spares and self._left_queued is not None and self.timer.follows_a_rescue:
            items = items[self._left_queued :] or items  # what the rescued task has submitted
        one = any(map(stdlib.waits_for_one_future, waits))
        many = any(map(stdlib.waits_for_many_futures, waits))
        self._next = items[-1]
        for item in reversed(items) if one or many else ():
            if one and stdlib.is_awaited_alone(item):
                # If the last task has ended and no worker woke, it was not a worker that waited.
                self._next, self.awaited = item, not self._ended
                return
            if many and (waiter := stdlib.group_waiter(item)):
                self._next = next((i for i in items if stdlib.group_waiter(i) is waiter), item)
                self.awaited = True
                return

    def spare_count(self) -> int:
        return len(self._spares)

    def rescue(self) -> bool:
        self._ended, self._left_queued = [], self._queued - 1
        work = partial(run_on_spare_thread, self._queue, self._next, self._ended)
        thread = self._queue.spare_thread(f"{self.name}_spare_{self._started}", work)
        self._next = None
        if refusal_of(thread.start):
            return False
        self._started += 1
        self._spares.append(thread)
        return True


def run_on_spare_thread(
    queue: StandardQueue, item: WorkItem, ended: list[bool], *context: object
) -> None:
    """Run `item`, unless a worker has taken it meanwhile."""
    thread = threading.current_thread()
    if not queue.daemon:
        _awaited_at_exit.add(thread)
    try:
        if claimed := queue.claim(item):
            claimed.run(*context)
            queue.make_room(item)
        ended.append(True)
    finally:
        _awaited_at_exit.discard(thread)


class LendingPool(WatchedPool):
    """A `taskgroup.ThreadPoolExecutor`, which starts the spare thread as one of its own workers."""

    cure = "Put taskgroup.blocking() around these waits."

    def __init__(self, pool: _executor.ExecutorPool) -> None:
        super().__init__()
        self.name = pool.name
        self._pool = pool
        self._rescued: list[_executor.ExecutorTask] = []

    def look(self, sampler: WaitSampler) -> PoolSample:
        if not (self._pool.queue or self.timer.follows_a_rescue):
            return PoolSample({}, 0, False)
        view = _executor.look_at(self._pool)
        waits: dict[object, object] = {thread: sampler.wait_of(thread) for thread in view.running}
        waits.update(view.waiting.items())
        return PoolSample(waits, view.queued, bool(self._rescued) and self._rescued[-1].done)

    def spare_count(self) -> int:
        return sum(not task.done for task in self._rescued)

    def rescue(self) -> bool:
        task = _executor.start_extra_task(self._pool)
        if task:
            self._rescued = [*(each for each in self._rescued if not each.done), task]
        return task is not None


class PoolFinder:
    """Finds the process's pools through its threads, so it needs no hook in any class."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._queues: dict[threading.Thread, object] = {}  # None for a thread that is no worker
        self._standard: dict[int, StandardPool] = {}  # by the id of the queue, which each holds
        self._lending: dict[_executor.ExecutorPool, LendingPool] = {}

    def pools(self) -> list[WatchedPool]:
        threads = threading.enumerate()
        if threads != self._threads:
            self._threads = threads
            self._group(threads)
        known = self._lending
        self._lending = {p: known.get(p) or LendingPool(p) for p in _executor.live_pools()}
        return [*self._standard.values(), *self._lending.values()]

    def _group(self, threads: list[threading.Thread]) -> None:
        known = self._queues
        self._queues = {t: known[t] if t in known else stdlib.queue_of(t) for t in threads}
        for pool in self._standard.values():
            pool.workers = []
        for thread, queue in self._queues.items():
            if queue is not None and id(queue) not in self._standard:
                try:
                    self._standard[id(queue)] = StandardPool(StandardQueue(queue, thread))
                except AttributeError:  # The thread has just ended, and deleted its arguments.
                    continue
            if queue is not None:
                self._standard[id(queue)].workers.append(thread)
        self._standard = {key: pool for key, pool in self._standard.items() if pool.workers}
