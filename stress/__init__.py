"""Hang diagnosis for services, and the `taskgroup-stress` command: campaigns and benchmarks.

>>> stress.watch(after=30)  # log the cause of each hang
>>> stress.diagnose().findings  # or ask now; empty if the process is healthy
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stress._diagnosis import Diagnosis, HangFinding, SourceLine, Watchdog, diagnose, watch
    from stress._expected import expected_wait

__all__ = [
    "Diagnosis",
    "HangFinding",
    "SourceLine",
    "Watchdog",
    "diagnose",
    "expected_wait",
    "watch",
]


def __getattr__(name: str) -> object:
    """Import on first use: the pytest plugin and every campaign's child import this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "stress._expected" if name == "expected_wait" else "stress._diagnosis"
    found = globals()[name] = getattr(__import__(module, fromlist=[name]), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
