"""Who waits for whom in a deadlock, and what kind of hang that makes."""

import queue
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from repro.explorer._record.trace import Hang, ThreadState, ThreadWait
from repro.explorer._runtime import ControlledThread, Op, Run, is_standard
from repro.explorer._sync import Lock, RLock, SimpleQueue, awaited_at_exit, contents

Stacks = Mapping[int, Sequence[FrameType]]  # by thread, outermost first


class _StarvedPool(NamedTuple):
    workers: tuple[int, ...]
    tasks: list[Any]  # queued, and not started


def diagnose(run: Run, threads: Sequence[ThreadState], stacks: Stacks) -> Hang:
    pools = _starved_pools(run, stacks)
    stuck = [thread for thread in run.live if thread.deadline is None]
    waits = {a.index: _wait(a, threads, stacks, pools) for a in stuck}
    ordered = tuple(waits.values())

    def names(indexes: Sequence[int], between: str = ", ") -> str:
        return between.join(threads[index].name for index in indexes)

    for start in waits:
        cycle = _cycle(start, waits)
        if cycle and any(_holder(run.threads[index]) is not None for index in cycle):
            if len(cycle) == 1:
                return Hang("lock cycle", f"{names(cycle)} waits for a lock that it holds", ordered)
            chain = names([*cycle, cycle[0]], " -> ")
            return Hang("lock cycle", f"each waits for the next: {chain}", ordered)
    for pool in pools:
        count = len(pool.tasks)
        summary = (
            f"every worker ({names(pool.workers)}) waits inside a task, and only a worker could "
            f"run the {'task' if count == 1 else f'{count} tasks'} still queued"
        )
        return Hang("pool starvation", summary, ordered)
    for start in waits:
        if cycle := _cycle(start, waits):
            chain = names([*cycle, cycle[0]], " -> ")
            return Hang(None, f"each waits for the next: {chain}", ordered)
    ends = [w.thread for w in ordered if not w.idle and not any(i in waits for i in w.on)]
    summary = f"no thread that could wake {names(ends or list(waits))} can run any more"
    return Hang("a wait that nobody can end", summary, ordered)


def _cycle(start: int, waits: Mapping[int, ThreadWait]) -> list[int]:
    """The cycle through `start` in which each thread waits for exactly one other, if any."""
    cycle = [start]
    while cycle[-1] in waits and len(waits[cycle[-1]].on) == 1:
        (following,) = waits[cycle[-1]].on
        if following in cycle:
            return cycle if following == start else []
        cycle.append(following)
    return []


def _holder(thread: ControlledThread) -> ControlledThread | None:
    """The thread that holds the mutex which `thread` needs."""
    lock = thread.target
    if not isinstance(lock, Lock | RLock):
        return None
    if thread.op is Op.WAIT and not thread.ready.__self__.notified:  # type: ignore[union-attr]
        return None
    # A thread may wait for its own lock on purpose, to be woken by another's release.
    return None if lock.owner is thread and not lock.scoped else lock.owner


def _wait(
    thread: ControlledThread,
    threads: Sequence[ThreadState],
    stacks: Stacks,
    pools: list[_StarvedPool],
) -> ThreadWait:
    index, state = thread.index, threads[thread.index]
    if thread.op is Op.EXIT:
        others = tuple(other.index for other in awaited_at_exit(thread))
        return ThreadWait(
            index, f"at exit for {', '.join(threads[i].name for i in others)}", others
        )
    if isinstance(thread.target, ControlledThread):
        return ThreadWait(index, f"for {state.target} to finish", (thread.target.index,))
    if (holder := _holder(thread)) is not None:
        who = "itself" if holder is thread else threads[holder.index].name
        gone = ", which has finished" if holder.done else ""
        return ThreadWait(index, f"for {state.target}, held by {who}{gone}", (holder.index,))

    future = _future_in(stacks[index][-1:], "self")
    if future is not None:
        for other, stack in stacks.items():
            if any(getattr(f.f_locals.get("self"), "future", None) is future for f in stack[:3]):
                return ThreadWait(
                    index, f"for {state.target}, run by {threads[other].name}", (other,)
                )
        for pool in pools:
            if any(getattr(task, "future", None) is future for task in pool.tasks):
                return ThreadWait(index, f"for {state.target}, which is still queued", pool.workers)
    what = f"in {state.call} on {state.target}" if state.call else f"on {state.target}"
    if thread.op is Op.ACQUIRE:
        what = f"for another thread to release {state.target}"
    busy = any(index in pool.workers for pool in pools)
    idle = not busy and index != 0 and thread not in awaited_at_exit(thread.run.threads[0])
    on = pools[0].workers if len(pools) == 1 and not idle and future is None else ()
    return ThreadWait(index, what, on, idle)


def _future_in(frames: Sequence[FrameType], name: str) -> object:
    values = (frame.f_locals.get(name) for frame in frames)
    return next((value for value in values if isinstance(value, Future)), None)


def _starved_pools(run: Run, stacks: Stacks) -> list[_StarvedPool]:
    """Groups of threads that take tasks from one queue, and that all wait inside a task."""
    found: dict[int, tuple[list[Any], dict[int, bool]]] = {}
    for thread in run.live[1:]:
        stack = [
            frame for frame in stacks[thread.index] if frame.f_code.co_qualname != "Thread.run"
        ]
        if not stack:
            continue
        pool = stack[0].f_locals.get("self", stack)
        in_task = any(
            not is_standard(frame.f_code.co_filename) and frame.f_locals.get("self") is not pool
            for frame in stack[1:]
        )
        for holder, tasks in _task_queues(stack[0]):
            found.setdefault(id(holder), (tasks, {}))[1][thread.index] = in_task
    return [
        _StarvedPool(tuple(busy), tasks) for tasks, busy in found.values() if all(busy.values())
    ]


def _task_queues(frame: FrameType) -> Iterator[tuple[object, list[Any]]]:
    """The queues of callables that a thread's outermost function, or its object, takes from."""
    names = set(frame.f_code.co_names)
    near = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
    if (pool := frame.f_locals.get("self")) is not None:
        near += getattr(pool, "__dict__", {}).values()
        for method in vars(type(pool)).values():
            names.update(method.__code__.co_names if isinstance(method, FunctionType) else ())
    if names.isdisjoint(("pop", "popleft", "get", "get_nowait", "heappop")):
        return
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
