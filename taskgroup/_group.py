"""Groups of tasks."""

import contextvars
import threading
from collections import OrderedDict
from collections.abc import Callable
from types import FunctionType, TracebackType
from typing import Any, Generic, ParamSpec, Self, TypeVar

from taskgroup import _rings
from taskgroup._ambient import resolve
from taskgroup._arguments import check_function
from taskgroup._context import Context
from taskgroup._diagnostics import flush
from taskgroup._errors import CancelledError, describe
from taskgroup._notes import note, note_others
from taskgroup._parking import locked
from taskgroup._scope import Frame, Scope, here

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

_Call = tuple[contextvars.Context, Callable[..., Any], tuple[Any, ...], dict[str, Any]]
_CANCELLED: Any = object()


class Task(Generic[R_co]):
    """One call that `TaskGroup.spawn` has accepted."""

    __slots__ = (
        "__weakref__", "_awaits", "_call", "_done", "_error",
        "_group", "_index", "_label", "_runner", "_value",
    )  # fmt: skip

    def __init__(self, group: "_Group", call: _Call) -> None:
        fn = call[1]
        self._label = fn.__qualname__ if type(fn) is FunctionType else describe(fn)
        self._group = group
        self._index = 0
        self._runner: Frame | None = None  # set once, under the group's lock: that is the claim
        # Only the runner changes these four, and `_done` last.
        self._call: _Call | None = call
        self._value: R_co = _CANCELLED
        self._error: BaseException | None = None
        self._done = False
        self._awaits: dict[object, Task[Any]] = {}  # see _rings.py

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
            waiter = here.frame.task if here.frame is not None else None
            # A wait for one's own child closes no ring that the child's waits would not close.
            if waiter is None or waiter is self._group.outer_task:
                self._group.finish(self)
            else:
                with _rings.waiting(waiter, self):
                    self._group.finish(self)
        if self._error is not None:
            try:
                raise self._error
            finally:
                del self  # the traceback holds this frame
        if self._value is _CANCELLED:
            raise CancelledError(f"{self._name()} was cancelled")
        return self._value

    def _name(self) -> str:
        return f"task {self._index} ({self._label})"

    def __repr__(self) -> str:
        state = "done" if self.done() else "waiting" if self._runner is None else "running"
        return f"<taskgroup.Task: {self._name()}, {state}>"


class _Group(Scope):
    def __init__(self, context: Context) -> None:
        Scope.__init__(self, context)
        # Re-entrant, as a signal handler or a finalizer may spawn. Never held across user code.
        self.lock = threading.RLock()
        self.pending: OrderedDict[Task[Any], None] = OrderedDict()  # changed under `lock`
        self.count = 0  # guarded by `lock`
        self.ended = False  # guarded by `lock`
        self.failures: dict[int, tuple[str, BaseException]] = {}  # no two threads write one key

    def after_fork(self) -> None:
        self.lock = threading.RLock()

    def has_work(self) -> bool:
        return bool(self.pending)

    def finished(self) -> bool:
        return locked(self.lock, self._end_if_empty)

    def _end_if_empty(self) -> bool:
        """One step under `lock`, so that no task is accepted and then left behind."""
        if not self.pending and not self.inside:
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
        self.count += 1
        self.pending[task] = None

    def finish(self, task: Task[Any]) -> None:
        if task._runner is None:
            self.help(task)
        if not task._done:
            self.wait(lambda: task._done, task._index)

    def work(self, frame: Frame, only: Task[Any] | None) -> None:
        first = only is None
        while (task := locked(self.lock, self._claim, frame, only)) is not None:
            frame.offset = task._index
            if first:
                first = False
                self.pool.pass_on()
            if task._call is not None and self.cutoff() >= 0:
                variables, fn, args, kwargs = task._call
                try:
                    task._value = variables.run(fn, *args, **kwargs)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    self._fail(task, error)
                del variables, fn, args, kwargs
            task._call = None
            task._done = True
            if self.waiters:
                self.rouse(task._index)
            if only is not None:
                only = task = None  # a traceback may hold this frame
                return

    def _claim(self, frame: Frame, only: Task[Any] | None) -> Task[Any] | None:
        while only is not None or self.pending:
            task = only or next(iter(self.pending))
            if task._runner is None:
                frame.task = task  # first, so that `leave` knows of it after Ctrl-C
                task._runner = frame
            self.pending.pop(task, None)
            if task._runner is frame:
                return task
            if only is not None:
                break
        return None

    def _fail(self, task: Task[Any], error: BaseException) -> None:
        if not self.is_echo(task._index, error):
            task._error = error
            self.failures[task._index] = (task._name(), error)
            self.cancel()

    def leave(self, frame: Frame) -> None:
        task = frame.task
        if task is not None and task._runner is frame:  # it is done, unless Ctrl-C struck it
            task._call = None
            task._done = True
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
        if error is not None and not self.is_echo(0, error):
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
            for name, each in self.failed():
                note(each, f"raised by {name}")
            distinct = {id(each): each for _, each in failed}
            return BaseExceptionGroup("unhandled errors in a TaskGroup", list(distinct.values()))
        if from_above and error is None:
            return CancelledError("the TaskGroup was cancelled")
        return None


class TaskGroup:
    """A `with` block that does not end before the tasks spawned into it.

    If a task or the block fails, tasks that have not started are cancelled, `cancelled()` turns
    true in the others, and the block raises an ExceptionGroup once they have ended. Ctrl-C and
    SystemExit are raised as they are.
    """

    def __init__(self, *, context: Context | None = None) -> None:
        self._context = None if context is None else resolve(context)
        self._group: _Group | None = None
        self._cancelled = False

    def __enter__(self) -> Self:
        if self._group is not None:
            raise RuntimeError("a TaskGroup serves one `with` block: make a new one")
        group = self._group = _Group(resolve(self._context))
        if self._cancelled:
            group.cancel()
        pool = group.pool
        try:
            next(pool.groups)
            pool.open[group] = None
        except BaseException:
            pool.open.pop(group, None)
            raise
        return self

    def spawn(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Task[R]:
        """Have `fn(*args, **kwargs)` run before the block ends, with the caller's contextvars.

        It never blocks, and may be called from any thread, the group's own tasks included. In a
        group that is cancelled, the task comes back cancelled.
        """
        if self._group is None:
            raise RuntimeError("spawn needs an open group: use `with TaskGroup() as group:`")
        check_function(fn)
        task: Task[R] = Task(self._group, (contextvars.copy_context(), fn, args, kwargs))
        self._group.add(task)
        return task

    def cancel(self) -> None:
        """Start no more tasks, and make `cancelled()` true in those running, at any depth.

        It does not wait, and is safe from any thread or a signal handler. The block goes on, and
        ends without an error; `result()` of a task that was cut short raises CancelledError.
        """
        self._cancelled = True
        if self._group is not None:
            self._group.cancel()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        group: _Group = self._group  # type: ignore[assignment]
        try:
            if error is None:
                group.join()
                group.pool.open.pop(group, None)
            else:
                group.unwind(error)
        except BaseException as struck:
            try:
                group.unwind(struck)
            finally:
                note_others(struck, group.failed())
                flush(group)
            raise
        raised = group.conclude(error)
        if raised is not None and raised is not error:
            try:
                if isinstance(raised, ExceptionGroup):
                    raise raised from None  # the block's own error is among its members
                raise raised
            finally:
                raised = error = None  # the traceback holds this frame

    def __del__(self) -> None:
        # Python may deliver Ctrl-C on the way into `__exit__`, before any `try` can cover it.
        group = getattr(self, "_group", None)
        if group is not None and not group.ended:
            group.cancel()
            group.pool.open.pop(group, None)
