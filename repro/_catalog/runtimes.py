"""The one table from a runtime's name to its parallel-for."""

import concurrent.futures
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import taskgroup
from taskgroup import llvm

# `loop(n, body)` calls `body(i)` for each i in range(n), and returns when all have finished.
Loop = Callable[[int, Callable[[int], object]], None]


@dataclass(frozen=True)
class Runtime:
    """One way to run nested loops on a pool of threads."""

    summary: str
    can_hang: bool  # on nested loops that take no lock
    # `with runtime.open(workers) as loop:` makes a fresh pool, and closes it at the block's end.
    open: Callable[[int], AbstractContextManager[Loop]]


def serial_loop(n: int, body: Callable[[int], object]) -> None:
    """The plain loop: threading off."""
    for i in range(n):
        body(i)


@contextmanager
def _port(guard: Any, workers: int) -> Iterator[Loop]:
    with llvm.configure(workers=workers, guard=guard):
        yield partial(llvm.parallel_for_each_n, 0)


@contextmanager
def _context(workers: int) -> Iterator[Loop]:
    with taskgroup.Context(workers) as context:
        yield lambda n, body: taskgroup.parallel_for(body, range(n), context=context)


@contextmanager
def _mapping(pool: concurrent.futures.Executor) -> Iterator[Loop]:
    def loop(n: int, body: Callable[[int], object]) -> None:
        for _ in pool.map(body, range(n)):
            pass

    with pool:
        yield loop


RUNTIMES = {
    "unguarded": Runtime("LLVM 8: every group is parallel", True, partial(_port, "unguarded")),
    "buggy": Runtime("LLVM 13.0.0: decrement, then sync", True, partial(_port, "buggy")),
    "fixed": Runtime("LLVM 13.0.1: sync, then decrement", False, partial(_port, "fixed")),
    "worker-guard": Runtime(
        "LLVM 17: a worker's groups are serial", False, partial(_port, "worker-guard")
    ),
    "helping": Runtime("LLVM 23: a waiting worker runs any task", False, partial(_port, "helping")),
    "context": Runtime("taskgroup.Context", False, _context),
    "stdlib": Runtime(
        "concurrent.futures.ThreadPoolExecutor.map",
        True,
        lambda workers: _mapping(concurrent.futures.ThreadPoolExecutor(workers)),
    ),
    "executor": Runtime(
        "taskgroup.ThreadPoolExecutor.map",
        False,
        lambda workers: _mapping(taskgroup.ThreadPoolExecutor(workers)),
    ),
}
