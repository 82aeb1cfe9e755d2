"""The nesting tree, and the rule that it serves.

A scope is one loop or one group. Its parent is the item or task that opened it. **A waiting thread
runs the work it waits for, and nothing else**: `Scope.wait` is the only place where work waits.

Stopping is pulled, not pushed. Whoever stops a scope sets a flag and changes the tree's epoch, and
each thread looks up the tree when it sees a new epoch. That takes no lock and wakes nobody, so it
is safe in a signal handler or a finalizer, and a timeout needs no timer thread.
"""

import contextvars
import itertools
import operator
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from taskgroup._base import (
    CancelledError,
    WakeSignal,
    is_second_interrupt,
    need_stack,
    new_wake_signal,
    park,
    wake,
)
from taskgroup._core.pool import Pool

UNBOUNDED = sys.maxsize
NO_VARIABLES = contextvars.Context()  # what finished work holds in place of its caller's

_epochs = itertools.count(1)  # never repeats, so racing writers cannot restore an old epoch


class PoolOwner(Protocol):
    """A context. Its scopes hold it, since its workers leave once it is dropped."""

    _pool: Pool


class Tree:
    """What all the scopes under one outermost scope share."""

    __slots__ = ("epoch", "strides")

    def __init__(self) -> None:
        self.epoch = 0  # 0 until something in the tree is stopped
        # Lists that threads are running through without a look at the epoch. See indexed.py.
        self.strides: dict[ScopeFrame, list[Any]] = {}

    def new_epoch(self) -> None:
        """Make every thread in the tree check whether it may go on, before its next item."""
        self.epoch = next(_epochs)
        for items in self.strides.copy().values():
            items.clear()


class ScopeFrame:
    """One thread's stay in one scope. Only that thread changes it."""

    __slots__ = ("base", "done", "offset", "scope", "task")

    def __init__(self, scope: "Scope") -> None:
        self.scope = scope
        # The running item's index, in the parts that the hot loops have at hand.
        self.base = self.offset = 0
        self.done: list[Any] | None = None
        self.task = scope.outer_task  # the nearest task that this work is part of

    @property
    def index(self) -> int:
        return self.base + (self.offset if self.done is None else len(self.done))


class _ThreadState(threading.local):
    frame: ScopeFrame | None = None  # the work that this thread is running
    # While the first is its frame, it emits diagnostics as the second, as when it reads an input.
    redirect: tuple[ScopeFrame | None, ScopeFrame | None] = (None, None)

    @property
    def sink(self) -> ScopeFrame | None:
        """The work whose diagnostics this thread emits."""
        start, end = self.redirect
        return end if start is self.frame else self.frame


this_thread = _ThreadState()


def cancelled() -> bool:
    """Whether the item or task that calls this should stop. False outside any.

    It turns true after Ctrl-C, a timeout, a group's `cancel()` or failure, or the failure of a
    lower item, here or in any loop or group around this one, and then stays true. It never blocks.
    """
    frame = this_thread.frame
    return frame is not None and frame.index > frame.scope.cutoff()


class StrandedError(RuntimeError):
    """The threads that a wait depends on no longer exist."""


class Scope:
    # Slots, here and in the subclasses, since a short loop spends its time on attributes.
    __slots__ = (
        "bound", "broken", "context", "deadline", "diagnostics", "forks", "inside", "outer_task",
        "parent", "parent_index", "pool", "stopped", "tree", "waiters",
    )  # fmt: skip

    parent: "Scope | None"
    outer_task: Any  # the nearest task around this scope, or None; only groups look inside it
    deadline: float | None  # the earliest of its own and its ancestors'
    tree: Tree

    def __init__(self, context: PoolOwner, deadline: float | None = None) -> None:
        self.context = context
        self.pool = context._pool
        if sys.is_finalizing():
            self.pool.forget_workers()
        self.forks = self.pool.forks
        frame = this_thread.frame
        if frame is None:
            self.parent = self.outer_task = None
            self.parent_index = 0
            self.tree = Tree()
        else:
            parent = self.parent = frame.scope
            self.parent_index = frame.index
            self.outer_task = frame.task
            self.tree = parent.tree
            if parent.deadline is not None and (deadline is None or parent.deadline < deadline):
                deadline = parent.deadline
        self.deadline = deadline
        # These three move one way only, and each change is followed by a new epoch.
        self.stopped = False
        self.bound = UNBOUNDED  # the lowest failing item; higher ones are cancelled
        self.broken: BaseException | None = None  # Ctrl-C, or whatever struck our own code
        # No lock guards these three. Each change is one atomic operation, and readers take copies.
        self.inside: dict[ScopeFrame, None] = {}  # a thread enters *before* it claims anything
        self.waiters: dict[WakeSignal, int | None] = {}  # the one index waited for, or None for all
        self.diagnostics: dict[int, list[object]] = {}

    # What a loop or a group supplies.

    def has_work(self) -> bool:
        return False

    def admit(self) -> Callable[..., object] | None:
        """What this thread should call `work` through, or None if there is no room for it."""
        return operator.call

    def work(self, frame: ScopeFrame, only: Any) -> None:
        """Claim and run what there is, or the part that `only` picks."""
        raise NotImplementedError

    def release_permit(self) -> None:
        """Undo `admit`. Not called after an exception, which aborts the scope."""

    def finished(self) -> bool:
        raise NotImplementedError

    def after_fork(self) -> None:
        """Replace any lock, as a thread of the parent process may have held it."""

    def context_closed(self) -> None:
        """Stop, if nobody can be counted on to finish this scope."""

    # Stopping.

    def cancel(self) -> None:
        self.stopped = True
        self.tree.new_epoch()

    def abort(self, error: BaseException) -> None:
        """Cancel, with `error` for the owner to raise. Ctrl-C stops the scopes around this too."""
        scope: Scope | None = self
        while scope is not None:
            if scope.broken is None:
                scope.broken = error
            scope.stopped = True
            scope = scope.parent if isinstance(error, KeyboardInterrupt) else None
        self.tree.new_epoch()

    def cutoff(self) -> int:
        """The highest index that may still run: -1 if the whole scope is cancelled."""
        if self.deadline is not None and time.monotonic() >= self.deadline:
            return -1
        if self.tree.epoch:
            scope = self
            while not scope.stopped:
                parent = scope.parent
                if parent is None:
                    return self.bound
                if scope.parent_index > parent.bound:
                    break
                scope = parent
            return -1
        return UNBOUNDED

    def cancelled_from_above(self) -> bool:
        return self.parent is not None and self.parent_index > self.parent.cutoff()

    def is_own_cancellation(self, index: int, error: BaseException) -> bool:
        """Whether `error` only says that this item was cancelled, and carries no other news."""
        return (
            isinstance(error, CancelledError)
            and index > self.cutoff()
            and not hasattr(error, "__notes__")
        )

    # Helping and waiting.

    def help(self, only: Any = None) -> None:
        need_stack(2)  # for the way out
        frame = ScopeFrame(self)
        outer = this_thread.frame
        try:
            self.inside[frame] = None
            this_thread.frame = frame
            # Three calls in a row, not one inside another: each frame here costs nesting depth.
            if (call := self.admit()) is not None:
                call(self.work, frame, only)
                self.release_permit()
            this_thread.frame = outer
            self.leave(frame)
        except BaseException as error:
            # Not a `finally`: Ctrl-C can strike inside `leave`, which must then run again.
            this_thread.frame = outer
            self.abort(error)  # before leaving, or a claimed item would seem to have run
            self.leave(frame)
            raise

    def leave(self, frame: ScopeFrame) -> None:
        self.inside.pop(frame, None)
        if self.waiters:
            for signal in self.waiters.copy():
                wake(signal)

    def wake_waiters(self, index: int) -> None:
        """Wake the threads that wait for item `index`, alone or with all the others."""
        for signal, wanted in self.waiters.copy().items():
            if wanted is None or wanted == index:
                wake(signal)

    def offer(self) -> None:
        """Tell a worker, and every waiter that may run it, that there is new work here."""
        self.pool.wake()
        self.wake_waiters_above()

    def wake_waiters_above(self) -> None:
        scope, index = self, -1
        while True:
            if scope.waiters and scope.pool is self.pool:
                scope.wake_waiters(index)
            if scope.parent is None:
                return
            scope, index = scope.parent, scope.parent_index

    def is_beneath(self, ancestor: "Scope", index: int | None = None) -> bool:
        """Whether this scope was opened, at any depth, by `ancestor`'s item `index` (or any)."""
        scope = self
        while scope.parent is not None:
            if scope.parent is ancestor:
                return index is None or scope.parent_index == index
            scope = scope.parent
        return False

    def _find_beneath(self, index: int | None) -> "Scope | None":
        for work in self.pool.open.copy():
            if work.has_work() and isinstance(work, Scope) and work.is_beneath(self, index):
                return work
        return None

    def wait(
        self, until: Callable[[], bool], index: int | None = None, *, standby: bool = False
    ) -> None:
        """Run the work beneath item `index` (or beneath any), or sleep, until `until()` holds.

        It is asked again when a thread leaves this scope, on `wake_waiters(index)`, when this
        scope has new work, and with `standby`, when the pool has no more workers to spare.
        """
        while not until():
            if (work := self._find_beneath(index)) is not None:
                work.help()
                continue
            signal = new_wake_signal()
            try:
                self.waiters[signal] = index
                if standby:
                    self.pool.standby[signal] = None
                if not until() and self._find_beneath(index) is None:
                    if self.forks != self.pool.forks or sys.is_finalizing():
                        raise StrandedError(
                            "this work was running on threads that a fork, or the interpreter's "
                            "exit, left behind. Start and finish it in one process."
                        )
                    park(signal)
            finally:
                self.waiters.pop(signal, None)
                self.pool.standby.pop(signal, None)

    def join(self) -> None:
        """The owner's wait: run what is left, and return when nothing of this scope runs."""
        try:
            while not self.finished():
                if self.has_work():
                    self.help()
                else:
                    self.wait(lambda: self.has_work() or self.finished())
        except StrandedError as error:
            self.abort(error)

    def unwind(self, error: BaseException) -> None:
        """Stop, and wait for what is running. Call it while `error` is being handled."""
        try:
            self.abort(error)
            if not is_second_interrupt(error):
                self.join()
        finally:
            self.pool.open.pop(self, None)


def _after_fork() -> None:
    # The child of an item, such as a multiprocessing worker, is no part of the parent's loop.
    this_thread.frame, this_thread.redirect = None, (None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
