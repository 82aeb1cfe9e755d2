"""What LLVM keeps once per process, and `configure`, which swaps it for a fresh set."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from taskgroup.llvm._executor import Executor
from taskgroup.llvm._guards import GUARDS, Counter, Guard


class Globals:
    """The executor, the counter of open groups and the guard, which every group shares."""

    def __init__(self, workers: int | None, guard: type[Guard]) -> None:
        self.workers = workers
        self.guard = guard
        self.renew()

    def renew(self) -> None:
        self.counter = Counter()
        self.executor = Executor(self.workers)


# The default set, then one for each open `configure` block. Never empty. Each use is one list
# operation, which is atomic with or without the GIL.
_sets = [Globals(None, GUARDS["fixed"])]


def current() -> Globals:
    return _sets[-1]


@contextmanager
def configure(
    *,
    workers: int | None = None,
    guard: Literal["unguarded", "buggy", "fixed", "worker-guard", "helping"] | None = None,
) -> Iterator[None]:
    """Give the whole process a fresh executor and counter for the length of a `with` block.

    What you leave out stays as it is outside the block. Entering starts no thread. Leaving stops
    the workers and, except on Ctrl-C, waits for them. If another thread is still inside a loop
    then, its queued tasks are dropped and it gets a RuntimeError.

    Args:
        workers: How many worker threads, not counting the caller. 1 makes every group serial. At
            first there is one for each usable CPU.
        guard: Which release of LLVM to behave as: "unguarded" (8), "buggy" (13.0.0), "fixed"
            (13.0.1, as at first), "worker-guard" (17) or "helping" (23). Nested loops can hang
            under "unguarded" and "buggy", and under "helping" if an item holds a lock across one.

    Returns:
        A context manager, which gives None.

    Raises:
        TypeError: `workers` is not an int. It is raised as the block is entered.
        ValueError: `workers` is under 1, or there is no such guard.

    Example:
        >>> from taskgroup import llvm
        >>> with llvm.configure(workers=2, guard="helping"), llvm.TaskGroup() as group:
        ...     group.parallel
        True
    """
    if workers is not None:
        if isinstance(workers, bool) or not isinstance(workers, int):
            raise TypeError(f"workers must be an int or None, not {type(workers).__name__}")
        if workers < 1:
            raise ValueError(f"workers must be 1 or more, got {workers}")
    if guard is not None and not (isinstance(guard, str) and guard in GUARDS):
        raise ValueError(f"guard must be one of {', '.join(GUARDS)}; got {guard!r}")

    outer = current()
    fresh = Globals(workers or outer.workers, GUARDS[guard] if guard else outer.guard)
    wait = True
    _sets.append(fresh)
    try:
        yield
    except KeyboardInterrupt:
        wait = False
        raise
    finally:
        try:
            # Stop first, so that a task still running cannot spill into the outer executor.
            fresh.executor.stop(wait=wait)
        finally:
            _sets.remove(fresh)


def _after_fork() -> None:
    # The child has none of the workers, and may have copied a lock that one of them held.
    for each in _sets:
        each.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
