"""Who runs which item when, on the explorer's clock, if each innermost item takes one tick."""

import time
from collections import Counter
from typing import NamedTuple

from repro._catalog import Shape
from repro._demo.program import WORKERS, nested_loops
from repro._demo.session import SharedSession
from repro.explorer import Run

UNEVEN = (2, 6)  # fewer outer items than threads, so only parallel inner loops can use them all


class Slot(NamedTuple):
    thread: int
    tick: int
    path: Shape


class Timeline(NamedTuple):
    slots: list[Slot]

    @property
    def ticks(self) -> int:
        return max(slot.tick for slot in self.slots) + 1

    @property
    def inner_loops(self) -> str:
        """They were parallel if two items of one inner loop ever ran at once."""
        at_once = Counter((slot.tick, slot.path[:-1]) for slot in self.slots)
        return "parallel" if max(at_once.values()) > 1 else "serial"


def run_timeline(
    session: SharedSession, runtime: str, workers: int = WORKERS, shape: Shape = UNEVEN
) -> Timeline:
    """One run with no preemption. The clock is virtual, so the machine's load plays no part."""
    slots: list[Slot] = []

    def visit(path: Shape) -> None:
        if len(path) == len(shape):
            slots.append(Slot(run.current.index, round(run.now), path))
            time.sleep(1)

    run = Run({})
    session.run(nested_loops(runtime, visit, shape, workers), run)
    if run.outcome != "finished":
        raise RuntimeError(f"{runtime} ended as {run.outcome!r}")
    return Timeline(slots)
