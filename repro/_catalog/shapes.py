"""Shapes: `3x2` is a loop of 3 whose body is a loop of 2, to any depth."""

import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Callable

from repro._catalog.runtimes import Loop
from repro._support import InputError

Shape = tuple[int, ...]

MAX_DEPTH = 100
MAX_ITEMS = 1_000_000
# A level takes up to 20 Python frames, with a runtime's own and a campaign's wrappers.
_FRAMES_PER_LEVEL = 30


def parse_shape(text: str) -> Shape:
    if not re.fullmatch(r"[0-9]{1,9}([xX][0-9]{1,9})*", text):
        raise InputError(f"{text!r} is not a shape: give loop sizes joined by x, such as 3x2")
    shape = tuple(map(int, text.lower().split("x")))
    if 0 in shape:
        raise InputError(f"shape {text} has a loop of 0 items: each size must be 1 or more")
    if len(shape) > MAX_DEPTH or math.prod(shape) > MAX_ITEMS:
        raise InputError(f"the shape is over the limit of {MAX_DEPTH} levels, {MAX_ITEMS:,} items")
    return shape


def allow_nesting(shape: Shape) -> None:
    """Raise the interpreter's recursion limit, if one thread could not hold every level."""
    needed = 300 + _FRAMES_PER_LEVEL * len(shape)
    if sys.getrecursionlimit() < needed:
        sys.setrecursionlimit(needed)


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def run_shape(loop: Loop, shape: Shape, visit: Callable[[Shape], object] | None = None) -> None:
    """Run the nested loops, and check that every innermost item ran exactly once.

    `visit` is called as each item starts, at every level, with the indexes that lead to it.
    """
    ran: list[Shape] = []

    def nest(path: Shape) -> None:
        def item(index: int) -> None:
            here = (*path, index)
            if visit is not None:
                visit(here)
            if len(here) < len(shape):
                nest(here)
            else:
                ran.append(here)

        loop(shape[len(path)], item)

    nest(())
    counts = Counter(ran)
    for path in itertools.product(*map(range, shape)):
        if counts[path] != 1:
            raise AssertionError(f"item {path} ran {counts[path]} times")
