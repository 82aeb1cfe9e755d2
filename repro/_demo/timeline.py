"""Who runs which item when, on the explorer's clock, if each innermost item takes one tick."""

import time
from collections import Counter
from typing import NamedTuple

from repro._catalog import Shape
from repro._demo.program import nested_loops
from repro._explore import open_session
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


def run_timeline(runtime: str) -> Timeline:
    """One run with no preemption. The clock is virtual, so the machine's load plays no part."""
    slots: list[Slot] = []

    def visit(path: Shape) -> None:
        if len(path) == len(UNEVEN):
            slots.append(Slot(run.current.index, round(run.now), path))
            time.sleep(1)

    with open_session(nested_loops(runtime, visit, UNEVEN)) as session:
        run = Run({})  # Not sooner: the session takes over every lock that `visit` can reach.
        if session.execute(run) != "finished":
            raise RuntimeError(f"{runtime} ended as {run.outcome!r}") from run.error
    return Timeline(slots)
