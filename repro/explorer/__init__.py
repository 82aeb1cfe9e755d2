"""A controlled scheduler for unmodified threaded code, and searches over its choices.

The entry points are `repro.explore` and `repro.replay`. From the bottom up:

    _runtime   one run: real threads, one at a time, and who goes next
    _sync      the controlled primitives, and putting them in the place of the real ones
    _record    one run as data
    _search    which schedules to run, and the verdict that they give
    _report    a result, in words and as a trace
"""

from repro.explorer._record.trace import Frame, Step, ThreadState, Trace, Wait
from repro.explorer._report.perfetto import chrome_trace
from repro.explorer._report.report import explain, place
from repro.explorer._report.result import Result
from repro.explorer._runtime.schedule import Schedule
from repro.explorer._runtime.scheduler import Actor, Op, Run, skip_rest
from repro.explorer._search.search import STRATEGIES, Search, Settings
from repro.explorer._search.search import replay as replay_in
from repro.explorer._search.session import Session
from repro.explorer._sync.clock import real_time
from repro.explorer._sync.lines import Source, tags_for

__all__ = [
    "STRATEGIES",
    "Actor",
    "Frame",
    "Op",
    "Result",
    "Run",
    "Schedule",
    "Search",
    "Session",
    "Settings",
    "Source",
    "Step",
    "ThreadState",
    "Trace",
    "Wait",
    "chrome_trace",
    "explain",
    "place",
    "real_time",
    "replay_in",
    "skip_rest",
    "tags_for",
]
