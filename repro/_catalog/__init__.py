"""The tables behind `--runtime` and `--shape`."""

from repro._catalog.runtimes import RUNTIMES, Loop, Runtime, serial_loop
from repro._catalog.shapes import MAX_ITEMS, Shape, format_shape, parse_shape, run_shape

__all__ = [
    "MAX_ITEMS",
    "RUNTIMES",
    "Loop",
    "Runtime",
    "Shape",
    "format_shape",
    "parse_shape",
    "run_shape",
    "serial_loop",
]
