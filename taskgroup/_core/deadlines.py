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
        """Its scope has ended. If in time, it must not stop a `parallel_imap` that lives on."""
        if not self.has_passed():
            self.at = math.inf


Deadlines = tuple[Deadline, ...]

# The deadlines of each `with TaskGroup(timeout=...)`, for the code in its block.
timed_blocks: Blocks[Deadlines] = Blocks("taskgroup.deadlines")


def reached(moment: float) -> bool:
    return time.monotonic() >= moment


def earliest(deadlines: Deadlines) -> float:
    return min([deadline.at for deadline in deadlines], default=math.inf)
