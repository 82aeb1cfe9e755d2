"""A task: one call in a group, and its outcome."""

import contextvars
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from taskgroup._base import CancelledError
from taskgroup._core import NO_VARIABLES, ScopeFrame, local, this_thread
from taskgroup._groups import cycles

R_co = TypeVar("R_co", covariant=True)

CANCELLED: Any = object()


class Task(Generic[R_co]):
    """One call that `TaskGroup.spawn` has accepted. Only `spawn` makes these.

    with TaskGroup() as group:
        task = group.spawn(fetch, url)
    page = task.result()
    """

    # A task keeps as few containers as it can. The collector walks those of every queued task, and
    # does so more often the more there are, so each makes a large group slower than linear.
    __slots__ = (
        "__weakref__", "_call", "_done", "_error", "_group",
        "_index", "_is_awaited", "_kwargs", "_label", "_runner", "_value", "_variables",
    )  # fmt: skip

    _label: str
    _group: Any
    _index: int
    _runner: ScopeFrame | None  # set once, by the thread that has claimed it
    _is_awaited: bool  # only ever turns true, before a waiter's last look at `_done`
    # Only the runner changes the rest, and `_done` last.
    _call: tuple[Any, ...]  # the function, and then its arguments
    _kwargs: dict[str, Any] | None
    _variables: contextvars.Context
    _value: R_co
    _error: BaseException | None
    _done: bool

    def done(self) -> bool:
        """Return whether the task has returned, raised or been cancelled.

        It never blocks, raises or runs the task. So polling it needs a worker to be free, and never
        ends on `Context(1)`: to wait, call `result`.

            finished = [task.result() for task in tasks if task.done()]
        """
        # In this order: a thread that claims it after the group was cancelled does not run it.
        return self._done or (self._group.cutoff() < 0 and self._runner is None)

    def result(self) -> R_co:
        """Wait for the task, and return its value or raise its exception.

        If no thread has started it, this one runs it. Otherwise it helps with the loops and groups
        that the task has opened, and with nothing else. Raises CancelledError if the task was
        cancelled, and DeadlockError if it is waiting, through other tasks, for the caller.

            total = sum(task.result() for task in tasks)
        """
        if not self._done:
            self._is_awaited = True
            frame = (local.state or this_thread()).frame
            waiter = None if frame is None else frame.task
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
        if self._value is CANCELLED:
            raise CancelledError(f"{self._name()} was cancelled")
        return self._value

    def _end(self) -> None:
        self._call, self._kwargs, self._variables = (), None, NO_VARIABLES
        if self._group.awaits:
            self._group.awaits.pop(self._index, None)
        self._done = True

    def _name(self) -> str:
        return f"task {self._index} ({self._label})"

    def _outer(self) -> "Task[Any] | None":
        return self._group.outer_task  # type: ignore[no-any-return]

    def _awaits(self) -> dict[object, cycles.Waiter]:
        return self._group.awaits.setdefault(self._index, {})  # type: ignore[no-any-return]

    def _held_back_by(self) -> Sequence[cycles.Waiter]:
        return self._group.holding_back(self)  # type: ignore[no-any-return]

    def _newly_awaited(self) -> None:
        self._group.newly_awaited(self)

    def __repr__(self) -> str:
        state = "done" if self.done() else "waiting" if self._runner is None else "running"
        return f"<taskgroup.Task: {self._name()}, {state}>"
