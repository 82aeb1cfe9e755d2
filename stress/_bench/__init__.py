"""Benchmarks. A suite is a module with `run(quick: bool) -> Iterator[Row]`."""

from stress._bench.harness import Row, WrongResult

__all__ = ["OPTIONAL_SUITES", "SUITES", "Row", "WrongResult"]

SUITES = ("loops", "executor", "explorer", "compiler", "diagnosis")
# These install packages, so they run only when they are named.
OPTIONAL_SUITES = ("bugs",)
