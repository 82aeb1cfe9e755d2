"""Which schedules to run, and the verdict that they give."""

from repro.explorer._search.progress import Settings
from repro.explorer._search.search import STRATEGIES, Search, replay_in
from repro.explorer._search.session import Session

__all__ = ["STRATEGIES", "Search", "Session", "Settings", "replay_in"]
