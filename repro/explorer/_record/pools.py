"""Recognising thread pools from their workers' frames, whoever wrote them."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from repro.explorer._runtime import Run, is_standard
from repro.explorer._sync import SimpleQueue, contents

Stacks = Mapping[int, Sequence[FrameType]]  # by thread, outermost first


class StarvedPool(NamedTuple):
    workers: tuple[int, ...]
    tasks: list[Any]  # queued, and not started


def starved_pools(run: Run, stacks: Stacks) -> list[StarvedPool]:
    """Groups of threads that take tasks from one queue, and that all wait inside a task."""
    found: dict[int, tuple[list[Any], dict[int, bool]]] = {}
    for thread in run.live[1:]:
        stack = _from_target(stacks[thread.index])
        if not stack:
            continue
        pool = stack[0].f_locals.get("self", stack)
        in_task = any(
            not is_standard(frame.f_code.co_filename) and frame.f_locals.get("self") is not pool
            for frame in stack[1:]
        )
        for holder, tasks in _task_queues(stack[0]):
            found.setdefault(id(holder), (tasks, {}))[1][thread.index] = in_task
    return [StarvedPool(tuple(busy), tasks) for tasks, busy in found.values() if all(busy.values())]


def helping_frames(stack: Sequence[FrameType]) -> list[FrameType]:
    """The frames in which a pool's worker, while inside one task, runs another from the queue."""
    frames = _from_target(stack)
    if len(frames) < 2 or not _takes_from_a_queue(frames[0]):
        return []
    pool, runs_a_task = frames[0].f_locals.get("self"), frames[1].f_code
    return [
        caller
        for caller, callee in itertools.pairwise(frames[1:])
        if callee.f_code is runs_a_task and pool is not None and caller.f_locals.get("self") is pool
    ]


def _from_target(stack: Sequence[FrameType]) -> list[FrameType]:
    return [frame for frame in stack if frame.f_code.co_qualname != "Thread.run"]


def _takes_from_a_queue(frame: FrameType) -> bool:
    """Whether this function, or a method of its object, calls something that takes an item."""
    names = set(frame.f_code.co_names)
    for method in vars(type(frame.f_locals.get("self"))).values():
        names.update(method.__code__.co_names if isinstance(method, FunctionType) else ())
    return not names.isdisjoint(("pop", "popleft", "get", "get_nowait", "heappop"))


def _task_queues(frame: FrameType) -> Iterator[tuple[object, list[Any]]]:
    """The queues of callables that a thread's outermost function, or its object, takes from."""
    if not _takes_from_a_queue(frame):
        return
    near = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
    near += getattr(frame.f_locals.get("self"), "__dict__", {}).values()
    for holder in near:
        items: Any = ()
        if isinstance(holder, SimpleQueue):
            items = contents(holder)
        elif isinstance(holder, queue.Queue):
            items = holder.queue
        elif isinstance(holder, list | deque):
            items = holder
        if tasks := [item for item in items if _is_task(item)]:
            yield holder, tasks


def _is_task(item: object) -> bool:
    parts = item if isinstance(item, tuple) else (item,)
    return not isinstance(item, threading.Thread) and any(
        callable(part) or hasattr(type(part), "run") for part in parts
    )
