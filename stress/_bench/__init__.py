"""Benchmarks. A suite is a module with `run(quick: bool) -> Iterator[Row]`."""

SUITES = ("loops", "executor", "explorer", "compiler")
