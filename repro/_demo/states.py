"""Read the port's state from its own objects and frames, while the explorer holds its threads."""

import linecache
import os
from types import FrameType
from typing import Any, Literal, NamedTuple

from repro._demo.program import WORKERS, item_name, loop_name
from repro.explorer import ControlledThread, Op, Run, stack_of
from taskgroup import llvm
from taskgroup.llvm._executor import Task
from taskgroup.llvm._globals import current

_PORT = os.path.dirname(llvm.__file__)

# What a thread is about to do, by the function whose mutex it is about to take.
_ACTIONS = {
    "Counted.increment": "open",
    "Latch.inc": "queue",
    "Executor.add": "push",  # the second half of "queue"
    "Counted.decrement": "decrement",
    "Latch.sync": "wait",
    "Executor._take": "take",
    "Latch.dec": "finish",
    "Executor.stop": "end",
}
# The frame whose line best says where a thread is: the innermost of these.
_SHOWN = ("leave", "parallel_for_each_n", "run", "_work")


class Lane(NamedTuple):
    """One thread between moves."""

    status: Literal["absent", "ready", "waiting", "idle", "done"]
    action: str = ""  # its next move, if it is ready
    subject: str = ""  # the task or loop of that move, or the loop that it waits for
    task: str = ""  # the task that it took from the stack
    groups: tuple[tuple[str, int | None], ...] = ()  # open loops; the latch's count if parallel
    awaited: tuple[str, ...] = ()  # the unfinished tasks of its innermost group
    file: str = ""
    line: int = 0
    code: str = ""


class State(NamedTuple):
    """All that decides what can happen next."""

    lanes: tuple[Lane, ...]
    counter: int
    stack: tuple[str, ...]  # the top is last
    sleepers: tuple[int, ...]  # idle workers, in the order that pushes will wake them

    @property
    def ready(self) -> list[int]:
        if self.lanes[0].status == "done":
            return []
        return [thread for thread, lane in enumerate(self.lanes) if lane.status == "ready"]

    @property
    def outcome(self) -> Literal["finished", "deadlock"] | None:
        if self.lanes[0].status == "done":
            return "finished"
        return None if self.ready else "deadlock"

    @property
    def unfinished(self) -> list[str]:
        return sorted([*self.stack, *(lane.task for lane in self.lanes if lane.task)])

    @property
    def wrong(self) -> bool:
        """The counter says that no group is open, but some group's tasks have not finished."""
        return self.counter == 0 and bool(self.unfinished)

    def runner(self, task: str) -> int | None:
        """The thread that has taken `task`, or None if it is still queued."""
        return next((i for i, lane in enumerate(self.lanes) if lane.task == task), None)


def _frames(thread: ControlledThread) -> list[FrameType]:
    """The thread's frames in the port, innermost first."""
    return [f for f in reversed(stack_of(thread.ident)) if f.f_code.co_filename.startswith(_PORT)]


def next_action(thread: ControlledThread) -> str:
    """What the thread's next step begins, or "" if no other thread could tell that it happened."""
    frames = _frames(thread) if thread.op is Op.ACQUIRE else []
    action = _ACTIONS.get(frames[0].f_code.co_qualname, "") if frames else ""
    if not action:
        return ""
    owner = frames[0].f_locals["self"]
    mutex = owner._counter.mutex if action in ("open", "decrement") else owner._mutex
    if thread.target is not mutex:
        return ""
    if action == "wait" and not frames[2].f_locals["self"].parallel:  # TaskGroup.__exit__
        return ""  # a serial group's latch is always at zero
    return action


def _task_name(task: Task) -> str:
    body, chunk = task.fn.args  # type: ignore[attr-defined]
    return item_name((*body.path, chunk[0]))


def read_state(run: Run) -> State:
    shared = current()
    stacks = [_frames(thread) for thread in run.threads]
    taken = [
        next((f.f_locals["self"] for f in frames if f.f_code is Task.run.__code__), None)
        for frames in stacks
    ]
    tasks = [task for task in (*shared.executor._stack, *taken) if task is not None]
    lanes = [
        _lane(thread, frames, task, tasks)
        for thread, frames, task in zip(run.threads, stacks, taken, strict=True)
    ]
    lanes += [Lane("absent")] * (WORKERS + 1 - len(lanes))
    parked: dict[object, int] = {thread.target: thread.index for thread in run.threads}
    return State(
        tuple(lanes),
        shared.counter.value,
        tuple(map(_task_name, shared.executor._stack)),
        tuple(parked[wakeup] for wakeup in shared.executor._idle),
    )


def _lane(
    thread: ControlledThread, frames: list[FrameType], task: Task | None, tasks: list[Task]
) -> Lane:
    action = next_action(thread)
    if action == "end":
        return Lane("done")
    loops: list[dict[str, Any]] = [
        frame.f_locals for frame in frames if frame.f_code is llvm.parallel_for_each_n.__code__
    ]
    groups = [(loop["fn"].path, loop["group"]) for loop in loops if "group" in loop]
    name = _task_name(task) if task else ""
    if action == "queue":
        subject = item_name((*loops[0]["fn"].path, loops[0]["items"][0]))
    else:
        subject = loop_name(loops[0]["fn"].path) if loops else name
    shown = next(frame for frame in frames if frame.f_code.co_name in _SHOWN)
    file = shown.f_code.co_filename
    return Lane(
        "ready" if action else "waiting" if loops else "idle",
        action,
        subject,
        name,
        tuple(
            (loop_name(path), group._latch._count if group.parallel else None)
            for path, group in reversed(groups)
        ),
        tuple(sorted(_task_name(t) for t in tasks if groups and t.latch is groups[0][1]._latch)),
        f"taskgroup/llvm/{os.path.basename(file)}",
        shown.f_lineno,
        linecache.getline(file, shown.f_lineno).partition("  #")[0].strip(),
    )
