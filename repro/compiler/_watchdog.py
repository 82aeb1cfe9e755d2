"""Running real work on a runtime that can hang, and noticing from its state that it has."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import TypeVar

from repro._catalog import Loop, Runtime
from taskgroup.llvm import Latch

_T = TypeVar("_T")

# How often to look. It decides when a deadlock is seen, never whether.
_LOOK_SECONDS = 0.05
# Where a loop's caller sleeps: in LLVM's group, and in the standard library's future.
_WAITS = (Latch.sync.__code__, threading.Condition.wait.__code__)


class Starved(Exception):
    """Every worker waits for items that only a worker could run. Those threads are lost."""


@dataclass
class _Call:
    unfinished: int


class _Watch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The threads that are in a loop and not in one of its items. Guarded by _lock, as is each
        # call's count.
        self._inside: dict[int, _Call] = {}

    def wrap(self, loop: Loop) -> Loop:
        def watched(n: int, body: Callable[[int], object]) -> None:
            call = _Call(n)

            def item(index: int) -> None:
                thread = threading.get_ident()
                with self._lock:
                    outer = self._inside.pop(thread, None)
                try:
                    body(index)
                finally:
                    with self._lock:
                        call.unfinished -= 1
                        if outer is not None:
                            self._inside[thread] = outer

            with self._lock:
                self._inside[threading.get_ident()] = call
            try:
                loop(n, item)
            finally:
                with self._lock:
                    del self._inside[threading.get_ident()]

        return watched

    def all_wait(self, threads: int) -> bool:
        """Whether that many threads each wait for an unfinished item. None can start meanwhile."""
        with self._lock:
            if len(self._inside) < threads or not all(c.unfinished for c in self._inside.values()):
                return False
            # A thread may be between two items of its own loop, or still spawning them.
            frames = sys._current_frames()
            return all(frames[thread].f_code in _WAITS for thread in self._inside)


def run_watched(runtime: Runtime, workers: int, work: Callable[[Loop], _T]) -> _T:
    """`work(loop)`, or Starved. After Starved or Ctrl-C, end the process with `os._exit`."""
    watch = _Watch()
    outcome: Future[_T] = Future()

    def call() -> None:
        try:
            with runtime.open(workers) as loop:
                result = work(watch.wrap(loop))
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, name="compiler", daemon=True).start()
    while not wait([outcome], _LOOK_SECONDS).done:
        if watch.all_wait(workers + 1):
            raise Starved
    return outcome.result()
