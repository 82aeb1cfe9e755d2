"""What all the scopes under one outermost scope share."""

import itertools
from collections.abc import Callable

from taskgroup._base import WakeSignal

_epochs = itertools.count(1)  # never repeats, so racing writers cannot restore an old epoch


class Tree:
    """How the threads in one tree of scopes learn that something in it has been stopped."""

    __slots__ = ("epoch", "on_stop", "sleepers")

    def __init__(self) -> None:
        self.epoch = 0  # 0 until something in the tree is stopped
        # No lock guards these two. Each change is one atomic operation, and readers take copies.
        # A call that alerts each thread that does not watch the epoch: in a chunk, or in `sleep`.
        self.on_stop: dict[object, Callable[[], object]] = {}
        self.sleepers: dict[WakeSignal, int] = {}  # in `Scope.wait`, with that scope's depth

    def new_epoch(self) -> None:
        """Make every thread in the tree check whether it may go on, before its next item."""
        self.epoch = next(_epochs)
        for alert in self.on_stop.copy().values():
            alert()
