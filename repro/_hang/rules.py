"""Which nested loops can hang on which runtime. The tests check these rules against a search."""

import itertools
import math
import operator

from repro._catalog import RUNTIMES, Shape, format_shape
from repro._support import InputError

MAX_LOOP = 2047  # above this the port puts several items in a task, and the counts below are off


def can_hang(runtime: str, workers: int, shape: Shape, locked: bool) -> bool:
    """Whether some schedule hangs. With `locked`, each outer item holds one lock."""
    if workers == 1 and runtime != "stdlib":
        return False
    if runtime == "helping":
        return locked and len(shape) > 1 and shape[0] > 1
    return RUNTIMES[runtime].can_hang and _workers_it_can_block(runtime, shape, locked) >= workers


def _workers_it_can_block(runtime: str, shape: Shape, locked: bool) -> int:
    """How many workers can be waiting inside `shape` at once. If that is all of them, it hangs."""
    if locked:
        # Each outer task blocks a worker, on the lock or in its loop. Only one gets any deeper.
        inner = shape[1:]
        if not inner or (runtime != "stdlib" and max(inner) == 1):
            return 0
        return shape[0] - (runtime != "stdlib") + _workers_it_can_block(runtime, inner, False)
    if runtime == "stdlib":  # every item is a task
        return sum(itertools.accumulate(shape[:-1], operator.mul))
    outer = [size for size in shape if size > 1][:-1]  # a loop of one item is a plain call
    if runtime == "unguarded":  # the caller keeps the last item of each loop
        return math.prod(outer) - 1
    # Under "buggy", all beneath that last item is serial too.
    return sum(itertools.accumulate((size - 1 for size in outer), operator.mul))


def check_can_hang(runtime: str, workers: int, shape: Shape, locked: bool) -> None:
    """Raise InputError, with the reason and something that does hang, unless these loops can."""
    if runtime == "helping" and not locked:
        raise InputError("loops that hold no lock cannot hang on helping: try --workload locked")
    if runtime != "helping" and not RUNTIMES[runtime].can_hang:
        choices = ", ".join(name for name in RUNTIMES if can_hang(name, 2, (3, 2), locked=True))
        raise InputError(f"nested loops cannot hang on runtime {runtime}: choose from {choices}")
    if workers == 1 and runtime != "stdlib":
        raise InputError(f"{runtime} cannot hang with 1 worker, which makes every loop serial")
    if max(shape) > MAX_LOOP:
        raise InputError(f"hang steers loops of at most {MAX_LOOP:,} items, not {max(shape):,}")
    if not can_hang(runtime, workers, shape, locked):
        if runtime == "helping":
            why = "it takes two outer items, and a loop in each"
        else:
            most = _workers_it_can_block(runtime, shape, locked)
            why = f"it blocks at most {most} of {workers} workers"
        raise InputError(
            f"shape {format_shape(shape)} cannot hang on {runtime}: {why}. "
            f"Try --shape {workers + 1}x2"
        )
