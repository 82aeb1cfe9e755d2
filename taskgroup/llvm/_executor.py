"""The executor: a fixed number of workers that pop tasks from one stack."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass

from taskgroup._base import usable_cpus
from taskgroup.llvm._latch import Latch

_default_workers = functools.cache(usable_cpus)  # it reads files, so once, and only when needed


@dataclass(eq=False, slots=True)
class QueuedTask:
    """A call on the executor's stack, with the group's latch that counts it."""

    fn: Callable[[], object]
    latch: Latch  # counts this task until it has run or been dropped
    failed: Callable[[int, BaseException], None]  # told the task's number and what it raised
    number: int = 0  # its place among the executor's pushes; set under the executor's mutex

    def run(self) -> None:
        try:
            self.fn()
        except BaseException as error:
            self.failed(self.number, error)  # before dec, which lets the waiter look for errors
        self.latch.dec()

    def drop(self) -> None:
        self.failed(self.number, RuntimeError("the task was dropped before it could run"))
        self.latch.dec()


class Executor:
    """Runs the tasks of every parallel group, newest first.

    It starts its workers at the first push. They are daemons, so exit needs no shutdown call.
    """

    def __init__(self, requested: int | None) -> None:
        self._requested = requested
        self._this_thread = threading.local()
        self._mutex = threading.Lock()  # guards every field below
        self._stack: list[QueuedTask] = []  # last in, first out; empty once stopped
        self._pushes = 0
        self._idle: list[threading.Lock] = []  # the condition variable: a held lock per sleeper
        self._threads: list[threading.Thread] = []
        self._stopped = False

    @property
    def workers(self) -> int:
        return self._requested or _default_workers()

    def on_worker(self) -> bool:
        return hasattr(self._this_thread, "is_worker")

    def add(self, task: QueuedTask) -> None:
        with self._mutex:
            if self._stopped:
                raise RuntimeError("cannot spawn: this group's configure() block has ended")
            while len(self._threads) < self.workers:
                name = f"llvm-worker-{len(self._threads) + 1}"
                thread = threading.Thread(target=self._work, name=name, daemon=True)
                thread.start()
                self._threads.append(thread)
            self._pushes = task.number = self._pushes + 1
            self._stack.append(task)
            if self._idle:
                # Not pop(): Ctrl-C can land after any call, and would lose this worker for good.
                wakeup = self._idle[0]
                del self._idle[0]
                wakeup.release()

    def run_queued_tasks(self, latch: Latch) -> None:
        """Run the newest queued task, whoever's it is, until `latch` is at zero or none is left."""
        while task := self._take_unless_zero(latch):
            task.run()

    def _take_unless_zero(self, latch: Latch) -> QueuedTask | None:
        # This call goes as deep as those in `QueuedTask.run`, so a thread that is about to
        # overflow its stack raises here, and not after it has taken another group's task.
        if latch._is_zero():
            return None
        with self._mutex:
            return self._stack.pop() if self._stack else None

    def withdraw(self, latch: Latch) -> None:
        """Drop the queued tasks that `latch` counts."""
        with self._mutex:
            dropped = [task for task in self._stack if task.latch is latch]
            self._stack = [task for task in self._stack if task.latch is not latch]
        for task in dropped:
            task.drop()

    def stop(self, *, wait: bool) -> None:
        """End each worker after its current task. Queued tasks are dropped, not run."""
        with self._mutex:
            self._stopped = True
            dropped, self._stack = self._stack, []
            threads = self._threads
            while self._idle:
                self._idle.pop().release()
        for task in dropped:  # before the joins: a worker may be waiting for one of these
            task.drop()
        if wait:
            for thread in threads:
                thread.join()

    def _work(self) -> None:
        self._this_thread.is_worker = True
        wakeup = threading.Lock()
        wakeup.acquire()
        while task := self._take(wakeup):
            task.run()
            del task  # an idle worker keeps nothing of the caller's alive

    def _take(self, wakeup: threading.Lock) -> QueuedTask | None:
        while True:
            with self._mutex:
                if self._stopped:
                    return None
                if self._stack:
                    return self._stack.pop()
                self._idle.append(wakeup)
            wakeup.acquire()
