"""Finding tasks whose `result()` calls wait for each other in a ring.

A task cannot finish before the work beneath it, so a wait counts for the task that makes it and for
every task around that one. A waiter records its wait first and searches second, so the last to
join a ring sees all of it. That needs no lock, and so works across contexts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from taskgroup._base import cycle_error

if TYPE_CHECKING:
    from taskgroup._groups.tasks import Task


@contextmanager
def waiting(waiter: "Task[Any]", target: "Task[Any]") -> Iterator[None]:
    """Record that `waiter` waits for `target`, or raise DeadlockError if that closes a ring."""
    held_up = [waiter]
    while (outer := held_up[-1]._group.outer_task) is not None:
        held_up.append(outer)
    token = object()
    records = [task._group.awaits.setdefault(task._index, {}) for task in held_up]
    try:
        for record in records:
            record[token] = target
        if path := _path(target, set(held_up)):
            # The path ends at a task around the waiter, which waits for those inside it in turn.
            inside = held_up[: held_up.index(path[-1])]
            ring = [path[-1], *reversed(inside), *path[:-1]]
            raise cycle_error([task._name() for task in ring])
        yield
    finally:
        for record in records:
            record.pop(token, None)


def _path(start: "Task[Any]", goals: "set[Task[Any]]") -> "list[Task[Any]]":
    """A chain of waits from `start` to one of `goals`, or an empty list."""
    came_from: dict[Task[Any], Task[Any] | None] = {start: None}
    frontier = [start]
    while frontier:
        task = frontier.pop()
        if task._done:
            continue
        if task in goals:
            path = [task]
            while (previous := came_from[path[-1]]) is not None:
                path.append(previous)
            return path[::-1]
        for awaited in task._group.awaits.get(task._index, {}).copy().values():
            if awaited not in came_from:
                came_from[awaited] = task
                frontier.append(awaited)
    return []
