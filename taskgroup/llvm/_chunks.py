"""LLVM 23's loop: a task for each worker, and each task claims chunks until none is left."""

import threading
from collections.abc import Callable

from taskgroup.llvm._group import TaskGroup


class SharedChunks:
    """The items of one loop that no task has claimed yet."""

    def __init__(self, items: range, fn: Callable[[int], object], workers: int) -> None:
        self._fn = fn
        self._tasks = min(len(items), workers)
        self._size = max(1, len(items) // (4 * max(1, self._tasks)))
        self._group = TaskGroup()
        self._mutex = threading.Lock()  # stands in for std::atomic
        self._unclaimed = items  # guarded by _mutex

    def run(self) -> None:
        """Spawn the tasks and leave the group. Unless it is a worker, the caller runs no item."""
        try:
            with self._group as group:
                for _ in range(self._tasks):
                    group.spawn(self._run_chunks)
        except KeyboardInterrupt:
            with self._mutex:  # or a task that is running would go on to the loop's end
                self._unclaimed = range(0)
            raise

    def _run_chunks(self) -> None:
        while chunk := self._claim():
            try:
                for index in chunk:
                    self._fn(index)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                # Ranked by item, since the order of the tasks says nothing about their items.
                self._group._failed(chunk.start, error)

    def _claim(self) -> range:
        with self._mutex:
            chunk, self._unclaimed = self._unclaimed[: self._size], self._unclaimed[self._size :]
        return chunk
