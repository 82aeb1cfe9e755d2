"""The process in which `taskgroup-stress run` repeats a workload, and its seeded disturbances."""

from stress._campaign.workload.child import COUNTERS_SIZE, LAST_START, RUNS, main
from stress._campaign.workload.jitter import switch_interval

__all__ = ["COUNTERS_SIZE", "LAST_START", "RUNS", "main", "switch_interval"]
