"""The tables behind `--runtime` and `--shape`, and a watch on a runtime's loops."""

from repro._catalog.runtimes import RUNTIMES, Loop, Runtime, serial_loop
from repro._catalog.shapes import (
    MAX_ITEMS,
    Shape,
    allow_nesting,
    format_shape,
    parse_shape,
    run_shape,
)
from repro._catalog.watch import LoopWatch

__all__ = [
    "MAX_ITEMS",
    "RUNTIMES",
    "Loop",
    "LoopWatch",
    "Runtime",
    "Shape",
    "allow_nesting",
    "format_shape",
    "parse_shape",
    "run_shape",
    "serial_loop",
]
