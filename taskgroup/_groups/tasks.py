"""Tasks, and the scope that queues and runs them."""

import contextvars
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, Generic, TypeVar

from taskgroup._base import CancelledError, describe, locked, refusal_of
from taskgroup._core import (
    NO_VARIABLES,
    Context,
    Scope,
    ScopeFrame,
    flush,
    note,
    note_others,
    this_thread,
)
from taskgroup._groups import cycles

R_co = TypeVar("R_co", covariant=True)

_CANCELLED: Any = object()


class Task(Generic[R_co]):
    """One call that `TaskGroup.spawn` has accepted."""

    # A task keeps as few containers as it can. The collector walks those of every queued task, and
    # does so more often the more there are, so each makes a large group slower than linear.
    __slots__ = (
        "__weakref__", "_args", "_done", "_error", "_fn", "_group",
        "_index", "_kwargs", "_label", "_runner", "_value", "_variables",
    )  # fmt: skip

    def __init__(
        self, group: "Group", fn: Callable[..., R_co], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._label = fn.__qualname__ if type(fn) is FunctionType else describe(fn)
        self._group = group
        self._index = 0
        self._runner: ScopeFrame | None = None  # set once, by the thread that has claimed it
        # Only the runner changes the rest, and `_done` last.
        self._fn: Callable[..., R_co] | None = fn
        self._args = args
        self._kwargs = kwargs or None
        self._variables = contextvars.copy_context()
        self._value: R_co = _CANCELLED
        self._error: BaseException | None = None
        self._done = False

    def done(self) -> bool:
        """Whether the task has returned, raised or been cancelled. It never blocks or runs it."""
        # In this order: a thread that claims it after the group was cancelled does not run it.
        return self._done or (self._group.cutoff() < 0 and self._runner is None)

    def result(self) -> R_co:
        """Wait for the task, and return its value or raise its exception.

        If no thread has started it, this one runs it. Otherwise it helps with the loops and groups
        that the task has opened, and with nothing else. Raises CancelledError if the task was
        cancelled, and DeadlockError if it is waiting, through other tasks, for the caller.
        """
        if not self._done:
            waiter = this_thread.frame.task if this_thread.frame is not None else None
            # A wait for one's own child closes no cycle that the child's waits would not close.
            if waiter is None or waiter is self._group.outer_task:
                self._group.finish(self, waiter)
            else:
                with cycles.waiting(waiter, self):
                    self._group.finish(self, waiter)
        if self._error is not None:
            try:
                raise self._error
            finally:
                del self  # the traceback holds this frame
        if self._value is _CANCELLED:
            raise CancelledError(f"{self._name()} was cancelled")
        return self._value

    def _end(self) -> None:
        self._fn = self._kwargs = None
        self._args, self._variables = (), NO_VARIABLES
        if self._group.awaits:
            self._group.awaits.pop(self._index, None)
        self._done = True

    def _name(self) -> str:
        return f"task {self._index} ({self._label})"

    def _outer(self) -> cycles.Waiter | None:
        return self._group.outer_task  # type: ignore[no-any-return]

    def _awaits(self) -> dict[object, cycles.Waiter]:
        return self._group.awaits.setdefault(self._index, {})

    def __repr__(self) -> str:
        state = "done" if self.done() else "waiting" if self._runner is None else "running"
        return f"<taskgroup.Task: {self._name()}, {state}>"


class Group(Scope):
    def __init__(self, context: Context) -> None:
        Scope.__init__(self, context)
        # Re-entrant, as a signal handler or a finalizer may spawn. Never held across user code.
        self.lock = threading.RLock()
        # By index; added to under `lock`. To pop a task, in one atomic step, is to claim it.
        self.pending: dict[int, Task[Any]] = {}
        self.count = 0  # raised under `lock`, *after* the task is in `pending`
        self.cursor = 0  # nothing lower is pending. Its writers may race, as any such value serves
        self.ended = False  # guarded by `lock`
        self.awaited: int | None = None  # by a `result()`. Only a hint, so its writers may race
        self.failures: dict[int, tuple[str, BaseException]] = {}  # no two threads write one key
        self.awaits: dict[int, dict[object, cycles.Waiter]] = {}  # by index; see cycles.py

    def after_fork(self) -> None:
        self.lock = threading.RLock()

    def has_work(self) -> bool:
        return bool(self.pending)

    def finished(self) -> bool:
        return locked(self.lock, self._end_if_empty)

    def _end_if_empty(self) -> bool:
        """One step under `lock`, so that no task is accepted and then left behind."""
        if not self.pending and not self.inside:  # in this order: a claimer is inside by then
            self.ended = True
        return self.ended

    def add(self, task: Task[Any]) -> None:
        locked(self.lock, self._accept, task)
        next(self.pool.tasks)
        self.offer()

    def _accept(self, task: Task[Any]) -> None:
        if self.ended:
            raise RuntimeError("this TaskGroup has ended: spawn inside its `with` block")
        task._index = self.count
        self.pending[task._index] = task
        self.count += 1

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

        thread = threading.Thread(target=run, name="taskgroup-chain", daemon=True)
        if refusal_of(thread.start) is not None:
            return False
        thread.join()
        return True

    def work(self, frame: ScopeFrame, only: Task[Any] | None) -> None:
        first = only is None
        while (task := self._claim(frame, only)) is not None:
            frame.offset = task._index
            if first:
                first = False
                self.pool.wake_next()
            if task._fn is not None and self.cutoff() >= 0:
                try:
                    task._value = task._variables.run(task._fn, *task._args, **task._kwargs or {})
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    self._fail(task, error)
            task._end()
            if self.waiters:
                self.wake_waiters(task._index)
            if only is not None:
                only = task = None  # a traceback may hold this frame
                return

    def _claim(self, frame: ScopeFrame, only: Task[Any] | None) -> Task[Any] | None:
        while self.pending:
            task = self.pending.pop(self._next(frame) if only is None else only._index, None)
            if task is not None:
                frame.task = task  # first, so that `leave` knows of it after Ctrl-C
                task._runner = frame
                return task
            if only is not None:
                break
        return None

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
        if not self.is_own_cancellation(task._index, error):
            task._error = error
            self.failures[task._index] = (task._name(), error)
            self.cancel()

    def leave(self, frame: ScopeFrame) -> None:
        task = frame.task
        if task is not None and task._runner is frame:  # it is done, unless Ctrl-C struck it
            task._end()
        frame.task = None
        Scope.leave(self, frame)

    def conclude(self, error: BaseException | None) -> BaseException | None:
        """Once the waiting is over: what the block should raise, given that `error` ended it."""
        if self.diagnostics:
            flush(self)
        try:
            return self._outcome(error)
        finally:
            self.failures.clear()
            self.broken = None

    def failed(self) -> list[tuple[str, BaseException]]:
        return [failure for _, failure in sorted(self.failures.copy().items())]

    def _outcome(self, error: BaseException | None) -> BaseException | None:
        if not self.tree.epoch and self.deadline is None:
            return None
        failed = self.failed()
        from_above = self.cancelled_from_above()
        # The block may only be repeating a task's failure, or its cancellation, from `result()`.
        if error is not None and not self.is_own_cancellation(0, error):
            failed.append(("the block", error))
        broken = None if from_above or self.broken is error else self.broken
        urgent = [each for _, each in failed if not isinstance(each, Exception)]
        if broken is not None or urgent:
            interrupts = [each for each in [*urgent, broken] if isinstance(each, KeyboardInterrupt)]
            raised = (interrupts or urgent or [broken])[0]
            assert raised is not None
            note_others(raised, failed)
            return raised
        if failed:
            # The first task to raise each. Later ones only passed it on from `result()`.
            backwards = reversed(self.failures.copy().values())
            for name, each in {id(each): (name, each) for name, each in backwards}.values():
                note(each, f"raised by {name}")
            distinct = {id(each): each for _, each in failed}
            return BaseExceptionGroup("unhandled errors in a TaskGroup", list(distinct.values()))
        if from_above and error is None:
            return CancelledError("the TaskGroup was cancelled")
        return None
