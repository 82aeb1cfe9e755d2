"""Deadlines, which a scope shares with all the work that is opened inside it."""

import math
import time

from taskgroup._core.blocks import Blocks


class Deadline:
    """The moment at which a `timeout=` runs out. Threads compare it with the clock themselves."""

    __slots__ = ("at", "seconds")

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.at = time.monotonic() + float(seconds)

    def has_passed(self) -> bool:
        return time.monotonic() >= self.at

    def lift(self) -> None:
        """Its scope has ended in time, so it must not stop a `parallel_imap` that lives on."""
        self.at = math.inf


Deadlines = tuple[Deadline, ...]

# The deadlines of each `with TaskGroup(timeout=...)`, for the code in its block.
timed_blocks: Blocks[Deadlines] = Blocks("taskgroup.deadlines")


def earliest(deadlines: Deadlines) -> float:
    moment = math.inf
    for deadline in deadlines:
        if deadline.at < moment:
            moment = deadline.at
    return moment
