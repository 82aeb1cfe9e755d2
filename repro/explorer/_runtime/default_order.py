"""Who takes the next step when the search does not say, so that every thread gets its turn."""

from typing import Generic, Protocol, TypeVar, cast

from repro.explorer._runtime.operations import Op, Resource

# A thread gives way after this many steps in a row. A poll in vain counts as POLL steps.
SLICE = 1000
POLL = SLICE // 4
# A timer ends although other threads are busy, once they have taken a slice for each of its
# seconds, or this many.
MAX_SLICES = 50


class _Thread(Protocol):
    daemon: bool
    op: Op
    target: Resource
    deadline: float | None
    overdue_at: float

    def runnable(self) -> bool: ...


T = TypeVar("T", bound=_Thread)


class DefaultOrder(Generic[T]):
    """The same thread goes on until it waits or has had its slice. Then the oldest that can does.

    This is the base of `Run`, and only the running thread uses it.
    """

    def __init__(self) -> None:
        self.live: list[T] = []
        self.steps = 0
        self.streak = 0  # steps that the running thread has taken in a row
        self.polls = 0  # in vain
        self.next_timer_check = SLICE  # the `effort` at which to look for an overdue timer
        self.gave_way = False  # fairness forced a switch

    @property
    def effort(self) -> int:
        return self.steps + POLL * self.polls

    def polled_in_vain(self) -> None:
        self.streak += POLL
        self.polls += 1

    def _overdue_at(self, timeout: float) -> float:
        return self.effort + SLICE * max(len(self.live), min(timeout, MAX_SLICES))

    def _successor(self) -> T | None:
        """Who follows a thread that cannot go on. None in a deadlock."""
        for thread in self.live:
            if thread.runnable():
                return thread
        timer = self._next_timer()
        # A thread that wakes for ever must not hide a cycle among the others.
        return None if timer is None or any(map(self._is_in_lock_cycle, self.live)) else timer

    def _is_in_lock_cycle(self, start: T) -> bool:
        """Whether it waits for ever, and keeps the program from ending, whatever the others do."""
        thread = start
        for _ in () if start.daemon else self.live:
            if thread.op is not Op.ACQUIRE or thread.deadline is not None:
                break
            holder = cast("T | None", thread.target.holder())
            if holder is None or holder is start:
                return holder is start and thread is not start
            thread = holder
        return False

    def _next_timer(self) -> T | None:
        timed = [a for a in self.live if a.deadline is not None and not a.runnable()]
        return min(timed, key=lambda thread: thread.deadline or 0.0, default=None)

    def _give_way(self, me: T) -> T:
        """An overdue timer, else the next in turn, lest two pollers shut out a third."""
        if me.op in (Op.RELEASE, Op.START, Op.END):
            return me
        self.next_timer_check = self.effort + SLICE
        other = self._next_timer()
        if other is None or self.effort < other.overdue_at:
            if self.streak < SLICE:
                return me
            self.streak = 0
            at = self.live.index(me)
            other = next((a for a in self.live[at + 1 :] + self.live[:at] if a.runnable()), me)
        self.gave_way |= other is not me
        return other
