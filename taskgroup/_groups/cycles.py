"""Finding tasks whose `result()` calls wait for each other in a cycle.

A task cannot finish before the work beneath it, so a wait counts for the task that makes it and for
every task around that one. A waiter records its wait first and searches second, so the last to
join a cycle sees all of it. That needs no lock, and so works across contexts.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from taskgroup._base import cycle_error


class Waiter(Protocol):
    """What the search needs to know of a task."""

    _done: bool

    def _name(self) -> str: ...

    def _outer(self) -> "Waiter | None":
        """The nearest task around this one's group."""

    def _awaits(self) -> "dict[object, Waiter]":
        """The tasks that this one is waiting for, under a key for each wait."""

    def _held_back_by(self) -> "Sequence[Waiter]":
        """If it cannot start for a limit whose every place is with a waiting task, those tasks."""

    def _newly_awaited(self) -> None:
        """Called when a new wait has come to depend on this task, directly or through others."""


@contextmanager
def waiting(waiter: Waiter, target: Waiter) -> Iterator[None]:
    """Record that `waiter` waits for `target`, or raise DeadlockError if that closes a cycle."""
    held_up = [waiter]
    while (outer := held_up[-1]._outer()) is not None:
        held_up.append(outer)
    token = object()
    records = [task._awaits() for task in held_up]
    try:
        for record in records:
            record[token] = target
        reached = _reachable(target)
        if (end := next((task for task in held_up if task in reached), None)) is not None:
            path = [end]
            while (previous := reached[path[-1]]) is not None:
                path.append(previous)
            path.reverse()
            # The path ends at a task around the waiter, which waits for those inside it in turn.
            inside = held_up[: held_up.index(path[-1])]
            cycle = [path[-1], *reversed(inside), *path[:-1]]
            raise cycle_error([task._name() for task in cycle])
        for task in reached:
            task._newly_awaited()
        yield
    finally:
        for record in records:
            record.pop(token, None)


def waits_for(waiter: Waiter, target: Waiter) -> bool:
    """Whether `waiter` is waiting for `target`, or for a place that a task which does holds."""
    return target in _reachable(waiter, through_limits=True)


def _reachable(start: Waiter, *, through_limits: bool = False) -> dict[Waiter, Waiter | None]:
    """The unfinished tasks that a chain of waits leads to, each with the one before it."""
    came_from: dict[Waiter, Waiter | None] = {} if start._done else {start: None}
    frontier = list(came_from)
    while frontier:
        task = frontier.pop()
        holders = task._held_back_by() if through_limits else ()
        for awaited in (*task._awaits().copy().values(), *holders):
            if awaited not in came_from and not awaited._done:
                came_from[awaited] = task
                frontier.append(awaited)
    return came_from
