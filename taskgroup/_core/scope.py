"""The nesting tree, and the rule that it serves.

A scope is one loop or one group. Its parent is the item or task that opened it. **A waiting thread
runs the work it waits for, and nothing else**: `Scope.wait` is the only place where work waits.

Whoever stops a scope sets a flag and changes the tree's epoch, and each thread looks up the tree
when it sees a new epoch. That takes no lock, so it is safe in a signal handler or a finalizer. Each
thread also reads the clock for itself, so a timeout needs no timer thread.
"""

import contextvars
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from taskgroup._base import (
    CancelledError,
    WakeSignal,
    is_second_interrupt,
    need_stack,
    new_wake_signal,
    park,
    park_for,
    wake,
)
from taskgroup._core.ambient import resolve
from taskgroup._core.context import Context
from taskgroup._core.deadlines import Deadline, Deadlines, earliest, reached, timed_blocks
from taskgroup._core.thread_state import ScopeFrame, local, this_thread
from taskgroup._core.tree import Tree

UNBOUNDED = sys.maxsize
NO_VARIABLES = contextvars.Context()  # what finished work holds in place of its caller's

_NEVER = float("inf")
_timed_blocks = timed_blocks.innermost_first


class StrandedError(RuntimeError):
    """The threads that a wait depends on no longer exist."""


class Scope:
    """One loop or group: its place in the tree, whether it is stopped, and who runs or awaits it.

    The thread that opened it is its *owner*, and can always finish it alone. A subclass supplies
    the work.
    """

    # Slots, here and in the subclasses, since a short loop spends its time on attributes.
    __slots__ = (
        "bound", "broken", "checked", "context", "deadline", "deadlines", "depth", "diagnostics",
        "forks", "inside", "outer_task", "parent", "parent_index", "pool", "shard", "shared",
        "soonest", "stopped", "stopped_above", "tree", "waiters", "weak",
    )  # fmt: skip

    owner_stays_outside = False  # whether the owner may read or run items without being `inside`

    parent: "Scope | None"
    outer_task: Any  # the nearest task around this scope, or None; only groups look inside it
    deadlines: Deadlines  # its own, and those of the code that opened it
    soonest: float  # none of them passes before this
    depth: int
    tree: Tree

    def __init__(self, context: Context | None, deadline: Deadline | None) -> None:
        state = local.state or this_thread()
        frame = state.frame
        if frame is None:
            self.parent = self.outer_task = None
            self.parent_index = self.depth = 0
            self.tree = Tree()
            self.deadlines, self.soonest = (), _NEVER
            maybe_in_block = True
        else:
            parent = self.parent = frame.scope
            done = frame.done
            self.parent_index = frame.base + (frame.offset if done is None else len(done))
            self.outer_task = frame.task
            self.depth = parent.depth + 1
            self.tree = parent.tree
            self.deadlines, self.soonest = parent.deadlines, parent.soonest
            maybe_in_block = frame.entered_block
        if context is None:
            context = resolve(None) if maybe_in_block else parent.context
        self.context: Context = context  # its workers would leave if it were dropped
        pool = self.pool = context._pool
        if sys.is_finalizing():
            pool.forget_workers()
        self.forks = pool.forks
        self.shard = pool.shards[state.shard % len(pool.shards)]
        # A signal handler or a finalizer may have interrupted this thread inside the pool's lock.
        # No worker may then join, as it could need that lock.
        self.shared = not pool.holds_lock()
        self.weak: weakref.ref[Scope] | None = None  # if set, the pool lists this in its place
        if state.redirect is not None or (maybe_in_block and _timed_blocks()):
            self.deadlines = state.deadlines()
            self.soonest = earliest(self.deadlines)
        self.deadline = deadline
        if deadline is not None:
            self.deadlines += (deadline,)
            self.soonest = min(self.soonest, deadline.at)
        # These four move one way only.
        self.stopped = self.stopped_above = False
        self.bound = UNBOUNDED  # the lowest failing item; higher ones are cancelled
        self.broken: BaseException | None = None  # Ctrl-C, or an error in the library's own code
        self.checked = 0  # an epoch at which nothing above had stopped it; writers may race
        # No lock guards these three. Each change is one atomic operation, and readers take copies.
        self.inside: dict[ScopeFrame, None] = {}  # a thread enters *before* it claims anything
        self.waiters: dict[WakeSignal, int | None] = {}  # the one index waited for, or None for all
        self.diagnostics: dict[int, list[object]] = {}

    # What a loop or a group supplies.

    def has_work(self) -> bool:
        return False

    def work(self, frame: ScopeFrame, only: Any) -> None:
        """Claim and run what there is, or the part that `only` picks."""
        raise NotImplementedError

    def finished(self) -> bool:
        raise NotImplementedError

    def check_pace(self) -> None:
        """Called while the pool watches this scope. See `Pool.watched`."""

    def context_closed(self) -> None:
        """Stop, if nobody can be counted on to finish this scope."""

    # Stopping.

    def cancel(self) -> None:
        self.stopped = True
        self.tree.new_epoch()

    def abort(self, error: BaseException) -> None:
        """Cancel, with `error` for the owner to raise. Ctrl-C stops the scopes around this too."""
        interrupt = isinstance(error, KeyboardInterrupt)
        scope: Scope | None = self
        while scope is not None and not (scope.stopped and scope.broken is error):
            if scope.broken is None:
                scope.broken = error
            scope.stopped = True
            scope = scope.parent if interrupt else None
        # A thread that enters later sees `stopped` for itself.
        if self.inside or interrupt or self.owner_stays_outside:
            self.tree.new_epoch()

    def cutoff(self) -> int:
        """The highest index that may still run: -1 if the whole scope is cancelled."""
        if self.stopped or self.stopped_above:
            return -1
        if self.checked != self.tree.epoch or (self.deadlines and reached(self.soonest)):
            if self.cancelled_from_above():
                return -1
            if self.deadlines and self.deadline is not None and self.deadline.has_passed():
                return -1
        return self.bound

    def cancelled_from_above(self) -> bool:
        """Whether the code that opened this scope is cancelled.

        The answer is kept on each scope along the way, or deep nesting would take quadratic time.
        """
        if self.deadlines and reached(self.soonest):
            for deadline in self.deadlines:
                if deadline is not self.deadline and deadline.has_passed():
                    self.stopped_above = True
                    break
        epoch, scope, path = self.tree.epoch, self, []
        while not scope.stopped_above and scope.checked != epoch:
            path.append(scope)
            parent = scope.parent
            if parent is None:
                break
            if parent.stopped or scope.parent_index > parent.bound:
                scope.stopped_above = True
            else:
                scope = parent
        stopped = scope.stopped_above
        for each in path:
            if stopped:
                each.stopped_above = True
            else:
                each.checked = epoch
        return stopped

    def is_own_cancellation(self, index: int, error: BaseException) -> bool:
        """Whether `error` reports that item `index` was cancelled, and not a fault of its own."""
        return isinstance(error, CancelledError) and index > self.cutoff()

    def failures_in(self, index: int, error: BaseException) -> Sequence[BaseException]:
        """The real failures that `error` from item `index` stands for."""
        if self.is_own_cancellation(index, error):
            return error._failures  # type: ignore[attr-defined, no-any-return]
        return (error,)

    # Sharing the work.

    def offer(self) -> None:
        """Tell a worker, and every waiter that may run it, that there is new work here."""
        if self.shared:
            pool = self.pool
            self.shard.ready[self.weak or self] = None
            if pool.idle or len(pool.workers) < pool.most_workers:
                pool.wake()
        if self.tree.sleepers:
            self.wake_waiters_above()

    def wake_all(self) -> None:
        for signal in self.waiters.copy():
            wake(signal)

    def wake_waiters(self, index: int) -> None:
        """Wake the threads that wait for item `index`, alone or with all the others."""
        for signal, wanted in self.waiters.copy().items():
            if wanted is None or wanted == index:
                wake(signal)
                self.tree.sleepers.pop(signal, None)

    def wake_waiters_above(self) -> None:
        top = min(self.tree.sleepers.copy().values(), default=UNBOUNDED)
        scope, index = self, -1
        while scope.depth >= top:
            if scope.waiters and scope.pool is self.pool:
                scope.wake_waiters(index)
            if scope.parent is None:
                return
            scope, index = scope.parent, scope.parent_index

    def unlist(self) -> None:
        """Take this scope off the pool's lists."""
        key = self.weak or self
        self.shard.open.pop(key, None)
        self.shard.ready.pop(key, None)

    # Helping and waiting.

    def help(self, only: Any = None) -> None:
        """Run what there is to claim here, or the part that `only` picks."""
        need_stack(2)  # for the way out
        state = local.state or this_thread()
        frame, outer = ScopeFrame(self), state.frame
        try:
            self.inside[frame] = None
            state.frame = frame
            self.work(frame, only)
            state.frame = outer
            self.leave(frame)
        except BaseException as error:
            # Not a `finally`: Ctrl-C can strike inside `leave`, which must then run again.
            state.frame = outer
            self.abort(error)  # before leaving, or a claimed item would seem to have run
            self.leave(frame)
            raise

    def leave(self, frame: ScopeFrame) -> None:
        self.inside.pop(frame, None)
        if self.waiters:
            self.wake_all()

    def is_beneath(self, ancestor: "Scope", index: int | None = None) -> bool:
        """Whether this scope was opened, at any depth, by `ancestor`'s item `index` (or any)."""
        scope = self
        while scope.depth > ancestor.depth + 1:
            scope = scope.parent  # type: ignore[assignment]
        return scope.parent is ancestor and (index is None or scope.parent_index == index)

    def find_beneath(self, index: int | None) -> Any:
        return self.pool.find(lambda work: work.is_beneath(self, index))

    def wait(
        self,
        until: Callable[[], bool],
        index: int | None = None,
        *,
        standby: bool = False,
        at: float = 0,
    ) -> None:
        """Run the work beneath item `index` (or beneath any), or sleep, until `until()` holds.

        It is asked again when a thread leaves this scope, on `wake_waiters(index)`, when this
        scope has new work, when the monotonic clock reaches `at`, and with `standby`, when the pool
        has no more workers to spare.
        """
        pool = self.pool
        while not until():
            if (work := self.find_beneath(index)) is not None:
                work.help()
                continue
            signal = new_wake_signal()
            try:
                self.add_waiter(signal, index)
                if standby:
                    pool.standby[signal] = None
                seconds = at and at - time.monotonic()  # before the second look, or `at` is missed
                if not self.must_sleep(until, index):
                    continue
                if pool.watched:
                    pool.watch(signal)
                elif seconds > 0:
                    park_for(signal, seconds)
                else:
                    park(signal)
            finally:
                self.waiters.pop(signal, None)
                self.tree.sleepers.pop(signal, None)
                pool.standby.pop(signal, None)

    def add_waiter(self, signal: WakeSignal, index: int | None) -> None:
        self.waiters[signal] = index
        self.tree.sleepers[signal] = self.depth

    def must_sleep(self, until: Callable[[], bool], index: int | None) -> bool:
        """A waiter's second look, once wakers can find it."""
        if until() or self.find_beneath(index) is not None:
            return False
        if self.forks != self.pool.forks or sys.is_finalizing():
            raise StrandedError(
                "this work was running on threads that a fork, or the interpreter's exit, left "
                "behind. Start and finish it in one process."
            )
        return True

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
            self.unlist()
