"""A game's every state and move, in the form that the page plays."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import TypeVar

from repro._catalog import RUNTIMES
from repro._demo import GameState, Graph, Move
from repro.lesson._recording import Caption, Recording

S = TypeVar("S", bound=GameState)


def add_graph(
    recording: Recording,
    graph: Graph[S],
    drawn: Callable[[S], Mapping[str, object]],
    caption: Callable[[Move[S]], Caption],
) -> dict[S, int]:
    """Add each state, as `drawn` gives it, with its moves and its hint. Returns their numbers."""
    numbers = {state: number for number, state in enumerate(graph)}
    hints = _hints(graph)
    for state, moves in graph.items():
        edges = [(recording.events[caption(move)], numbers[move.after]) for move in moves.values()]
        recording.states.append(
            {**drawn(state), "outcome": state.outcome, "moves": edges, "hint": hints.get(state)}
        )
    return numbers


def game_as_json(recording: Recording, runtime: str, why_safe: str) -> dict[str, object]:
    """`why_safe` is for a game in which no state is a deadlock, and is left out of any other."""
    hangs = any(state["outcome"] == "deadlock" for state in recording.states)
    checked = f"Of this game's {len(recording.states):,} states, none is a deadlock."
    return {
        **recording.as_json(),
        "name": runtime,
        "about": RUNTIMES[runtime].summary,
        "hopeless": "" if hangs else f"{why_safe} {checked}",
    }


def _hints(graph: Graph[S]) -> dict[S, tuple[int, int]]:
    """For each state that can still hang: the thread to run, and the fewest moves it takes."""
    leading_to = defaultdict(list)
    for moves in graph.values():
        for move in moves.values():
            leading_to[move.after].append(move)
    hints: dict[S, tuple[int, int]] = {}
    frontier = deque((state, 0) for state in graph if state.outcome == "deadlock")
    while frontier:
        state, distance = frontier.popleft()
        for move in leading_to[state]:
            if move.before not in hints:
                hints[move.before] = move.thread, distance + 1
                frontier.append((move.before, distance + 1))
    return hints
