"""Steer real threads, on real locks, into a deadlock of nested loops.

Nothing is patched. Threads are held at chosen points, and let go in the order that hangs.
"""

from collections.abc import Callable

from repro._catalog import RUNTIMES, Shape, allow_nesting
from repro._hang.nested import StuckThread
from repro._hang.rules import can_hang, check_can_hang
from repro._hang.self_deadlock import SelfDeadlock
from repro._hang.starvation import Starvation

__all__ = ["StuckThread", "can_hang", "deadlock"]


def deadlock(
    runtime: str,
    workers: int,
    shape: Shape,
    locked: bool,
    announce: Callable[[list[StuckThread]], None],
) -> None:
    """Never return. Another thread calls `announce` once nothing can wake the waiters, and ends.

    With `locked`, each outer item holds one lock. Raises InputError if these loops cannot hang.
    """
    check_can_hang(runtime, workers, shape, locked)
    allow_nesting(shape)
    with RUNTIMES[runtime].open(workers) as loop:
        if runtime == "helping":
            SelfDeadlock(loop, workers, shape).run(announce)
        else:
            Starvation(loop, workers, shape, locked, hold_callers=runtime != "buggy").run(announce)
