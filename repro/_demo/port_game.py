"""Nested loops on the port, move by move.

A move is one thread's next operation on the counter, the stack or a latch, with all that it does
until the one after.
"""

import linecache
import os
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from repro._demo.moves import Move
from repro._demo.program import WORKERS, item_name, loop_name, nested_loops
from repro._demo.session import SharedSession
from repro.explorer import ControlledThread, Op, Run, Schedule, stack_of
from taskgroup.llvm import _PortView


class PortThread(NamedTuple):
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


class PortState(NamedTuple):
    """All that decides what can happen next."""

    threads: tuple[PortThread, ...]
    counter: int
    stack: tuple[str, ...]  # the top is last
    sleepers: tuple[int, ...]  # idle workers, in the order that pushes will wake them

    @property
    def ready(self) -> list[int]:
        if self.threads[0].status == "done":
            return []
        return [index for index, thread in enumerate(self.threads) if thread.status == "ready"]

    @property
    def outcome(self) -> Literal["finished", "deadlock"] | None:
        if self.threads[0].status == "done":
            return "finished"
        return None if self.ready else "deadlock"

    @property
    def unfinished(self) -> list[str]:
        return sorted([*self.stack, *(thread.task for thread in self.threads if thread.task)])

    @property
    def wrong(self) -> bool:
        """The counter says that no group is open, but some group's tasks have not finished."""
        return self.counter == 0 and bool(self.unfinished)

    def runner(self, task: str) -> int | None:
        """The thread that has taken `task`, or None if it is still queued."""
        return next((i for i, thread in enumerate(self.threads) if thread.task == task), None)


PortMove = Move[PortState]  # its log has the items that it started


class PortGame:
    def __init__(self, guard: str) -> None:
        self.log: list[str] = []
        self._loops = nested_loops(guard, lambda path: self.log.append(item_name(path)))

    def program(self) -> None:
        self._loops()

    def is_in_mid_move(self, thread: ControlledThread, has_the_move: bool) -> bool:
        # A thread that the move woke is also brought to the start of its own next one.
        return _next_action(thread) in ("", "push")

    def read_state(self, run: Run, last_steps: Mapping[int, int]) -> PortState:
        return _read_state(run)


def thread_order(session: SharedSession, guard: str, schedule: str) -> list[int]:
    """The thread that makes each move, in a schedule that the explorer found."""
    order: list[int] = []

    def before_step(chosen: ControlledThread, default: ControlledThread) -> None:
        # A task is queued when it is pushed; others may have moved since its latch was raised.
        if _next_action(chosen) not in ("", "queue", "end"):
            order.append(chosen.index)

    run = Run(dict(Schedule.parse(schedule).switches))
    run.before_step = before_step
    session.run(nested_loops(guard), run)
    return order


def _next_action(thread: ControlledThread) -> str:
    """What the thread's next step begins, or "" if no other thread could tell that it happened."""
    if thread.op is not Op.ACQUIRE:
        return ""
    return _PortView.action(stack_of(thread.ident), thread.target)


def _task_name(task: Any) -> str:
    return item_name((*task.body.path, task.first_index))


def _read_state(run: Run) -> PortState:
    port = _PortView()
    views = [port.thread(stack_of(thread.ident)) for thread in run.threads]
    tasks = port.queued + [view.task for view in views if view and view.task]
    threads = [
        _thread(_next_action(thread), view, tasks)
        for thread, view in zip(run.threads, views, strict=True)
    ]
    threads += [PortThread("absent")] * (WORKERS + 1 - len(threads))
    sleeping_on: dict[object, int] = {thread.target: thread.index for thread in run.threads}
    return PortState(
        tuple(threads),
        port.counter,
        tuple(map(_task_name, port.queued)),
        tuple(sleeping_on[lock] for lock in port.idle),
    )


def _thread(action: str, view: Any, tasks: list[Any]) -> PortThread:
    if action == "end":
        return PortThread("done")
    task = _task_name(view.task) if view.task else ""
    innermost = view.loops[-1] if view.loops else None
    if innermost is None:
        subject = task
    elif action == "queue":
        subject = item_name((*innermost.body.path, innermost.next_index))
    else:
        subject = loop_name(innermost.body.path)
    groups = [loop for loop in view.loops if loop.latch]
    file, line = view.frame.f_code.co_filename, view.frame.f_lineno
    return PortThread(
        "ready" if action else "waiting" if view.loops else "idle",
        action,
        subject,
        task,
        tuple((loop_name(loop.body.path), loop.unfinished) for loop in groups),
        tuple(sorted(_task_name(t) for t in tasks if groups and t.latch is groups[-1].latch)),
        f"taskgroup/llvm/{os.path.basename(file)}",
        line,
        linecache.getline(file, line).partition("  #")[0].strip(),
    )
