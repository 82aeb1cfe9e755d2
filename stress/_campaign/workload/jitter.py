"""Seeded disturbances, which widen race windows: pauses, and the GIL's switch interval."""

import math
import threading
import time
from collections.abc import Callable

from repro._catalog import Loop

_MASK = 2**64 - 1
# In a longer loop only about this many items pause, so that its cost does not grow with it.
_PAUSES_PER_LOOP = 8
_GATHER_STEPS = 50


def _mix(key: int, number: int) -> int:
    """64 well-stirred bits from two numbers (SplitMix64's finalizer), the same in any process."""
    bits = (key + (number + 1) * 0x9E3779B97F4A7C15) & _MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
    return bits ^ bits >> 31


def switch_interval(seed: int) -> float:
    """Seconds, from 5 microseconds to CPython's default of 5 ms, evenly on a log scale.

    Seed 0, which a watchdog gets unless told otherwise, is close to the default.
    """
    return round(5e-6 * math.pow(1000, _mix(seed + 1, -2) / 2**64), 6)


def is_cold(seed: int) -> bool:
    """Whether this run has a pool of its own, so that it races with threads starting and ending.

    Few do, since starting threads costs more than the rest of a small run.
    """
    return seed % 19 == 7


def with_pauses(
    loop: Loop, seed: int, workers: int, sleep: Callable[[float], object] = time.sleep
) -> Loop:
    """`loop`, with pauses before its items.

    Eight seeds in ten hold back the items that are handed over to another thread: the loop's caller
    then gets to its exit first, and the workers arrive one by one. Inner loops do so less often,
    since their pauses add up. One in ten pauses any item at random, so that callers are slow too.
    One in ten pauses only inner items, longest on other threads: an inner loop's caller then runs
    out of items while outer ones are still queued, which is when a helping worker takes one.

    A pause depends on the seed and on the item's place in the nesting, never on the order in which
    threads arrive. No lock is taken, since one would order the threads that it should disturb.
    """
    here = threading.local()  # .place: the key of the running item, and the loops it has opened.
    root = _mix(seed, 0)
    at_random, inner_only = seed % 10 == 9, seed % 10 == 4

    def paused_loop(n: int, body: Callable[[int], object]) -> None:
        parent, opened = getattr(here, "place", (root, 0))
        key = _mix(parent, opened)
        caller = threading.get_ident()
        started: list[int] = []
        helpers: set[int] = set()

        def gather() -> None:
            """Wait a little for the other workers, which a busy machine wakes late."""
            helpers.add(threading.get_ident())
            for _ in range(_GATHER_STEPS):
                if len(started) >= n or len(helpers) >= workers:
                    break
                time.sleep(20e-6)

        def item(index: int) -> None:
            started.append(index)
            own = _mix(key, index)
            chance = own / 2**64
            if own % n >= _PAUSES_PER_LOOP:
                pass
            elif inner_only:
                if parent != root:
                    sleep((100 if threading.get_ident() == caller else 600) * 1e-6)
            elif at_random:
                if chance > 0.5:
                    sleep((chance - 0.5) * 600e-6)
            elif threading.get_ident() != caller and (parent == root or chance < 0.125):
                if parent == root and n <= workers + _PAUSES_PER_LOOP:
                    gather()
                sleep((100 + 200 * (index % min(workers, 8)) + 50 * chance) * 1e-6)
            here.place = (own, 0)
            body(index)

        try:
            loop(n, item)
        finally:  # Items that this thread ran meanwhile have overwritten its place.
            here.place = (parent, opened + 1)

    return paused_loop
