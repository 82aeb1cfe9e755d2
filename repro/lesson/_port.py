"""The port's every state and move, for the lesson's player and its game."""

from collections import defaultdict, deque

from repro._catalog import RUNTIMES
from repro._demo import (
    WORKERS,
    Graph,
    Move,
    PortState,
    brief,
    doing,
    every_move,
    goes_wrong,
    leave_source,
    next_move,
    opens_on_worker,
    sentence,
    thread_name,
    why_stuck,
)
from repro.lesson._recording import Caption, Lane, Recording


def record_port(runtime: str, path: list[Move], parting: int) -> dict[str, object]:
    graph = every_move(runtime)
    numbers = {state: number for number, state in enumerate(graph)}
    hints = _hints(graph)
    recording = Recording(
        [thread_name(thread) for thread in range(WORKERS + 1)],
        "The main thread is about to start the outer loop. The workers start at the first push.",
        "Parting",
    )

    def edge(move: Move, marked: bool) -> tuple[int, int]:
        alarming = goes_wrong(move) or opens_on_worker(move)
        event = Caption(move.thread, brief(move), sentence(move), marked, alarming)
        return recording.events[event], numbers[move.after]

    for state, moves in graph.items():
        recording.states.append(
            {
                "lanes": [recording.lanes[lane] for lane in _lanes(state)],
                "counter": state.counter,
                "stack": state.stack,
                "wrong": state.wrong,
                "outcome": state.outcome,
                "summary": _summary(state),
                "moves": [edge(move, False) for move in moves.values()],
                "hint": hints.get(state),
            }
        )
    recording.path = [edge(move, index == parting) for index, move in enumerate(path)]
    parted = path[parting]
    if parted.after.threads[parted.thread].status == "waiting":
        # The other run needs one more step to reach this wait. Rest, to keep like beside like.
        name = thread_name(parted.thread)
        rest = Caption(parted.thread, "(still waits)", f"Nothing moves: {name} is already waiting.")
        recording.path.insert(parting + 1, (recording.events[rest], numbers[parted.after]))
    first, lines = leave_source(runtime)
    recording.sources = [{"file": "taskgroup/llvm/_guards.py", "first": first, "lines": lines}]
    return {
        **recording.as_json(),
        "name": runtime,
        "about": RUNTIMES[runtime].summary,
        "hopeless": "" if hints else f"Of this game's {len(graph):,} states, none is a deadlock.",
    }


def _lanes(state: PortState) -> list[Lane]:
    drawn = []
    for lane in state.threads:
        runners = [state.runner(task) for task in lane.awaited if lane.status == "waiting"]
        drawn.append(
            Lane(
                lane.status,
                doing(lane),
                lane.file,
                lane.line,
                lane.code,
                tuple(sorted(runner for runner in runners if runner is not None)),
                None in runners,
                lane.groups,
                next_move(lane, state),
            )
        )
    return drawn


def _summary(state: PortState) -> str:
    if state.outcome == "deadlock":
        return f"Deadlock. {why_stuck(state)} No thread can move again."
    return "Finished. Every item has run, and the outer loop has returned." if state.outcome else ""


def _hints(graph: Graph) -> dict[PortState, tuple[int, int]]:
    """For each state that can still hang: the thread to run, and the fewest moves it takes."""
    leading_to = defaultdict(list)
    for moves in graph.values():
        for move in moves.values():
            leading_to[move.after].append(move)
    hints: dict[PortState, tuple[int, int]] = {}
    frontier = deque((state, 0) for state in graph if state.outcome == "deadlock")
    while frontier:
        state, distance = frontier.popleft()
        for move in leading_to[state]:
            if move.before not in hints:
                hints[move.before] = move.thread, distance + 1
                frontier.append((move.before, distance + 1))
    return hints
