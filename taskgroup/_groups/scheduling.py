"""The scope that queues a group's tasks, runs them, and decides what the group raises."""

import sys
from _thread import RLock
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from types import FunctionType
from typing import Any, TypeVar

from taskgroup._base import CancelledError, describe, new_thread, refusal_of
from taskgroup._core import (
    Block,
    Context,
    Deadline,
    Deadlines,
    Scope,
    ScopeFrame,
    flush,
    note,
    note_others,
)
from taskgroup._groups import cycles
from taskgroup._groups.task import CANCELLED, Task

R = TypeVar("R")


class Group(Scope):
    """The scope behind a `TaskGroup`. Tasks start oldest first, but for one that is awaited."""

    __slots__ = (
        "awaited", "awaits", "block", "count", "cursor", "ended", "failures", "guard", "lock",
        "pending", "stopped_in_time",
    )  # fmt: skip

    def __init__(self, context: Context | None, deadline: Deadline | None) -> None:
        Scope.__init__(self, context, deadline)
        # Re-entrant, as a signal handler or a finalizer may spawn. Never held across user code.
        # A forked child uses its pool's new lock instead, as a thread that is gone may hold this.
        self.lock = RLock()
        # By index; added to under `lock`. To pop a task, in one atomic step, is to claim it.
        self.pending: dict[int, Task[Any]] = {}
        self.count = 0  # raised under `lock`, *after* the task is in `pending`
        self.cursor = 0  # nothing lower is pending. Its writers may race, as any such value serves
        self.ended = False  # guarded by `lock`
        self.awaited: int | None = None  # by a `result()`. Only a hint, so its writers may race
        self.guard: object = None  # a weak reference to the TaskGroup, which calls `dropped`
        self.block: Block[Deadlines] | None = None  # puts the block under the group's deadline
        self.stopped_in_time = False  # by `cancel` or a failure, before its own deadline
        # Both by a task's index. No two threads write one key of the first; see cycles.py.
        self.failures: dict[int, tuple[str, Sequence[BaseException]]] = {}
        self.awaits: dict[int, dict[object, cycles.Waiter]] = {}

    def has_work(self) -> bool:
        return bool(self.pending)

    # The next two spell out `locked`, which would cost each a third of its time.

    def finished(self) -> bool:
        if self.pending or self.inside:
            return self.ended
        lock = self.lock if self.forks == self.pool.forks else self.pool.lock
        try:
            lock.acquire()  # in one step, so that no task is accepted and then left behind
            if not self.pending and not self.inside:  # in this order: a claimer is inside by then
                self.ended = True
            return self.ended
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass

    def add(self, fn: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Task[R]:
        task: Task[R] = Task()  # filled in here, as an `__init__` would cost a twentieth of a group
        task._label = fn.__qualname__ if type(fn) is FunctionType else describe(fn)
        task._group = self
        task._call = (fn,) + args  # noqa: RUF005 - unpacking builds a list first
        task._kwargs = kwargs or None
        task._variables = copy_context()
        task._value = CANCELLED
        task._runner = task._error = None
        task._done = task._is_awaited = False
        lock = self.lock if self.forks == self.pool.forks else self.pool.lock
        try:
            lock.acquire()
            if self.ended:
                raise RuntimeError("this TaskGroup has ended: spawn inside its `with` block")
            index = task._index = self.count
            self.pending[index] = task
            self.count = index + 1
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass
        next(self.shard.tasks)
        self.offer()
        return task

    def finish(self, task: Task[Any], waiter: Task[Any] | None) -> None:
        try:
            self.awaited = task._index
            if task._runner is None and not self._ran_on_a_new_stack(task, waiter):
                self.help(task)
            if not task._done:
                self.wait(task.done, task._index)  # not `_done`: Ctrl-C may have cut a claim short
        finally:
            self.awaited = None

    def _ran_on_a_new_stack(self, task: Task[Any], waiter: Task[Any] | None) -> bool:
        """A long chain of tasks, each waiting for an earlier one, must not overflow the stack.

        Only such a chain gets another thread. It has an end, and a runaway recursion has not.
        """
        if waiter is None or waiter._group is not self or waiter._index < task._index:
            return False
        try:
            sys._getframe(sys.getrecursionlimit() * 3 // 4)
        except ValueError:
            return False

        def run() -> None:
            with suppress(BaseException):  # the group's owner has been told
                self.help(task)

        thread = new_thread(f"{self.pool.name}-chain", run)
        if refusal_of(thread.start) is not None:
            return False
        thread.join()
        return True

    def work(self, frame: ScopeFrame, only: Task[Any] | None) -> None:
        pending, first = self.pending, only is None
        while pending:
            if only is not None:
                index = only._index
            elif (index := self.cursor) not in pending or self.awaited is not None:
                index = self._next(frame)
            task = pending.pop(index, None)
            if task is not None:
                frame.task = task  # first, so that `leave` knows of it after Ctrl-C
                task._runner = frame
                frame.offset = index
                if only is None and self.cursor == index:
                    self.cursor = index + 1
                if first:
                    first = False
                    pool = self.pool
                    if pool.idle or pool.standby or len(pool.workers) < pool.most_workers:
                        pool.wake_next()
                if not (self.stopped or self.deadlines or self.tree.epoch) or self.cutoff() >= 0:
                    try:
                        if task._kwargs is None:
                            task._value = task._variables.run(*task._call)
                        else:
                            task._value = task._variables.run(*task._call, **task._kwargs)
                    except KeyboardInterrupt:
                        raise
                    except BaseException as error:
                        self._fail(task, error)
                task._end()
                if self.waiters and task._is_awaited:
                    self.wake_waiters(index)
                task = None  # a traceback may hold this frame
            if only is not None:
                only = None
                return

    def _next(self, frame: ScopeFrame) -> int:
        oldest = self.cursor = self._first_from(self.cursor)
        # A caller that reads results in order runs only the task that it asks for. If a worker
        # that ends one always took the next, the caller's core would stand idle.
        awaited = self.awaited
        if awaited is None or frame.task is self.outer_task:
            return oldest
        if not awaited < oldest <= awaited + self.pool.size:
            return oldest
        later = self._first_from(max(oldest, frame.offset) + 1)
        return later if later in self.pending else oldest

    def _first_from(self, index: int) -> int:
        while index < self.count and index not in self.pending:
            index += 1
        return index

    def _fail(self, task: Task[Any], error: BaseException) -> None:
        if failures := self.failures_in(task._index, error):
            task._error = error
            self.failures[task._index] = (task._name(), failures)
            self._stop()
            if len(self.inside) > 1:  # a thread that enters later sees `stopped` for itself
                self.tree.new_epoch()

    def cancel(self) -> None:
        self._stop()
        self.tree.new_epoch()

    def dropped(self, _: object = None) -> None:
        """Its block will never end properly. This may be a finalizer, so it must not wait."""
        self.guard = None
        self.cancel()
        self.unlist()
        if self.block is not None:
            self.block.value = None

    def _stop(self) -> None:
        if self.deadline is None or not self.deadline.has_passed():
            self.stopped_in_time = True
        self.stopped = True

    def holding_back(self, task: Task[Any]) -> Sequence[Task[Any]]:
        """The tasks that keep `task` from starting, if all of them are waiting for others."""
        return ()

    def newly_awaited(self, task: Task[Any]) -> None:
        """A new wait has come to depend on `task`."""

    def leave(self, frame: ScopeFrame) -> None:
        task = frame.task
        if task is not None and task._runner is frame and not task._done:  # Ctrl-C struck it
            task._end()
        frame.task = None
        self.inside.pop(frame, None)
        if self.waiters:
            self.wake_all()

    def conclude(self, error: BaseException | None) -> BaseException | None:
        """Once the waiting is over: what the block should raise, given that `error` ended it."""
        if self.diagnostics:
            flush(self)
        try:
            return self._outcome(error) if self.cutoff() < 0 else None
        finally:
            self.failures.clear()
            self.broken = None
            if self.deadline is not None:
                self.deadline.lift()

    def failed(self) -> list[tuple[str, BaseException]]:
        by_index = sorted(self.failures.copy().items())
        return [(name, each) for _, (name, failures) in by_index for each in failures]

    def _outcome(self, error: BaseException | None) -> BaseException | None:
        failed = self.failed()
        from_above = self.cancelled_from_above()
        # The block may only be repeating a task's failure, or its cancellation, from `result()`.
        known = {id(each) for _, each in failed}
        blocks = () if error is None else self.failures_in(0, error)
        news = [("the block", each) for each in blocks if id(each) not in known]
        failed += news
        broken = None if from_above or self.broken is error else self.broken
        urgent = [each for _, each in failed if not isinstance(each, Exception)]
        if broken is not None or urgent:
            interrupts = [each for each in [*urgent, broken] if isinstance(each, KeyboardInterrupt)]
            raised = (interrupts or urgent or [broken])[0]
            assert raised is not None
            note_others(raised, failed)
            return raised
        if self.deadline is not None and self.deadline.has_passed() and not from_above:
            # What fails after the timeout is likelier an effect of that than a cause.
            cut_off = isinstance(error, CancelledError)
            if (cut_off and not known) or (not self.stopped_in_time and (cut_off or not news)):
                timeout = TimeoutError(
                    f"the TaskGroup did not finish within {self.deadline.seconds} seconds"
                )
                note_others(timeout, failed)
                return timeout
        if failed:
            # The first task to raise each. Later ones only passed it on from `result()`.
            for name, failures in self.failures.copy().values():
                for each in failures:
                    if id(each) in known:
                        known.remove(id(each))
                        note(each, f"raised by {name}")
            distinct = {id(each): each for _, each in failed}
            return BaseExceptionGroup("unhandled errors in a TaskGroup", list(distinct.values()))
        if from_above and error is None:
            return CancelledError("the TaskGroup was cancelled")
        return None
