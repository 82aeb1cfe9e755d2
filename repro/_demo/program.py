"""The nested loops that the demo and the lesson run, with items that have names."""

from collections.abc import Callable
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
class Body:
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
            Body(self.loop, self.shape, self.visit, path).run_loop()


def nested_loops(
    runtime: str, visit: Callable[[Shape], object] = len, shape: Shape = SHAPE
) -> Callable[[], None]:
    """A program for the explorer, on the main thread and `WORKERS` more."""

    def program() -> None:
        # A context counts its caller as a worker, and the port does not.
        with RUNTIMES[runtime].open(WORKERS + (runtime == "context")) as loop:
            Body(loop, shape, visit).run_loop()

    return program
