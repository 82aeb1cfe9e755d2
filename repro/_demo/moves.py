"""Run the port move by move under the explorer.

A move is one thread's next operation on the counter, the stack or a latch, with all that it does
until the one after. The explorer's own steps are finer: each acquire and release is one.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from repro._catalog import Shape
from repro._demo.program import item_name, nested_loops
from repro._demo.states import PortState, next_action, read_state
from repro._explore import open_session
from repro.explorer import ControlledThread, Run, Schedule, Session


class Move(NamedTuple):
    thread: int
    before: PortState
    after: PortState
    ran: tuple[str, ...]  # the items that it started


class _Checkpoint(NamedTuple):
    """How to bring a new run back to a state."""

    state: PortState
    switches: tuple[tuple[int, int], ...]
    step: int


Graph = dict[PortState, dict[int, Move]]  # the first key is the start


class _Driver:
    def __init__(self, runtime: str) -> None:
        self._started: list[Shape] = []
        self.session = open_session(nested_loops(runtime, self._started.append))

    def drive(
        self,
        pick: Callable[[_Checkpoint], int | None],
        moved: Callable[[Move], object],
        resume: tuple[_Checkpoint, int] | None = None,
    ) -> None:
        """One run. `pick` names the thread for each move, or None to stop."""
        plan: dict[int, int] = {}
        pending: tuple[PortState, int] | None = None
        if resume is not None:
            place, thread = resume
            plan = {**dict(place.switches), place.step: thread}
            pending = place.state, thread

        def arrive() -> PortState:
            nonlocal pending
            state = read_state(run)
            if pending is not None:
                before, thread = pending
                moved(Move(thread, before, state, tuple(map(item_name, self._started))))
            pending = None
            return state

        def choose(run: Run, default: ControlledThread) -> ControlledThread | None:
            nonlocal pending
            # Finish the move, and bring any thread that it woke to the start of its own next one.
            for each in (run.current, *run.live):
                if each.runnable() and next_action(each) in ("", "push"):
                    return each
            state = arrive()
            thread = (
                pick(_Checkpoint(state, tuple(run.switches), run.steps)) if state.ready else None
            )
            if thread is None:
                return None
            pending = state, thread
            self._started.clear()
            return run.threads[thread]

        def before_step(chosen: ControlledThread, default: ControlledThread) -> None:
            if run.steps == run.planned:
                self._started.clear()

        def at_end() -> None:
            if run.outcome == "deadlock":
                arrive()

        run = Run(plan, choose)
        run.before_step = before_step
        _execute(self.session, run, at_end)


def _execute(session: Session, run: Run, at_end: Callable[[], None] | None = None) -> None:
    outcome = session.execute(run, at_end)
    if outcome not in ("paused", "deadlock", "finished"):
        raise RuntimeError(f"a recorded run ended as {outcome!r}") from run.error


def thread_order(runtime: str, schedule: str) -> list[int]:
    """The thread that makes each move, in a schedule that the explorer found."""
    order: list[int] = []

    def before_step(chosen: ControlledThread, default: ControlledThread) -> None:
        # A task is queued when it is pushed; others may have moved since its latch was raised.
        if next_action(chosen) not in ("", "queue", "end"):
            order.append(chosen.index)

    run = Run(dict(Schedule.parse(schedule).switches))
    run.before_step = before_step
    with open_session(nested_loops(runtime)) as session:
        _execute(session, run)
    return order


def follow(runtime: str, order: Iterable[int]) -> list[Move]:
    """Run to the end. Threads move in `order` where they can, and then the oldest goes first."""
    wanted = iter(order)
    moves: list[Move] = []

    def pick(place: _Checkpoint) -> int:
        ready = place.state.ready
        return next((thread for thread in wanted if thread in ready), ready[0])

    driver = _Driver(runtime)
    with driver.session:
        driver.drive(pick, moves.append)
    return moves


def every_move(runtime: str) -> Graph:
    """Make every move from every state that can be reached. One run per dead end of the search."""
    graph: Graph = {}
    untried: list[tuple[_Checkpoint, int]] = []

    def pick(place: _Checkpoint) -> int | None:
        if place.state in graph:
            return None
        graph[place.state] = {}
        first, *others = place.state.ready
        untried.extend((place, thread) for thread in others)
        return first

    def moved(move: Move) -> None:
        graph[move.before][move.thread] = move
        if move.after.outcome:
            graph[move.after] = {}

    driver = _Driver(runtime)
    with driver.session:
        driver.drive(pick, moved)
        while untried:
            driver.drive(pick, moved, untried.pop())
    return graph
