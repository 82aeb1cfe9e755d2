"""Benchmarks. A suite is a module with `run(quick: bool) -> Iterator[Row]`."""

SUITES = ("loops", "executor", "explorer", "compiler", "diagnosis")
# These install packages, so they run only when they are named.
OPTIONAL_SUITES = ("bugs",)
