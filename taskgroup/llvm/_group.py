"""The task group: spawn tasks, and wait for them all at the end of the block."""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import Self

from taskgroup.llvm._executor import QueuedTask
from taskgroup.llvm._globals import current
from taskgroup.llvm._latch import Latch


class TaskGroup:
    """Spawns tasks, and waits for them all at the end of its `with` block. Use each group once.

    The block stands for the C++ object's lifetime. The thread that leaves it runs no task, unless
    it is a worker under the guard "helping". A task that raises does not stop the others.

    Ctrl-C does not wait, since the wait may be the deadlock. Queued tasks are dropped, and those
    already running finish in the background.

    Raises:
        BaseException: At the block's end, the error of the earliest spawned task that failed, with
            a note that names the rest. The block's own error counts as the last.
        RuntimeError: The group is entered a second time.

    Example:
        >>> done = []
        >>> with TaskGroup() as group:
        ...     group.spawn(lambda: done.append("a"))
        ...     group.spawn(lambda: done.append("b"))
        >>> sorted(done)
        ['a', 'b']
    """

    def __init__(self) -> None:
        self._latch = Latch()
        self._mutex = threading.Lock()
        # Changed under _mutex. A task adds its error before its latch drops, so a sync sees it.
        self._errors: list[tuple[int, BaseException]] = []
        # Only the owner writes these, before the first task and after the last.
        self._entered = self._open = self._parallel = False

    @property
    def parallel(self) -> bool:
        """Whether the guard let this group use the workers. It decides as the block is entered."""
        return self._parallel

    def __enter__(self) -> Self:
        if self._entered:
            raise RuntimeError("a TaskGroup can be entered only once")
        self._entered = True
        shared = current()
        self._executor = shared.executor
        self._guard = shared.guard(shared.counter, shared.executor)
        try:
            self._parallel = self._guard.enter() and self._executor.workers > 1
        except BaseException:
            self._guard.abandon()
            raise
        self._open = True
        return self

    def spawn(self, fn: Callable[[], object]) -> None:
        """Queue `fn()` for a worker or, in a serial group, call it now. Tasks may spawn too.

        Args:
            fn: Takes no arguments. Its result is ignored, and its error is kept for `sync` or the
                block's end.

        Raises:
            TypeError: `fn` is not callable.
            RuntimeError: The group's block, or its `configure` block, is not open.

        Example:
            >>> with TaskGroup() as group:
            ...     group.spawn(lambda: print("ran"))
            ran
        """
        if not self._open:
            raise RuntimeError("spawn() must be called inside the group's `with` block")
        if not callable(fn):
            raise TypeError(f"spawn() needs a callable, not {type(fn).__name__}")
        if not self._parallel:
            try:
                fn()
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self._failed(0, error)
            return
        self._latch.inc()  # before the push, or a quick worker would dec first
        try:
            self._executor.add(QueuedTask(fn, self._latch, self._failed))
        except RuntimeError:  # stopped, or no thread could start: the task was not queued
            self._latch.dec()
            raise

    def sync(self) -> None:
        """Block until the tasks spawned so far have finished. The group stays open.

        It runs no task, under any guard. Called from one of the group's tasks, it waits for ever.

        Raises:
            BaseException: The error of the earliest spawned task that failed, as the block does.

        Example:
            >>> done = []
            >>> with TaskGroup() as group:
            ...     group.spawn(lambda: done.append(1))
            ...     group.sync()
            ...     done
            [1]
        """
        self._latch.sync()
        self._raise_earliest(None)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        left = False
        try:
            if not isinstance(error, KeyboardInterrupt):
                self._guard.leave(self._latch)
                left = True
        finally:
            self._open = False
            if not left:
                self._guard.abandon()
                self._executor.withdraw(self._latch)
        if left:
            self._raise_earliest(error)

    def _failed(self, number: int, error: BaseException) -> None:
        with self._mutex:
            self._errors.append((number, error))

    def _raise_earliest(self, own: BaseException | None) -> None:
        if not self._errors:  # the usual case, kept free of a step that the explorer must try
            return
        with self._mutex:  # another thread may be in sync() too, or have spawned since
            errors, self._errors = self._errors, []
        if not errors:
            return
        first, *rest = (error for _, error in sorted(errors, key=lambda pair: pair[0]))
        if own is not None:
            rest.append(own)
        if rest:
            kinds = ", ".join(dict.fromkeys(type(error).__name__ for error in rest))
            first.add_note(f"{len(rest)} more failed in the same group: {kinds}")
        raise first
