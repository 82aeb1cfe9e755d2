"""Counting finished items on a progress bar, one thread at a time."""

import os
import threading
from _thread import RLock
from typing import Protocol

from taskgroup._base import locked


class Progress(Protocol):
    """A progress bar, such as tqdm's."""

    def update(self, n: int, /) -> object: ...


# The lock of the thread whose turn it is, by the bar's id. Turns go by bar and not by loop, because
# nested loops may share one bar, and tqdm's `update` loses counts when threads overlap.
_turns: dict[int, RLock] = {}


def advance(bar: Progress, count: int) -> None:
    key, mine = id(bar), threading.RLock()
    with mine:
        try:
            while (other := _turns.setdefault(key, mine)) is not mine:
                # Wait. Its turn has then ended, unless Ctrl-C kept its owner from ending it.
                locked(other, _end_turn, key, other)
            bar.update(count)
        finally:
            _end_turn(key, mine)


def _end_turn(key: int, held: RLock) -> None:
    if _turns.get(key) is held:
        del _turns[key]


def _after_fork() -> None:
    global _turns
    _turns = {}  # not `clear`: without the GIL, a thread that is gone may own the dict's lock


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
