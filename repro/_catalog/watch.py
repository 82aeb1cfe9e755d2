"""Telling from their state, and never from elapsed time, that threads wait in nested loops."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from repro._catalog.runtimes import Loop
from taskgroup.llvm import Latch

# Where a loop's caller sleeps: in LLVM's group, and in the standard library's future.
_WAITS = (Latch.sync.__code__, threading.Condition.wait.__code__)


class Activity(NamedTuple):
    """The threads that are inside a watched loop or item at one instant, by identifier."""

    waiting: set[int]  # asleep in a loop that has an unfinished item
    running: set[int]  # all the others, whatever they do in their item
    unstarted: int  # items of open loops that no thread has started


@dataclass
class _OpenLoop:
    unstarted: int
    unfinished: int


class LoopWatch:
    """Follows the loops of a runtime that can hang, so that another thread can see who waits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # For each thread, the loops and items that it is in, outermost first. None is an item.
        # Guarded by _lock, as are the loops' counts.
        self._nesting: dict[int, list[_OpenLoop | None]] = {}

    def wrap(self, loop: Loop) -> Loop:
        """`loop`, with its calls and its items recorded here."""

        def watched(n: int, body: Callable[[int], object]) -> None:
            opened = _OpenLoop(n, n)

            def item(index: int) -> None:
                with self._lock:
                    opened.unstarted -= 1
                    nesting = self._enter(None)
                try:
                    body(index)
                finally:
                    with self._lock:
                        opened.unfinished -= 1
                        nesting.pop()

            with self._lock:
                nesting = self._enter(opened)
            try:
                loop(n, item)
            finally:
                with self._lock:
                    nesting.pop()

        return watched

    def _enter(self, entry: _OpenLoop | None) -> list[_OpenLoop | None]:
        nesting = self._nesting.setdefault(threading.get_ident(), [])
        nesting.append(entry)
        return nesting

    def look(self) -> Activity:
        """What the threads do now. No item can start or finish during the look."""
        with self._lock:
            frames = sys._current_frames()
            inside = {thread: nesting[-1] for thread, nesting in self._nesting.items() if nesting}
            # A thread in a loop may also be between two of its items, or still spawning them.
            waiting = {
                thread
                for thread, loop in inside.items()
                if loop and loop.unfinished and frames[thread].f_code in _WAITS
            }
            loops = (loop for nesting in self._nesting.values() for loop in nesting if loop)
            return Activity(waiting, set(inside) - waiting, sum(loop.unstarted for loop in loops))
