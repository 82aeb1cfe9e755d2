"""A group under `limit=`, in which a thread needs a permit to run tasks.

A task that waits for another keeps its permit, since taking one again could wait for a thread that
wants a lock which it holds. So that the other can run all the same, each running task has one
permit to *lend*, which serves only the tasks that it is waiting for, directly or through others.
That includes a wait for a permit of another group, when all who hold one are waiting too.
"""

from collections.abc import Sequence
from typing import Any

from taskgroup._core import Context, Deadline, ScopeFrame
from taskgroup._groups import cycles
from taskgroup._groups.scheduling import Group
from taskgroup._groups.task import Task


class LimitedGroup(Group):
    """A group that runs at most `limit` tasks at once, not counting those that wait for another."""

    __slots__ = ("limit", "loans", "taken")

    def __init__(self, context: Context | None, deadline: Deadline | None, limit: int) -> None:
        Group.__init__(self, context, deadline)
        self.limit = limit
        # No lock guards these two. To be the first to set a key is to take that permit, and to
        # delete it is to return it. An exception loses the permit, and so must stop the group.
        self.taken: dict[int, object] = {}  # the group's own permits, by number
        self.loans: dict[int, object] = {}  # by the index of the task that lends

    def has_work(self) -> bool:
        return bool(self.pending) and (len(self.taken) < self.limit or self.cutoff() < 0)

    def work(self, frame: ScopeFrame, only: Task[Any] | None) -> None:
        if only is not None or self.cutoff() < 0:  # `finish` has a permit, or nothing will run
            Group.work(self, frame, only)
        elif (number := self._take_own_permit()) is not None:
            Group.work(self, frame, None)
            self._return(self.taken, number)

    def finish(self, task: Task[Any], waiter: Task[Any] | None) -> None:
        def can_start() -> bool:
            return task._index in self.pending and (
                len(self.taken) < self.limit or self._lender(task, waiter) is not None
            )

        while not task.done():
            if not can_start():
                self.wait(lambda: task.done() or can_start(), task._index)
                continue
            try:
                key, permits, mine = self._lender(task, waiter), self.loans, object()
                if key is None or permits.setdefault(key, mine) is not mine:
                    key, permits = self._take_own_permit(), self.taken
                if key is not None:
                    if not self._ran_on_a_new_stack(task, waiter):
                        self.help(task)
                    self._return(permits, key)
            except BaseException as error:
                self.abort(error)
                self.wake_all()
                raise

    def _take_own_permit(self) -> int | None:
        mine = object()
        for number in range(self.limit):
            if self.taken.setdefault(number, mine) is mine:
                return number
        return None

    def _lender(self, task: Task[Any], waiter: Task[Any] | None) -> int | None:
        """The index of a running task that is waiting for `task`, and has not lent its permit."""
        if waiter is None:
            return None
        if waiter._group is self and waiter._index not in self.loans:  # the usual case
            return waiter._index
        for other in self._running():
            if other is task or other._index in self.loans:
                continue
            if cycles.waits_for(other, task):
                return other._index
        return None

    def _running(self) -> list[Task[Any]]:
        claimed = [(frame, frame.task) for frame in self.inside.copy()]
        return [task for frame, task in claimed if task is not None and task._runner is frame]

    def holding_back(self, task: Task[Any]) -> Sequence[Task[Any]]:
        if task._index not in self.pending or len(self.taken) < self.limit:
            return ()
        running = self._running()
        return running if all(self.awaits.get(other._index) for other in running) else ()

    def _return(self, permits: dict[int, object], key: int) -> None:
        del permits[key]
        if self.pending:
            self.offer()
            self.wake_all()

    def newly_awaited(self, task: Task[Any]) -> None:
        if self.waiters and task._index in self.pending:  # it may have a lender now
            self.wake_waiters(task._index)
