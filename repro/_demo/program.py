"""The nested loops that the demo and the lesson run, with items that have names."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from repro._catalog import RUNTIMES, Loop, Shape

WORKERS = 2
SHAPE = (3, 2)  # the smallest that hangs two workers


def item_name(path: Shape) -> str:
    """The outer items are A, B, C. Those in A's loop are A1, A2."""
    return chr(ord("A") + path[0]) + "".join(str(index + 1) for index in path[1:])


def loop_name(path: Shape) -> str:
    return f"loop {item_name(path)}" if path else "outer loop"


def thread_name(index: int) -> str:
    return f"worker {index}" if index else "main"


@dataclass(frozen=True)
class LoopBody:
    """The body of the loop in item `path`. A queued task holds one, so it can be named."""

    loop: Loop
    shape: Shape
    visit: Callable[[Shape], object]
    path: Shape = ()

    def run_loop(self) -> None:
        self.loop(self.shape[len(self.path)], self)

    def __call__(self, index: int) -> None:
        path = (*self.path, index)
        self.visit(path)
        if len(path) < len(self.shape):
            LoopBody(self.loop, self.shape, self.visit, path).run_loop()


def open_runtime(runtime: str, workers: int) -> AbstractContextManager[Loop]:
    """The runtime with that many threads besides the caller, whom only a context counts."""
    return RUNTIMES[runtime].open(workers + (runtime == "context"))


def nested_loops(
    runtime: str,
    visit: Callable[[Shape], object] = len,
    shape: Shape = SHAPE,
    workers: int = WORKERS,
    after: Callable[[], object] = bool,
) -> Callable[[], None]:
    """A program for the explorer.

    It calls `visit` with each item's indexes as the item starts, and `after` once the loops have
    returned, before the pool is closed.
    """

    def program() -> None:
        with open_runtime(runtime, workers) as loop:
            LoopBody(loop, shape, visit).run_loop()
            after()

    return program
