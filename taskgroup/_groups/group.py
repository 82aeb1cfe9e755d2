"""The `with` block that owns a group of tasks."""

import weakref
from collections.abc import Callable
from types import FunctionType, TracebackType
from typing import ParamSpec, Self, TypeVar

from taskgroup._core import (
    ASYNC_FLAGS,
    Context,
    Deadline,
    check_count,
    check_function,
    check_seconds,
    flush,
    note_others,
    resolve,
    this_thread,
    timed_blocks,
)
from taskgroup._groups.limited import LimitedGroup
from taskgroup._groups.scheduling import Group
from taskgroup._groups.task import Task

P = ParamSpec("P")
R = TypeVar("R")


class TaskGroup:
    """A `with` block that does not end before the tasks spawned into it.

    context: the Context to run on; by default the nearest one around the block.
    limit:   the most tasks of this group that run at once, whoever spawned them. One that waits in
             `result()` lends its place to the task that it waits for. It adds no threads.
    timeout: seconds, from the start of the block, after which nothing new starts and `cancelled()`
             is true, in the tasks and in the block. TimeoutError comes once they have ended.

    If a task or the block fails, tasks that have not started are cancelled, `cancelled()` turns
    true in the others, and the block raises an ExceptionGroup once they have ended. Ctrl-C and
    SystemExit are raised as they are. Raises TypeError or ValueError for a bad argument.

        with TaskGroup(limit=8, timeout=60) as group:
            tasks = [group.spawn(fetch, url) for url in urls]
        pages = [task.result() for task in tasks]
    """

    def __init__(
        self,
        *,
        context: Context | None = None,
        limit: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self._context = None if context is None else resolve(context)
        self._limit = None if limit is None else check_count("limit", limit)
        self._timeout = None if timeout is None else check_seconds("timeout", timeout)
        self._group: Group | None = None
        self._cancelled = False

    def __enter__(self) -> Self:
        if self._group is not None:
            raise RuntimeError("a TaskGroup serves one `with` block: make a new one")
        context = None if self._context is None else resolve(self._context)
        deadline = None if self._timeout is None else Deadline(self._timeout)
        if self._limit is None:
            group = self._group = Group(context, deadline)
        else:
            group = self._group = LimitedGroup(context, deadline, self._limit)
        if self._cancelled:
            group.cancel()
        try:
            # Python may deliver Ctrl-C on the way into `__exit__`, before any `try` can cover it.
            # A `__del__` would do as well, but it would run for every group, and swallow Ctrl-C.
            group.guard = weakref.ref(self, group.dropped)
            next(group.shard.groups)
            group.shard.open[group] = None
            if deadline is not None:
                state = this_thread()  # a thread that inherits the variables is not in the block
                group.block = timed_blocks.enter(group.deadlines, state.frame_for_block() or state)
        except BaseException:
            group.dropped()
            raise
        return self

    def spawn(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Task[R]:
        """Have `fn(*args, **kwargs)` run before the block ends, and return its Task.

        It never blocks, and may be called from any thread, the group's own tasks included. The
        task gets a copy of the caller's context variables. In a group that is cancelled, it comes
        back cancelled. Raises RuntimeError outside the block, and TypeError for an `async def`.

            task = group.spawn(fetch, url, timeout=5)
        """
        if self._group is None:
            raise RuntimeError("spawn needs an open group: use `with TaskGroup() as group:`")
        if type(fn) is not FunctionType or fn.__code__.co_flags & ASYNC_FLAGS:
            check_function(fn)
        return self._group.add(fn, args, kwargs)

    def cancel(self) -> None:
        """Start no more tasks, and make `cancelled()` true in those running, at any depth.

        It does not wait, and is safe from any thread or a signal handler. The block goes on, with
        any loop that it calls. It ends without an error unless something had failed. `result()` of
        a task that was cut short raises CancelledError.

            def search(part):
                if contains(part, key):
                    group.cancel()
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
                if group.pending:
                    group.help()
                if not group.finished():
                    group.join()
                group.unlist()
            else:
                group.unwind(error)
        except BaseException as interruption:
            try:
                group.unwind(interruption)
            finally:
                note_others(interruption, group.failed())
                flush(group)
            raise
        finally:
            group.guard = None
            if group.block is not None:
                group.block.value = None  # first, and with no call, which Ctrl-C could interrupt
                timed_blocks.exit(group.block)
        if not (group.stopped or group.tree.epoch or group.diagnostics or group.deadlines):
            return
        raised = group.conclude(error)
        if raised is not None and raised is not error:
            try:
                if isinstance(raised, ExceptionGroup):
                    raise raised from None  # the block's own error is among its members
                raise raised
            finally:
                raised = error = None  # the traceback holds this frame
