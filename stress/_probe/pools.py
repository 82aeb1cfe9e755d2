"""The thread pools of this process, and where each unfinished task sits."""

from __future__ import annotations

import gc
import sys

from .variables import where

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    Place = dict[str, int]  # {"pool": id} if queued, {"thread": id} if running, {} if unknown

_ANYIO = "anyio._backends._asyncio"


def find(stack: list[FrameType], module: str, *functions: str) -> FrameType | None:
    """The outermost frame of one of these functions."""
    for frame in reversed(stack):
        if frame.f_code.co_name in functions and where(frame)[0] == module:
            return frame
    return None


def _contents(queue: Any) -> list[Any]:
    """What a queue holds, without taking anything. The C SimpleQueue shows only the collector."""
    for name in ("queue", "_queue"):
        if hasattr(queue, name):
            return list(getattr(queue, name))
    found = [item for item in gc.get_referents(queue) if not isinstance(item, type)]
    if len(found) == 1 and type(found[0]) is list:  # before 3.13
        found = list(found[0])
    return [item for item in found if item is not None]


class ThreadPools:
    """One look at the standard executors, multiprocessing's ThreadPools, anyio and the port.

    Workers are found from their `Thread` objects, so a pool's list includes those that are
    running. Only the frames of `still` threads are read.
    """

    def __init__(self, threads: dict[int, Any], still: dict[int, list[FrameType]]) -> None:
        self.by_worker: dict[int, int] = {}
        self.described: list[dict[str, Any]] = []
        # By id() of a future or a latch, or by (pool, job) of a ThreadPool: (task's index, place).
        self._places: dict[object, list[tuple[int, Place]]] = {}
        self._kept: list[object] = []  # so that no id above is reused
        for ident, thread in threads.items():
            try:
                self._read_worker(ident, thread, still.get(ident, []))
            except Exception:  # it ended as we read, or this Python's internals differ
                continue
        for pool in self.described:
            pool["workers"] = [i for i, key in self.by_worker.items() if key == pool["id"]]

    def places(self, key: object) -> list[tuple[int, Place]]:
        return self._places.get(key, [])

    def _put(self, key: object, place: Place, index: int = 0) -> None:
        self._places.setdefault(key, []).append((index, place))

    def _read_worker(self, ident: int, thread: Any, stack: list[FrameType]) -> None:
        target = thread._target
        origin = getattr(target, "__module__", None), getattr(target, "__name__", None)
        if origin == ("concurrent.futures.thread", "_worker"):
            self._read_executor(ident, thread._args, stack)
        elif origin == ("multiprocessing.pool", "worker"):
            self._read_thread_pool(ident, thread._args[0], stack)
        elif origin == ("taskgroup.llvm._executor", "_work"):
            self._read_port(ident, target.__self__, stack)
        elif type(thread).__module__ == _ANYIO and thread not in list(thread.idle_workers):
            self._read_anyio(ident, thread.loop)

    def _join(self, ident: int, owner: object) -> bool:
        """Record a worker, and say whether its pool is new."""
        new = id(owner) not in self.by_worker.values()
        self.by_worker[ident] = id(owner)
        return new

    def _describe(self, owner: object, size: int | None, queued: list[Any]) -> None:
        """`size` is the most workers that the pool may have; None if it can start no more."""
        self._kept += [owner, queued]
        self.described.append({"id": id(owner), "size": size, "queued": len(queued)})

    def _read_executor(self, ident: int, args: tuple[Any, ...], stack: list[FrameType]) -> None:
        (queue,) = (arg for arg in args if hasattr(type(arg), "qsize"))
        if self._join(ident, queue):
            executor = args[0]()
            items = [item for item in _contents(queue) if hasattr(item, "future")]
            closed = executor is None or executor._shutdown
            self._describe(queue, None if closed else executor._max_workers, items)
            for item in items:
                self._put(id(item.future), {"pool": id(queue)})
        frame = find(stack, "concurrent.futures.thread", "run")
        if frame is not None:
            self._put(id(frame.f_locals["self"].future), {"thread": ident})

    def _read_thread_pool(self, ident: int, queue: Any, stack: list[FrameType]) -> None:
        if self._join(ident, queue):
            tasks = [task for task in _contents(queue) if type(task) is tuple]
            self._describe(queue, None, tasks)
            for job, index, *_ in tasks:
                self._put((id(queue), job), {"pool": id(queue)}, index)
        frame = find(stack, "multiprocessing.pool", "worker")
        if frame is not None and frame is not stack[0]:
            variables = frame.f_locals
            if variables.get("task") is not None:
                self._put((id(queue), variables["job"]), {"thread": ident}, variables["i"])

    def _read_port(self, ident: int, executor: Any, stack: list[FrameType]) -> None:
        if self._join(ident, executor):
            tasks = list(executor._stack)
            self._describe(executor, executor.workers, tasks)
            for task in tasks:
                self._put(id(task.latch), {"pool": id(executor)})
        for frame in stack:  # a worker that helps while it waits is inside several tasks
            if where(frame) == ("taskgroup.llvm._executor", "run"):
                self._put(id(frame.f_locals["self"].latch), {"thread": ident})

    def _read_anyio(self, ident: int, loop: Any) -> None:
        """anyio's threads are not limited, but its tasks queue for a token of the limiter."""
        per_loop = sys.modules["anyio.lowlevel"]._run_vars[loop]
        limiter = per_loop[sys.modules[_ANYIO]._default_thread_limiter]
        if self._join(ident, limiter):
            tasks = list(limiter._wait_queue)
            self._describe(limiter, int(limiter._total_tokens), tasks)
            for task in tasks:
                self._put(id(task), {"pool": id(limiter)})
