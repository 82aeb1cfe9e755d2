"""Which schedules to run, and the verdict that they give."""

from repro.explorer._search.progress import Settings
from repro.explorer._search.search import SAMPLERS, STRATEGIES, Search, replay_in
from repro.explorer._search.session import Session

__all__ = ["SAMPLERS", "STRATEGIES", "Search", "Session", "Settings", "replay_in"]
