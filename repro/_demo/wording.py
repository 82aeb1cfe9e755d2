"""Recorded moves and states, in words."""

from collections.abc import Sequence

from repro._demo.port_game import PortMove, PortState, PortThread
from repro._demo.program import thread_name
from repro._support import listed


def _be(names: Sequence[str]) -> str:
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"


def _the(loop: str) -> str:
    return f"the {loop}" if loop.startswith("outer") else loop


def goes_wrong(move: PortMove) -> bool:
    return move.after.wrong and not move.before.wrong


def opens_serial(move: PortMove) -> bool:
    opens = move.before.threads[move.thread].action == "open"
    return opens and move.after.threads[move.thread].groups[-1][1] is None


def opens_on_worker(move: PortMove) -> bool:
    """A worker opens a parallel loop, which is what the counter is there to prevent."""
    opens = move.before.threads[move.thread].action == "open"
    return opens and move.thread > 0 and not opens_serial(move)


def brief(move: PortMove) -> str:
    """A cell of the table: what the thread did."""
    return _words(move)[0]


def sentence(move: PortMove) -> str:
    return f"{thread_name(move.thread).capitalize()} {_words(move)[1]}"


def _words(move: PortMove) -> tuple[str, str]:
    was, now = move.before.threads[move.thread], move.after.threads[move.thread]
    name, counter = was.subject, move.after.counter
    if was.action == "open":
        found = f"opens {_the(name)}. The counter was {move.before.counter}, so it is"
        if opens_serial(move):
            return f"opens {name}: serial", f"{found} serial: it runs {listed(move.log)} itself."
        trap = " On a worker, that should never happen." if move.thread else ""
        return f"opens {name}: parallel", f"{found} parallel.{trap}"
    if was.action == "queue":
        pushes = f"pushes task {name} on the stack, and the latch counts it."
        if not move.log:
            return f"queues {name}", pushes
        last = move.log[0]
        return f"queues {name}, runs {last}", f"{pushes} It runs the last item, {last}, itself."
    if was.action == "decrement":
        leaves = f"leaves {_the(name)} and decrements the counter to {counter}."
        if move.after.wrong:
            leaves += f" That says no loop is open, yet {_be(move.after.unfinished)} unfinished."
        return f"leaves {name.removeprefix('loop ').removesuffix(' loop')}: decrements", leaves
    if was.action == "wait":
        if now.status != "waiting":
            return "need not wait", f"finds the latch of {_the(name)} at 0, and need not wait."
        stays = f" The counter stays at {counter}." if counter else ""
        tasks = listed(now.awaited)
        return f"waits for {tasks}", f"waits on its latch for {tasks}, running nothing.{stays}"
    if was.action == "take":
        if not now.task:
            return "finds no task, sleeps", "finds the stack empty, and sleeps until a push."
        return f"takes {now.task}", f"takes {now.task} from the top of the stack, and runs it."
    woken = [
        thread_name(thread)
        for thread, lane in enumerate(move.before.threads)
        if lane.status == "waiting" and move.after.threads[thread].status != "waiting"
    ]
    latch = f"Its latch reaches 0, which wakes {woken[0]}." if woken else "Its latch drops by one."
    return f"finishes {name}", f"finishes task {name}. {latch}"


def doing(lane: PortThread) -> str:
    if lane.status == "waiting":
        return f"waits for {listed(lane.awaited)}"
    if lane.status == "ready":
        return f"in task {lane.task}" if lane.task else "free" if lane.action == "take" else "ready"
    return {"absent": "not started", "idle": "asleep: no task", "done": "finished"}[lane.status]


def next_move(lane: PortThread, state: PortState) -> str:
    """What the thread would do if it were chosen."""
    if lane.status != "ready" or state.outcome:
        return doing(lane)
    if lane.action == "take":
        return f"take {state.stack[-1]}" if state.stack else "look for a task"
    if lane.action == "decrement":
        return "decrement the counter"
    if lane.action == "wait":
        return "wait on the latch"
    return f"{lane.action} {lane.subject}"


def who_waits(state: PortState) -> list[str]:
    """A line for each thread that waits on a latch."""

    def place(task: str) -> str:
        runner = state.runner(task)
        return f"{task} ({'still queued' if runner is None else f'stuck on {thread_name(runner)}'})"

    return [
        f"{thread_name(thread)} waits for {listed([place(task) for task in lane.awaited])}"
        for thread, lane in enumerate(state.threads)
        if lane.status == "waiting"
    ]


def why_stuck(state: PortState) -> str:
    return f"Only a worker can run {listed(state.stack)}, and every worker is waiting."
