"""The fast path that all options share: one thread runs many quick items as a plain `for` loop.

A claim, a check for cancellation and a count on the progress bar each cost more than such an item.
So the thread looks at nothing between items, but for the clock where an option needs it. Any other
thread stops it by emptying the list that it is going through.
"""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

from taskgroup._core import ScopeFrame, earliest
from taskgroup._loops.loop import Loop

_LONGEST_SECONDS = 0.01  # for which a chunk holds back counts, or values that could be combined
_STEP = 32


class Chunk:
    """Consecutive items of a loop, which one thread runs until they end, fail or are halted."""

    __slots__ = ("_agreed", "done", "end", "entries", "start")

    def __init__(self, start: int, entries: list[Any]) -> None:
        self.start, self.end = start, start + len(entries)
        self.entries = entries  # one for each item; any thread may empty it
        self.done: list[Any] = []  # the results so far; only the runner changes it
        self._agreed: dict[str, int] = {}

    def agree(self, what: str, proposal: int) -> int:
        """The first value that any thread has proposed for `what`."""
        return self._agreed.setdefault(what, proposal)

    def run(self, loop: Loop, frame: ScopeFrame, items: Iterable[Any]) -> int:
        """Run `items`, which end with `entries` or with a KeyError. Returns how many have run."""
        body, done, keeps, clock = loop.body, self.done, loop.keeps, time.monotonic
        until = earliest(loop.deadlines)
        reduces = keeps and type(loop.results) is not list
        if loop.progress is not None or (reduces and loop.deadlines):
            until = min(until, clock() + _LONGEST_SECONDS)
        elif reduces:
            items = _for_a_while(iter(items), len(self.entries))
        last = counts = False  # whether one more item has ended than `done` shows, and counts
        frame.base, frame.done = self.start, done
        try:
            loop.tree.on_stop[frame] = self.entries.clear
            loop.offer_rest()
            if self.end - 1 > loop.cutoff():  # once it is listed, as any later stop halts it
                self.entries.clear()
            # Three copies of one loop, since each test inside it would cost a tenth of an item.
            if until != math.inf:
                for item in items:
                    try:
                        result = body(item)
                    except BaseException as error:
                        last, counts = True, loop.record_error(frame.index, error)
                        break
                    if clock() >= until:
                        last = counts = True
                        loop.record(frame.index, result)
                        break
                    done.append(result if keeps else None)
            elif keeps:
                for item in items:
                    # fmt: off
                    # On a line of its own, `try` would be one more instruction for each item.
                    try: done.append(body(item))  # noqa: E701
                    except BaseException as error:
                        last, counts = True, loop.record_error(frame.index, error)
                        break
                    # fmt: on
            else:
                for item in items:
                    try:
                        body(item)
                    except BaseException as error:
                        last, counts = True, loop.record_error(frame.index, error)
                        break
                    done.append(None)
        except KeyError:
            pass
        finally:
            item = result = frame.done = None  # a traceback holds this frame
            loop.tree.on_stop.pop(frame, None)
        ran = len(done) + last
        frame.offset = max(ran - 1, 0)
        if reduces:
            loop.results.add_run(self.start, done, loop.fail)
        elif keeps:
            loop.results[self.start : self.start + len(done)] = done
        if loop.progress is not None and (count := len(done) + counts - self.agree("counted", 0)):
            loop.count_finished(frame.index, count)
        return ran

    def count_so_far(self, loop: Loop) -> None:
        """Show on the progress bar what has finished, for a runner that may be in a slow item."""
        count = len(self.done)
        if loop.progress is not None and count and self.agree("counted", count) == count:
            loop.count_finished(self.start + count - 1, count)


def _for_a_while(items: Iterator[Any], count: int) -> Iterator[Any]:
    """`items`, but ending early if they take long. The clock is read for only one in `_STEP`."""
    until = time.monotonic() + _LONGEST_SECONDS
    steps = itertools.takewhile(lambda _: time.monotonic() < until, range(0, count, _STEP))
    return itertools.chain.from_iterable(itertools.islice(items, _STEP) for _ in steps)
