"""What a search was asked to do, and how far it has come."""

from dataclasses import dataclass

from repro.explorer._search.strategies import FewestPreemptions


@dataclass(frozen=True)
class Settings:
    """The options of `repro.explore` that steer the search itself."""

    preemptions: int | None = 2
    strategy: str = "preemptions"
    seed: int = 0
    max_schedules: int | None = None
    timeout: float | None = 120.0
    prune: bool | None = None
    early_timeouts: bool = True
    races: bool = False


class Progress:
    """What a search has covered so far, from which its result is worded."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.schedules = 0
        self.interrupted = False  # set it to stop the search, also from a signal's handler
        self.systematic: FewestPreemptions | None = None
        self.outdated = False  # `systematic` is known to pass over some switch points
        self.timed = self.gave_way = self.threaded = False
