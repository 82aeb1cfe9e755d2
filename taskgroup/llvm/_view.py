"""The port's state as data, for the demo and the lesson. It is no part of LLVM's design.

Nothing here takes a lock, so every thread must stand still, as it does under the explorer.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

from taskgroup.llvm._algorithms import parallel_for_each_n
from taskgroup.llvm._executor import Executor, QueuedTask
from taskgroup.llvm._globals import current
from taskgroup.llvm._guards import GUARDS, Counted
from taskgroup.llvm._latch import Latch

# What a thread is about to do, by the function whose mutex it is about to take.
_ACTIONS = {
    Counted.increment.__code__: "open",
    Latch.inc.__code__: "queue",
    Executor.add.__code__: "push",  # the second half of "queue"
    Counted.decrement.__code__: "decrement",
    Latch.sync.__code__: "wait",
    Executor._take.__code__: "take",
    Latch.dec.__code__: "finish",
    Executor.stop.__code__: "end",
}
# The innermost of these best says where a thread is.
_SHOWN = {
    *(guard.leave.__code__ for guard in GUARDS.values()),
    parallel_for_each_n.__code__,
    QueuedTask.run.__code__,
    Executor._work.__code__,
}


class TaskView(NamedTuple):
    body: Any  # of its loop
    first_index: int
    latch: Latch


class LoopView(NamedTuple):
    body: Any
    next_index: int  # the first item that it has not queued
    latch: Latch | None  # None while the loop is still opening its group
    unfinished: int | None  # the latch's count, or None if the loop is serial


class ThreadView(NamedTuple):
    task: TaskView | None  # that it took from the stack
    loops: list[LoopView]  # that it has open, outermost first
    frame: FrameType


class _PortView:
    """The current executor and counter, under a guard that makes each chunk a task.

    A `stack` is one thread's frames, outermost first.
    """

    def __init__(self) -> None:
        shared = current()
        self.counter = shared.counter.value
        self.queued = list(map(_task, shared.executor._stack))  # the top is last
        self.idle: list[object] = list(shared.executor._idle)  # the locks that workers sleep on

    @staticmethod
    def action(stack: Sequence[FrameType], lock: object) -> str:
        """What a thread begins by taking `lock`, or "" if no other thread could tell."""
        top = next((frame for frame in reversed(stack) if frame.f_code in _ACTIONS), None)
        if top is None:
            return ""
        action, owner = _ACTIONS[top.f_code], top.f_locals["self"]
        if lock is not (owner._counter.mutex if isinstance(owner, Counted) else owner._mutex):
            return ""
        if action == "wait" and _loops(stack)[-1].unfinished is None:
            return ""  # a serial group's latch is always at zero
        return action

    @staticmethod
    def thread(stack: Sequence[FrameType]) -> ThreadView | None:
        """None for a thread that is in no loop and is no worker."""
        tasks = (_task(f.f_locals["self"]) for f in stack if f.f_code is QueuedTask.run.__code__)
        shown = [frame for frame in stack if frame.f_code in _SHOWN]
        return ThreadView(next(tasks, None), _loops(stack), shown[-1]) if shown else None

    @staticmethod
    def leave(guard: str) -> Callable[..., None]:
        """The method with which that guard leaves a group."""
        return GUARDS[guard].leave


def _task(task: QueuedTask) -> TaskView:
    assert isinstance(task.fn, partial)
    body, chunk = task.fn.args
    return TaskView(body, chunk[0], task.latch)


def _loops(stack: Sequence[FrameType]) -> list[LoopView]:
    found = []
    for frame in stack:
        if frame.f_code is parallel_for_each_n.__code__:
            variables = frame.f_locals
            group = variables.get("group")
            latch = group._latch if group else None
            count = group._latch._count if group and group.parallel else None
            found.append(LoopView(variables["fn"], variables["items"][0], latch, count))
    return found
