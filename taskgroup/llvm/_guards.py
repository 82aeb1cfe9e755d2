"""Nesting guards: which groups may be parallel. The bug and its fix are `Buggy` and `Fixed`.

A worker that waits on a latch runs nothing. If every worker waits, the queued tasks never run.
Most guards keep workers from waiting by making the groups that they open serial. `Helping` has
them run queued tasks instead.
"""

import threading

from taskgroup.llvm._executor import Executor
from taskgroup.llvm._latch import Latch


class Counter:
    """LLVM's `TaskGroupInstances`: how many groups are open in the process, serial ones too."""

    def __init__(self) -> None:
        self.mutex = threading.Lock()  # stands in for std::atomic
        self.value = 0  # guarded by mutex


class Guard:
    """One group's guard. As it stands, LLVM 8: every group is parallel."""

    # How the same release's loops treat their edges.
    calls_single_item = False  # a loop of 0 or 1 items opens no group
    spawns_last_chunk = False  # otherwise the caller runs it
    claims_chunks = False  # a task for each worker claims chunks; otherwise each chunk is a task

    def __init__(self, counter: Counter, executor: Executor) -> None:
        self._counter = counter
        self._executor = executor

    def enter(self) -> bool:
        """Say whether the group is parallel."""
        return True

    def leave(self, latch: Latch) -> None:
        latch.sync()

    def abandon(self) -> None:
        """Undo what is left of `enter`, without waiting. For Ctrl-C, which can land anywhere."""


class Counted(Guard):
    """A group is parallel if no other is open."""

    calls_single_item = True
    _counted = False  # whether the counter includes this group; guarded by the counter's mutex

    def enter(self) -> bool:
        # A call as deep as `leave`'s, so a group with no stack left to leave is never counted.
        return self.increment() == 1

    def increment(self) -> int:
        with self._counter.mutex:
            self._counted = True
            self._counter.value += 1
            return self._counter.value

    def decrement(self) -> None:
        with self._counter.mutex:
            if self._counted:
                self._counted = False
                self._counter.value -= 1

    def abandon(self) -> None:
        self.decrement()


class Buggy(Counted):
    """LLVM 13.0.0. The counter says "no group is open" while this one's tasks still run."""

    def leave(self, latch: Latch) -> None:
        self.decrement()
        latch.sync()


class Fixed(Counted):
    """LLVM 13.0.1. The group is counted until its last task has finished."""

    def leave(self, latch: Latch) -> None:
        latch.sync()
        self.decrement()


class WorkerGuard(Guard):
    """LLVM 17. There is no counter: a group opened on a worker is serial."""

    spawns_last_chunk = True

    def enter(self) -> bool:
        return not self._executor.on_worker()


class Helping(Guard):
    """LLVM 23. Every group is parallel, and a worker runs any queued task before it waits.

    That task runs on top of the worker's own stack. If it wants a lock that the worker took
    lower down, the worker waits for itself.
    """

    claims_chunks = True

    def leave(self, latch: Latch) -> None:
        if self._executor.on_worker():
            self._executor.run_queued_tasks(latch)
        latch.sync()


GUARDS: dict[str, type[Guard]] = {
    "unguarded": Guard,
    "buggy": Buggy,
    "fixed": Fixed,
    "worker-guard": WorkerGuard,
    "helping": Helping,
}
