"""Search strategies. Each is a generator of runs, which sees each run's end when it resumes."""

from repro.explorer._search.strategies.pct import pct_runs
from repro.explorer._search.strategies.pileup import pileup_runs
from repro.explorer._search.strategies.preemptions import MAX_UNFAIR, FewestPreemptions, Pruning
from repro.explorer._search.strategies.random_walk import random_events, random_runs

__all__ = [
    "MAX_UNFAIR",
    "FewestPreemptions",
    "Pruning",
    "pct_runs",
    "pileup_runs",
    "random_events",
    "random_runs",
]
