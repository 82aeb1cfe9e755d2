"""A controlled scheduler for unmodified threaded code, and searches over its choices.

This package is not public API: users call `repro.explore` and `repro.replay`. It exports only what
the rest of `repro` needs. From the bottom up:

    _runtime   one run: real threads, one at a time, and who goes next
    _sync      the controlled primitives, and putting them in the place of the real ones
    _access    what threads read and write, and which of those accesses race
    _record    one run as data
    _search    which schedules to run, and the verdict that they give
    _report    a result, in words and as a trace
"""

from repro.explorer._access import Source, tags_for
from repro.explorer._record import SourceFrame, Step, ThreadState, ThreadWait, Trace
from repro.explorer._report import Result, chrome_trace, explain, place
from repro.explorer._runtime import (
    ControlledThread,
    Op,
    Run,
    Schedule,
    is_standard,
    program_frames,
    skip_rest,
    stack_of,
)
from repro.explorer._search import SAMPLERS, STRATEGIES, Search, Session, Settings, replay_in
from repro.explorer._state import ManagedProgram
from repro.explorer._sync import order_log_lines, real_time

__all__ = [
    "SAMPLERS",
    "STRATEGIES",
    "ControlledThread",
    "ManagedProgram",
    "Op",
    "Result",
    "Run",
    "Schedule",
    "Search",
    "Session",
    "Settings",
    "Source",
    "SourceFrame",
    "Step",
    "ThreadState",
    "ThreadWait",
    "Trace",
    "chrome_trace",
    "explain",
    "is_standard",
    "order_log_lines",
    "place",
    "program_frames",
    "real_time",
    "replay_in",
    "skip_rest",
    "stack_of",
    "tags_for",
]
