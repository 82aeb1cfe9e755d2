"""Steer real threads, on real locks, into the nested-loop deadlock.

Nothing is patched and nothing sleeps. A thread that takes an item is held at the item's start.
Once no thread can move, the one holding the outermost item is let go; it opens its inner loop and
waits. Going outermost first means that every worker has an item with a loop in it before the first
innermost item is queued, and so nobody is left to run that one.
"""

import itertools
import math
import operator
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import FrameType

from repro._catalog import RUNTIMES, Loop, Shape, format_shape
from repro._support import InputError
from taskgroup.llvm import Latch

MAX_LOOP = 2047  # above this the port puts several items in a task, and the counts below are off


def workers_it_can_block(runtime: str, shape: Shape) -> int:
    """How many workers can be waiting inside `shape` at once. If that is all of them, it hangs."""
    if runtime == "stdlib":  # every item is a task
        return sum(itertools.accumulate(shape[:-1], operator.mul))
    outer = [size for size in shape if size > 1][:-1]  # a loop of one item is a plain call
    if runtime == "unguarded":  # the caller keeps the last item of each loop
        return math.prod(outer) - 1
    # Under "buggy", all beneath that last item is serial too.
    return sum(itertools.accumulate((size - 1 for size in outer), operator.mul))


def check_can_hang(runtime: str, workers: int, shape: Shape) -> None:
    if not RUNTIMES[runtime].can_hang:
        choices = ", ".join(name for name, each in RUNTIMES.items() if each.can_hang)
        raise InputError(f"nested loops cannot hang on runtime {runtime}: choose from {choices}")
    if workers == 1 and runtime != "stdlib":
        raise InputError(f"{runtime} cannot hang with 1 worker, which makes every loop serial")
    if max(shape) > MAX_LOOP:
        raise InputError(f"hang steers loops of at most {MAX_LOOP:,} items, not {max(shape):,}")
    most = workers_it_can_block(runtime, shape)
    if most < workers:
        raise InputError(
            f"shape {format_shape(shape)} cannot hang on {runtime}: it blocks at most {most} of "
            f"{workers} workers. Try --shape {workers + 1}x2"
        )


# Each thread's name, and the indexes of the item whose inner loop it waits for.
Waiters = list[tuple[str, Shape]]


def deadlock(runtime: str, workers: int, shape: Shape, announce: Callable[[Waiters], None]) -> None:
    """Never return. The last thread to wait calls `announce`, once nothing can wake it."""
    check_can_hang(runtime, workers, shape)
    with RUNTIMES[runtime].open(workers) as loop:
        _Steering(runtime, workers, shape, loop, announce).nested_loop(())


class _Steering:
    def __init__(
        self,
        runtime: str,
        workers: int,
        shape: Shape,
        loop: Loop,
        announce: Callable[[Waiters], None],
    ) -> None:
        self._threads = workers + 1
        self._shape = shape
        self._loop = loop
        self._announce = announce
        # On "buggy" a group stays counted while its caller runs an item, so holding that caller
        # would make every other loop serial.
        self._hold_callers = runtime != "buggy"
        self._mine = threading.local()  # .loops: the loops that this thread has open
        self._lock = threading.Lock()  # guards the four fields below
        self._moving = 1  # threads that have been seen, and are neither held nor waiting
        self._unstarted = 0  # items of open loops
        self._held: list[tuple[int, threading.Event]] = []  # with the depth of the item
        self._waiters: Waiters = []
        self._mine.loops = []

    def nested_loop(self, path: Shape) -> None:
        def item(index: int) -> None:
            self._start_item(len(path) + 1)
            if len(path) + 1 < len(self._shape):
                self.nested_loop((*path, index))

        size = self._shape[len(path)]
        with self._lock:
            self._unstarted += size
        self._mine.loops.append(path)
        sys.setprofile(self._watch)
        self._loop(size, item)
        self._mine.loops.pop()

    def _start_item(self, depth: int) -> None:
        # A worker never finishes its first task, so a thread with no open loop is a new one.
        new = not hasattr(self._mine, "loops")
        with self._lock:
            self._unstarted -= 1
            if new:
                self._mine.loops = []
                self._moving += 1
            if depth == len(self._shape) or not (new or self._hold_callers):
                return
            turn = threading.Event()
            self._held.append((depth, turn))
            self._settle()
        turn.wait()

    def _watch(self, frame: FrameType, event: str, arg: object) -> None:
        """Notice this thread committing itself to the runtime's wait."""
        in_sync = frame.f_code is Latch.sync.__code__ and getattr(arg, "__name__", "") == "acquire"
        if in_sync or frame.f_code is Future.result.__code__:
            sys.setprofile(None)
            with self._lock:
                self._waiters.append((threading.current_thread().name, self._mine.loops[-1]))
                self._settle()

    def _settle(self) -> None:
        """This thread is about to block. If it is the last that could move, pick the next."""
        self._moving -= 1
        a_worker_is_free = len(self._held) + len(self._waiters) < self._threads
        if self._moving or (self._unstarted and a_worker_is_free):
            return
        if self._held:
            outermost = min(self._held, key=lambda entry: entry[0])
            self._held.remove(outermost)
            self._moving += 1
            outermost[1].set()
        else:
            self._announce(self._waiters)
