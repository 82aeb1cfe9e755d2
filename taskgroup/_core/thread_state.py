"""Which item or task each thread is running."""

import os
import threading
from typing import Any

from taskgroup._core.deadlines import Deadlines, timed_blocks


class ScopeFrame:
    """One thread's place in one scope: which of its items or tasks that thread is running.

    Only that thread changes it.
    """

    __slots__ = ("base", "done", "entered_block", "offset", "scope", "task")

    def __init__(self, scope: Any) -> None:
        self.scope = scope
        # The running item's index is kept in parts, whichever are cheapest for the loop to update.
        self.base = self.offset = 0
        self.done: list[Any] | None = None
        self.task = scope.outer_task  # the nearest task that this work is part of
        self.entered_block = False  # a `with` block in it may have set a context or a deadline

    @property
    def index(self) -> int:
        return self.base + (self.offset if self.done is None else len(self.done))

    @property
    def deadlines(self) -> Deadlines:
        return self.scope.deadlines  # type: ignore[no-any-return]


class ThreadState:
    """What the library knows of one thread. Only that thread uses it."""

    __slots__ = ("frame", "redirect", "shard")

    def __init__(self) -> None:
        self.frame: ScopeFrame | None = None  # the work that the thread is running
        self.shard = 0  # where it lists its scopes. Any would do, but workers take different ones
        # While the first is its frame, the thread acts for the second. That is how a loop's input
        # files its diagnostics between the loop's items, and comes under the loop's deadline.
        self.redirect: tuple[ScopeFrame | None, ScopeFrame | None] | None = None

    def frame_for_block(self) -> ScopeFrame | None:
        """The work that a `with` block which is being entered belongs to."""
        if self.frame is not None:
            self.frame.entered_block = True
        return self.frame

    def sink(self) -> ScopeFrame | None:
        """The work whose diagnostics this thread emits."""
        redirect = self.redirect
        return redirect[1] if redirect is not None and redirect[0] is self.frame else self.frame

    def deadlines(self) -> Deadlines:
        """Every deadline that applies to the code that this thread is running."""
        frame, sink = self.frame, self.sink()
        found = timed_blocks.nearest(frame or self) or ()
        if frame is not None:
            found += frame.scope.deadlines
        if sink is not None:
            found += sink.deadlines
        return tuple(dict.fromkeys(found))


class _Local(threading.local):
    # One object holds it all, as an attribute of a `threading.local` is several times slower.
    state: ThreadState | None = None


local = _Local()


def this_thread() -> ThreadState:
    """The calling thread's state. Hot paths spell it `local.state or this_thread()`."""
    state = local.state
    if state is None:
        state = local.state = ThreadState()
    return state


def _after_fork() -> None:
    # The child of an item, such as a multiprocessing worker, is no part of the parent's loop.
    local.state = ThreadState()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
