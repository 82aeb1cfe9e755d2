"""The table behind `--workload`. It stands apart from `_catalog`, which the compiler imports."""

from repro._workloads.table import WORKLOADS

__all__ = ["WORKLOADS"]
