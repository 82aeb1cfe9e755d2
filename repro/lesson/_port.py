"""The hang of LLVM 13.0.0 and its fix, for the lesson's player and its first game."""

from repro._demo import (
    WORKERS,
    PortGame,
    PortMove,
    PortState,
    SharedSession,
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
from repro.lesson._game import add_graph, game_as_json
from repro.lesson._recording import Caption, Lane, Recording

_WHY_SAFE = (
    "The outer loop stays counted until its last task ends, so a worker never finds the counter "
    "at 0. Its loops are serial, and it never waits."
)


def record_port(
    session: SharedSession, guard: str, path: list[PortMove], parting: int
) -> dict[str, object]:
    """`path` is the run to watch, and `parting` the index of its move that gets a star."""
    recording = Recording(
        [thread_name(thread) for thread in range(WORKERS + 1)],
        "The main thread is about to start the outer loop. The workers start at the first push.",
        "Parting",
    )

    def drawn(state: PortState) -> dict[str, object]:
        return {
            "lanes": [recording.lanes[lane] for lane in _lanes(state)],
            "counter": state.counter,
            "stack": state.stack,
            "wrong": state.wrong,
            "summary": _summary(state),
        }

    numbers = add_graph(recording, every_move(session, PortGame(guard)), drawn, _caption)
    recording.path = [
        (recording.events[_caption(move)._replace(marked=index == parting)], numbers[move.after])
        for index, move in enumerate(path)
    ]
    parted = path[parting]
    if parted.after.threads[parted.thread].status == "waiting":
        # The other run needs one more step to reach this wait. Rest, to keep like beside like.
        name = thread_name(parted.thread)
        rest = Caption(parted.thread, "(still waits)", f"Nothing moves: {name} is already waiting.")
        recording.path.insert(parting + 1, (recording.events[rest], numbers[parted.after]))
    first, lines = leave_source(guard)
    recording.sources = [{"file": "taskgroup/llvm/_guards.py", "first": first, "lines": lines}]
    return game_as_json(recording, guard, _WHY_SAFE)


def _caption(move: PortMove) -> Caption:
    alarming = goes_wrong(move) or opens_on_worker(move)
    return Caption(move.thread, brief(move), sentence(move), alarming=alarming)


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
