"""The nested loops that are steered into a hang, and who waits for what in them."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from repro._catalog import Loop, LoopWatch, Shape

# How often to look at the threads. It decides when their state is seen, never what happens.
_LOOK_SECONDS = 0.001


class StuckThread(NamedTuple):
    """A thread that waits for ever. An item is given by the indexes that lead to it."""

    thread: str
    item: Shape  # the item that it is in; () in the outer loop
    for_lock: bool  # it waits for the lock, and not for that item's loop
    holds_lock_in: Shape | None = None


def until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(_LOOK_SECONDS)


class NestedLoops(ABC):
    """Runs a shape on the calling thread. A subclass holds threads as their items start."""

    def __init__(self, loop: Loop, workers: int, shape: Shape, locked: bool) -> None:
        self._watch = LoopWatch()
        self._loop = self._watch.wrap(loop)
        self._workers = workers
        self._shape = shape
        self._locked = locked
        self._lock = threading.Lock()  # the one that outer items hold
        self._caller = threading.get_ident()
        self._mutex = threading.Lock()  # guards the fields below, and those of subclasses
        self._items: dict[int, list[Shape]] = {self._caller: [()]}  # by thread, outermost first
        self._at_lock: set[int] = set()  # the threads that found the lock held

    def run(self, announce: Callable[[list[StuckThread]], None]) -> None:
        """Never return. A thread of its own steers, announces the hang and ends."""

        def steer() -> None:
            self._steer()
            announce(self._waiters())

        threading.Thread(target=steer, name="steering", daemon=True).start()
        self._run_loop(())

    @abstractmethod
    def _steer(self) -> None:
        """Let the held threads go, and return when the hang is complete."""

    @abstractmethod
    def _before_item(self, path: Shape, on_loops_caller: bool) -> None:
        """Hold the thread that is about to run this item, if the hang needs that."""

    def _run_loop(self, path: Shape) -> None:
        caller = threading.get_ident()

        def item(index: int) -> None:
            thread, here = threading.get_ident(), (*path, index)
            with self._mutex:
                self._items.setdefault(thread, []).append(here)
            self._before_item(here, thread == caller)
            if self._locked and not path:
                self._run_locked(here)
            elif len(here) < len(self._shape):
                self._run_loop(here)
            with self._mutex:
                self._items[thread].pop()

        self._loop(self._shape[len(path)], item)

    def _run_locked(self, path: Shape) -> None:
        # Outer items get here one at a time until the lock is held for good, so this is no race.
        if self._lock.locked():
            with self._mutex:
                self._at_lock.add(threading.get_ident())
        with self._lock:
            self._run_loop(path)

    def _waiters(self) -> list[StuckThread]:
        names = {thread.ident: thread.name for thread in threading.enumerate()}
        found = []
        with self._mutex:
            for thread, items in self._items.items():
                if items:
                    for_lock = thread in self._at_lock
                    passed = items[:-1] if for_lock else items
                    outer = [item for item in passed if len(item) == 1 and self._locked]
                    found.append(StuckThread(names[thread], items[-1], for_lock, *outer))
        return found
