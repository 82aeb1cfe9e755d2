"""Seeded disturbances, which widen race windows: pauses, and the GIL's switch interval."""

import math
import threading
import time
from collections.abc import Callable

from repro._runtimes import Loop

_MASK = 2**64 - 1
# In a longer loop only about this many items pause, so that its cost does not grow with it.
_PAUSES_PER_LOOP = 8


def _mix(key: int, number: int) -> int:
    """64 well-stirred bits from two numbers (SplitMix64's finalizer), the same in any process."""
    bits = (key + (number + 1) * 0x9E3779B97F4A7C15) & _MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
    return bits ^ bits >> 31


def _fraction(key: int, number: int) -> float:
    return _mix(key, number) / 2**64


def switch_interval(seed: int) -> float:
    """Seconds, from 5 microseconds to CPython's default of 5 ms, evenly on a log scale."""
    return round(5e-6 * math.pow(1000, _fraction(seed, -2)), 6)


def pause(seed: int, key: int, index: int, *, handed_over: bool) -> float:
    """Seconds to pause before item `index` of the loop that `key` names.

    Most seeds hold back the items that are handed over to another thread, each by a different
    time: the loop's caller then gets to its exit first, and the others arrive one by one. The
    other seeds pause any item at random, so that callers are slow too.
    """
    chance = _fraction(key, ~index)
    if _fraction(seed, -3) < 0.125:
        return max(0.0, chance - 0.5) * 600e-6
    if handed_over:
        return (200 + 200 * (index % 2) + 100 * chance) * 1e-6
    return 0.0


def with_pauses(loop: Loop, seed: int, sleep: Callable[[float], object] = time.sleep) -> Loop:
    """`loop`, with pauses before its items.

    A pause depends on the seed and on the item's place in the nesting, never on the order in which
    threads arrive. No lock is taken, since one would order the threads that it should disturb.
    """
    here = threading.local()  # .place: the key of the running item, and the loops it has opened.

    def paused_loop(n: int, body: Callable[[int], object]) -> None:
        parent, opened = getattr(here, "place", (_mix(seed, 0), 0))
        key = _mix(parent, opened)
        caller = threading.get_ident()

        def item(index: int) -> None:
            own = _mix(key, index)
            if own % n < _PAUSES_PER_LOOP:
                seconds = pause(seed, key, index, handed_over=threading.get_ident() != caller)
                if seconds:
                    sleep(seconds)
            here.place = (own, 0)
            body(index)

        try:
            loop(n, item)
        finally:  # Items that this thread ran meanwhile have overwritten its place.
            here.place = (parent, opened + 1)

    return paused_loop
