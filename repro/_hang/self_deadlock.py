"""Steering a helping worker into a wait for the lock that it holds."""

import sys
import threading
from collections.abc import Callable
from types import FrameType

from repro._catalog import Loop, Shape
from repro._hang.nested import NestedLoops, StuckThread, until
from taskgroup import llvm


class SelfDeadlock(NestedLoops):
    """Keeps all workers but one busy, so that outer tasks stay queued.

    1. The free worker starts an outer item, takes the lock and queues its inner loop's tasks.
    2. It is held there until a second worker has been freed, and has started an inner item.
    3. It runs the rest of its inner loop. That one item is unfinished, so it helps: it takes an
       outer task, whose item wants the lock.
    4. Every other worker is let go.
    """

    def __init__(self, loop: Loop, workers: int, shape: Shape) -> None:
        super().__init__(loop, workers, shape, locked=True)
        self._freed = threading.Semaphore(0)
        self._inner_item_taken = threading.Event()
        self._deadlocked = threading.Event()

    def run(self, announce: Callable[[list[StuckThread]], None]) -> None:
        all_busy = threading.Barrier(self._workers)

        def keep_busy() -> None:
            all_busy.wait()
            self._freed.acquire()

        with llvm.TaskGroup() as group:
            for _ in range(self._workers - 1):
                group.spawn(keep_busy)
            all_busy.wait()
            super().run(announce)

    def _before_item(self, path: Shape, on_loops_caller: bool) -> None:
        if path == (0,):
            until(lambda: self._caller in self._watch.look().waiting)  # all outer tasks are queued
            sys.setprofile(self._hold_before_helping)
        elif not self._inner_item_taken.is_set():
            self._inner_item_taken.set()
            self._deadlocked.wait()

    def _hold_before_helping(self, frame: FrameType, event: str, arg: object) -> None:
        # No item starts between a loop's last spawn and its end, so only a profile hook gets in.
        if frame.f_code is llvm.TaskGroup.__exit__.__code__:
            sys.setprofile(None)
            self._freed.release()
            self._inner_item_taken.wait()

    def _steer(self) -> None:
        until(self._threads_at_lock)
        self._deadlocked.set()
        self._freed.release(self._workers)
        # Every outer task but the first ends up at the lock.
        until(lambda: len(self._threads_at_lock()) == min(self._shape[0], self._workers) - 1)
        until(lambda: self._threads_at_lock() == self._watch.look().running)

    def _threads_at_lock(self) -> set[int]:
        with self._mutex:
            return set(self._at_lock)
