"""Nested loops whose outer items hold a lock, move by move, on any runtime.

A move runs one thread until it is about to take the lock, is inside an inner item, or cannot go
on. The state comes from the items themselves and from the explorer, not from a runtime's fields.
"""

import os
import threading
from collections.abc import Mapping
from functools import partial
from typing import Literal, NamedTuple

from repro._catalog import Loop, Shape
from repro._demo.program import WORKERS, item_name, loop_name, open_runtime
from repro.explorer import ControlledThread, Op, Run, stack_of

LOCKED_SHAPE = (2, 2)

_HERE = os.path.dirname(__file__)


class LockedThread(NamedTuple):
    """One thread between moves."""

    status: Literal["absent", "ready", "waiting", "idle", "done"]
    at: Literal["lock", "item", "runtime"] = "runtime"  # where it stands
    items: tuple[Shape, ...] = ()  # that it is inside, lowest on its stack first
    # Its lines in the runtime. Nothing shows them, but they tell two states apart.
    position: tuple[int, ...] = ()


class LockedState(NamedTuple):
    threads: tuple[LockedThread, ...]
    holder: Shape | None  # the item that holds the lock
    unstarted: tuple[Shape, ...]  # the items of open loops that no thread has started
    finished: frozenset[Shape]
    free: tuple[int, ...]  # threads in no item, as they last ran; it decides which is woken next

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

    def runner(self, item: Shape | None) -> int | None:
        return next((i for i, thread in enumerate(self.threads) if item in thread.items), None)


class LockedGame:
    """The program, and what its items have done so far in the current run."""

    def __init__(self, runtime: str) -> None:
        self._runtime = runtime
        self.log: list[str] = []

    def program(self) -> None:
        # The explorer runs one thread at a time, so these need no lock.
        self._items: dict[int, list[Shape]] = {}  # by thread identifier
        self._holder: Shape | None = None
        self._unstarted: set[Shape] = set()
        self._finished: set[Shape] = set()
        self._lock = threading.Lock()
        self._pause = threading.Lock()  # taken only to make a step at which a move can end
        with open_runtime(self._runtime, WORKERS) as loop:
            self._end_move()
            self._run_loop(loop, ())
            self._finished.add(())
            self.log.append("returns from the outer loop")
            self._end_move()

    def _run_loop(self, loop: Loop, path: Shape) -> None:
        size = LOCKED_SHAPE[len(path)]
        self._unstarted.update((*path, index) for index in range(size))
        self.log.append(f"opens {'the ' * (not path)}{loop_name(path)}")
        loop(size, partial(self._run_item, loop, path))

    def _run_item(self, loop: Loop, parent: Shape, index: int) -> None:
        path = (*parent, index)
        items = self._items.setdefault(threading.get_ident(), [])
        items.append(path)
        self._unstarted.remove(path)
        self.log.append(f"starts {item_name(path)}")
        if parent:
            self._end_move()
        else:
            with self._lock:
                self._holder = path
                self.log.append("takes the lock")
                self._run_loop(loop, path)
                self._holder = None
                self.log.append("releases the lock")
        self._finished.add(items.pop())
        self.log.append(f"finishes {item_name(path)}")

    def _end_move(self) -> None:
        with self._pause:
            pass

    def _stands_at(self, thread: ControlledThread) -> Literal["lock", "item", "runtime"]:
        wanted: object = thread.target if thread.op is Op.ACQUIRE else None
        return "lock" if wanted is self._lock else "item" if wanted is self._pause else "runtime"

    def is_in_mid_move(self, thread: ControlledThread, has_the_move: bool) -> bool:
        if thread.op is Op.BEGIN and thread.index == 0:
            return True
        setting_up = thread.index == 0 and not self._unstarted and not self._items
        return (has_the_move or setting_up) and self._stands_at(thread) == "runtime"

    def read_state(self, run: Run, last_steps: Mapping[int, int]) -> LockedState:
        threads = list(map(self._read_thread, run.threads))
        threads += [LockedThread("absent")] * (WORKERS + 1 - len(threads))
        free = [
            index for index, thread in enumerate(threads) if thread.position and not thread.items
        ]
        return LockedState(
            tuple(threads),
            self._holder,
            tuple(sorted(self._unstarted)),
            frozenset(self._finished),
            tuple(sorted(free, key=lambda index: last_steps.get(index, 0))),
        )

    def _read_thread(self, thread: ControlledThread) -> LockedThread:
        if () in self._finished:
            return LockedThread("idle" if thread.index else "done")
        items = tuple(self._items.get(thread.ident, ()))
        frames = stack_of(thread.ident)
        return LockedThread(
            "ready" if thread.runnable() else "waiting" if items or not thread.index else "idle",
            self._stands_at(thread),
            items,
            tuple(f.f_lineno for f in frames if not f.f_code.co_filename.startswith(_HERE)),
        )
