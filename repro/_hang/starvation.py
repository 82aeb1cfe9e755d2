"""Steering every worker into a wait, so that nobody is left to run the queued tasks."""

import threading

from repro._catalog import Loop, Shape
from repro._hang.nested import NestedLoops, until


class Starvation(NestedLoops):
    """Holds each thread at the start of its item, and lets one go whenever no thread can move.

    The one with the outermost item goes first. So every worker has an item with a loop in it
    before the first innermost item is queued, and nobody is left to run that one.

    `hold_callers` also holds a thread that runs an item of its own loop. On "buggy" that loop is
    counted meanwhile, which would make every other loop serial.
    """

    def __init__(
        self, loop: Loop, workers: int, shape: Shape, locked: bool, *, hold_callers: bool
    ) -> None:
        super().__init__(loop, workers, shape, locked)
        self._hold_callers = hold_callers
        self._held: dict[int, tuple[int, threading.Event]] = {}  # by thread, with its item's depth

    def _before_item(self, path: Shape, on_loops_caller: bool) -> None:
        if len(path) < len(self._shape) and (self._hold_callers or not on_loops_caller):
            turn = threading.Event()
            with self._mutex:
                self._held[threading.get_ident()] = len(path), turn
            turn.wait()

    def _steer(self) -> None:
        while True:
            until(self._no_thread_can_move)
            with self._mutex:
                if not self._held:
                    return
                _, turn = self._held.pop(min(self._held, key=lambda thread: self._held[thread][0]))
            turn.set()

    def _no_thread_can_move(self) -> bool:
        with self._mutex:  # First, since these stay stopped, while a waiting thread can be woken.
            stopped = {*self._held, *self._at_lock}
        waiting, running, unstarted = self._watch.look()
        a_worker_is_free = len(waiting) + len(running) <= self._workers
        started = self._caller in waiting | running
        return started and running <= stopped and not (unstarted and a_worker_is_free)
