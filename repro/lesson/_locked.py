"""The hang of LLVM 23, and the same loops on a context, for the lesson's second game."""

from repro._catalog import Shape
from repro._demo import (
    WORKERS,
    LockedGame,
    LockedState,
    LockedThread,
    Move,
    SharedSession,
    every_move,
    item_name,
    loop_name,
    thread_name,
)
from repro._support import listed
from repro.lesson._game import add_graph, game_as_json
from repro.lesson._recording import Caption, Lane, Recording

_WHY_SAFE = (
    "A thread that waits for loop A runs only loop A's items, and they take no lock. So B never "
    "starts on top of A."
)


def record_locked(session: SharedSession, runtime: str) -> dict[str, object]:
    recording = Recording(
        [thread_name(thread) for thread in range(WORKERS + 1)],
        "The main thread is about to start the outer loop. Nobody holds the lock.",
    )

    def drawn(state: LockedState) -> dict[str, object]:
        holder = state.runner(state.holder)
        return {
            "lanes": [recording.lanes[_lane(state, index)] for index in range(WORKERS + 1)],
            "unstarted": [item_name(item) for item in state.unstarted],
            "lock": "free"
            if holder is None or state.holder is None
            else f"held by {thread_name(holder)}, in {item_name(state.holder)}",
            "wrong": _self_deadlocked(state) is not None,
            "summary": _summary(state),
        }

    add_graph(recording, every_move(session, LockedGame(runtime)), drawn, _caption)
    return game_as_json(recording, runtime, _WHY_SAFE)


def _self_deadlocked(state: LockedState) -> int | None:
    """The thread that waits for the lock while it holds it, if any."""
    holder = state.runner(state.holder)
    return holder if holder is not None and state.threads[holder].at == "lock" else None


def _open_loop(thread: LockedThread) -> Shape:
    """The item whose loop a thread is in, given that it stands in the runtime."""
    return thread.items[-1] if thread.items else ()


def _the_loop(item: Shape) -> str:
    return loop_name(item) if item else "the outer loop"


def _lane(state: LockedState, index: int) -> Lane:
    thread = state.threads[index]
    top = item_name(thread.items[-1]) if thread.items else ""
    items = tuple((item_name(item), item == state.holder) for item in thread.items)
    if thread.status == "waiting" and thread.at == "lock":
        holder = state.runner(state.holder)
        assert holder is not None
        doing = "waits for its own lock" if holder == index else "waits for the lock"
        return Lane("waiting", doing, waits=(holder,), next=doing, items=items)
    if thread.status == "waiting":
        loop = _open_loop(thread)
        runners = tuple(
            other
            for other, each in enumerate(state.threads)
            if any(item[:-1] == loop for item in each.items)
        )
        queued = any(item[:-1] == loop for item in state.unstarted)
        doing = f"waits for {_the_loop(loop)}"
        return Lane("waiting", doing, waits=runners, queued=queued, next=doing, items=items)
    if thread.status != "ready":
        doing = {"absent": "not started", "idle": "asleep: no work", "done": "finished"}[
            thread.status
        ]
        return Lane(thread.status, doing, next=doing)
    if thread.at == "lock":
        doing, following = f"in {top}", "take the lock"
    elif thread.at == "item":
        doing, following = (f"in {top}", f"finish {top}") if top else ("ready", "open outer loop")
    elif top or index == 0:
        doing, following = "woken", f"go on with {_the_loop(_open_loop(thread))}"
    else:
        doing, following = "free", "look for work"
    return Lane("ready", doing, next=following, items=items)


def _caption(move: Move[LockedState]) -> Caption:
    state, name = move.after, thread_name(move.thread).capitalize()
    thread = state.threads[move.thread]
    did = list(move.log) or ["finds nothing to run"]
    remark = ""
    if _self_deadlocked(state) == move.thread:
        below, top = map(item_name, (thread.items[0], thread.items[-1]))
        did[-1] = f"helps: starts {top}"
        remark = f" But {top} wants the lock, and lies on top of {below}, which holds it."
    elif thread.status == "waiting" and thread.at == "lock":
        did.append("waits for the lock")
    elif thread.status == "waiting":
        loop = _open_loop(thread)
        did.append("waits")
        if others := [item_name(item) for item in state.unstarted if item[:-1] != loop]:
            remark = f" It leaves {listed(others)} alone: that is no part of {_the_loop(loop)}."
    elif thread.status == "idle":
        did.append("sleeps")
    return Caption(
        move.thread, ", ".join(did), f"{name} {listed(did)}.{remark}", alarming=bool(remark)
    )


def _summary(state: LockedState) -> str:
    if state.outcome != "deadlock":
        return "Finished. Every item has run." if state.outcome else ""
    stuck = _self_deadlocked(state)
    assert stuck is not None, "no other hang is known in these loops"
    items = state.threads[stuck].items
    below, top = item_name(items[0]), item_name(items[-1])
    return (
        f"Deadlock. {top} waits for the lock, and {below} cannot release it until {top} returns: "
        f"both are on the stack of {thread_name(stuck)}."
    )
