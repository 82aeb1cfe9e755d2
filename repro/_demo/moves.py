"""Run a program move by move under the explorer.

A move is a stretch of one thread's steps that a reader sees as one action. The explorer's own
steps are finer: each acquire and release is one.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from repro._demo.session import SharedSession
from repro.explorer import ControlledThread, Run


class GameState(Hashable, Protocol):
    """A state between moves. Two that are equal must have the same futures."""

    @property
    def ready(self) -> Sequence[int]:
        """The threads that can move; none once the run has an outcome."""

    @property
    def outcome(self) -> str | None: ...


S = TypeVar("S", bound=GameState)
S_co = TypeVar("S_co", bound=GameState, covariant=True)


class Game(Protocol[S_co]):
    """A program, and how its runs are cut into moves."""

    log: list[str]  # what the program says that it does

    def program(self) -> None: ...

    def is_in_mid_move(self, thread: ControlledThread, has_the_move: bool) -> bool:
        """Whether this thread, which can run, must do so before the next state is read."""

    def read_state(self, run: Run, last_steps: Mapping[int, int]) -> S_co:
        """`last_steps` has the number of each thread's latest step."""


@dataclass(frozen=True)
class Move(Generic[S]):
    thread: int
    before: S
    after: S
    log: tuple[str, ...]  # what the game logged meanwhile


@dataclass(frozen=True)
class _Checkpoint(Generic[S]):
    """How to bring a new run back to a state."""

    state: S
    switches: tuple[tuple[int, int], ...]
    step: int


Graph = dict[S, dict[int, Move[S]]]  # each state's moves, by thread; the first key is the start


def _play(
    session: SharedSession,
    game: Game[S],
    pick: Callable[[_Checkpoint[S]], int | None],
    moved: Callable[[Move[S]], object],
    resume: tuple[_Checkpoint[S], int] | None = None,
) -> None:
    """One run. `pick` names the thread for each move, or None to stop."""
    plan: dict[int, int] = {}
    last_steps: dict[int, int] = {}
    pending: tuple[S, int] | None = None  # the state before the move being made, and its thread
    if resume is not None:
        checkpoint, thread = resume
        plan = {**dict(checkpoint.switches), checkpoint.step: thread}
        pending = checkpoint.state, thread

    def arrive() -> S:
        nonlocal pending
        state = game.read_state(run, last_steps)
        if pending is not None:
            before, thread = pending
            moved(Move(thread, before, state, tuple(game.log)))
        pending = None
        return state

    def choose(run: Run, default: ControlledThread) -> ControlledThread | None:
        nonlocal pending
        mover = pending[1] if pending else None
        for each in (run.current, *run.live):
            if each.runnable() and game.is_in_mid_move(each, each.index == mover):
                return each
        state = arrive()
        thread = pick(_Checkpoint(state, tuple(run.switches), run.steps)) if state.ready else None
        if thread is None:
            return None
        pending = state, thread
        game.log.clear()
        return run.threads[thread]

    def before_step(chosen: ControlledThread, default: ControlledThread) -> None:
        last_steps[chosen.index] = run.steps
        if run.steps == run.planned:
            game.log.clear()

    def at_end() -> None:
        if run.outcome == "deadlock":
            arrive()

    run = Run(plan, choose)
    run.before_step = before_step
    session.run(game.program, run, at_end)


def follow(session: SharedSession, game: Game[S], order: Iterable[int]) -> list[Move[S]]:
    """Run to the end. Threads move in `order` where they can, and then the oldest goes first."""
    wanted = iter(order)
    moves: list[Move[S]] = []

    def pick(checkpoint: _Checkpoint[S]) -> int:
        ready = checkpoint.state.ready
        return next((thread for thread in wanted if thread in ready), ready[0])

    _play(session, game, pick, moves.append)
    return moves


def every_move(session: SharedSession, game: Game[S]) -> Graph[S]:
    """Make every move from every state that can be reached. One run per dead end of the search."""
    graph: Graph[S] = {}
    untried: list[tuple[_Checkpoint[S], int]] = []

    def pick(checkpoint: _Checkpoint[S]) -> int | None:
        if checkpoint.state in graph:
            return None
        graph[checkpoint.state] = {}
        first, *others = checkpoint.state.ready
        untried.extend((checkpoint, thread) for thread in others)
        return first

    def moved(move: Move[S]) -> None:
        graph[move.before][move.thread] = move
        if move.after.outcome:
            graph[move.after] = {}

    _play(session, game, pick, moved)
    while untried:
        _play(session, game, pick, moved, untried.pop())
    return graph
