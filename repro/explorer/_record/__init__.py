"""One run as data."""

from repro.explorer._record.recorder import Recorder, place_of
from repro.explorer._record.trace import (
    Call,
    SourceFrame,
    Step,
    ThreadState,
    ThreadWait,
    Trace,
    own_frame,
)

__all__ = [
    "Call",
    "Recorder",
    "SourceFrame",
    "Step",
    "ThreadState",
    "ThreadWait",
    "Trace",
    "own_frame",
    "place_of",
]
