"""The `with` block that owns a group of tasks."""

from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, Self, TypeVar

from taskgroup._core import Context, check_function, flush, note_others, resolve
from taskgroup._groups.tasks import Group, Task

P = ParamSpec("P")
R = TypeVar("R")


class TaskGroup:
    """A `with` block that does not end before the tasks spawned into it.

    If a task or the block fails, tasks that have not started are cancelled, `cancelled()` turns
    true in the others, and the block raises an ExceptionGroup once they have ended. Ctrl-C and
    SystemExit are raised as they are.
    """

    def __init__(self, *, context: Context | None = None) -> None:
        self._context = None if context is None else resolve(context)
        self._group: Group | None = None
        self._cancelled = False

    def __enter__(self) -> Self:
        if self._group is not None:
            raise RuntimeError("a TaskGroup serves one `with` block: make a new one")
        group = self._group = Group(resolve(self._context))
        if self._cancelled:
            group.cancel()
        pool = group.pool
        try:
            next(pool.groups)
            if not pool.interrupted():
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
        task: Task[R] = Task(self._group, fn, args, kwargs)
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
        group: Group = self._group  # type: ignore[assignment]
        try:
            if error is None:
                group.join()
                group.pool.open.pop(group, None)
            else:
                group.unwind(error)
        except BaseException as interruption:
            try:
                group.unwind(interruption)
            finally:
                note_others(interruption, group.failed())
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
