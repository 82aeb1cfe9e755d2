"""Running real work on a runtime that can hang, and noticing from its state that it has."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from repro._catalog import Loop, LoopWatch, Runtime

_T = TypeVar("_T")

# How often to look. It decides when a deadlock is seen, never whether.
_LOOK_SECONDS = 0.05


class Starved(Exception):
    """Every worker waits for items that only a worker could run. Those threads are lost."""


def run_watched(runtime: Runtime, workers: int, work: Callable[[Loop], _T]) -> _T:
    """`work(loop)`, or Starved. After Starved or Ctrl-C, end the process with `os._exit`."""
    watch = LoopWatch()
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
        if len(watch.look().waiting) > workers:
            raise Starved
    return outcome.result()
