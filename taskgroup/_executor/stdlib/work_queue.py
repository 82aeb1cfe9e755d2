"""`_work_queue`, through which the standard `submit` and other people's code reach our queue."""

import queue
import time
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

from taskgroup._executor import submitting, task_steps
from taskgroup._executor.state import ExecutorPool, ExecutorTask
from taskgroup._executor.stdlib.items import item_for, task_for

_POLL_SECONDS = 0.01


def _attempts(block: bool, timeout: float | None) -> Iterator[None]:
    """Yield once, and again after each short sleep for as long as a queue's method would block."""
    deadline = None if timeout is None else time.monotonic() + timeout
    yield
    while block and (deadline is None or time.monotonic() < deadline):
        time.sleep(_POLL_SECONDS)
        yield


class WorkQueue:
    """The pool's queue, seen as a queue of the standard class's work items."""

    def __init__(self, pool: ExecutorPool, assigned: object) -> None:
        self._pool, self._assigned = pool, assigned

    def __getattr__(self, name: str) -> Any:
        """The rest, such as `mutex`, comes from the queue that the user has assigned."""
        return getattr(self._assigned, name)

    @property
    def queue(self) -> "_QueuedItems":
        pool = self._pool
        tasks: list[ExecutorTask] = []
        pool.scheduler.monitor.run(lambda: tasks.extend(pool.queue))
        pairs = [(task.future, task.call) for task in tasks]
        items = _QueuedItems(item_for(future, call) for future, call in pairs if call)
        items.source = self
        return items

    @property
    def maxsize(self) -> int:
        return self._pool.max_queued

    def qsize(self) -> int:
        return len(self._pool.queue)

    def empty(self) -> bool:
        return not self._pool.queue

    def full(self) -> bool:
        return 0 < self.maxsize <= self.qsize()

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        if item is None:  # The standard class wakes its workers with this. Ours need no waking.
            return
        pool = self._pool
        this_thread = pool.scheduler.monitor.local.this_thread
        # Our `submit` has made room already. A subclass's own comes straight here.
        needs_room = pool.max_queued and not (this_thread.in_submit or this_thread.in_step)
        may_give_up = needs_room and not (block and timeout is None)
        if may_give_up and all(self.full() for _ in _attempts(block, timeout)):
            raise queue.Full
        with submitting.room_in_queue(pool) if needs_room else nullcontext():
            submitting.submit(task_for(item, pool))

    def put_nowait(self, item: Any) -> None:
        self.put(item, block=False)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Take the oldest task. The pool will not run it, and its future stays pending."""
        for _ in _attempts(block, timeout):
            while not self.empty():
                taken: list[ExecutorTask] = []
                self._pool.scheduler.monitor.run(task_steps.take_oldest, self._pool, taken)
                if not taken:
                    break
                future, call = taken[0].future, taken[0].call
                if future and call:  # Otherwise it has just been cancelled.
                    return item_for(future, call)
        raise queue.Empty

    def get_nowait(self) -> Any:
        return self.get(block=False)


class _QueuedItems(deque[Any]):
    """`_work_queue.queue`: a copy of the queued items. Only `clear` changes the pool's queue."""

    source: WorkQueue

    def clear(self) -> None:
        super().clear()
        with suppress(queue.Empty):
            while True:
                self.source.get_nowait()
