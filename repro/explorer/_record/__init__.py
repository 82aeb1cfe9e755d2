"""One run as data."""

from repro.explorer._record.recorder import Recorder, place_of
from repro.explorer._record.trace import (
    Call,
    Hang,
    SourceFrame,
    Step,
    ThreadState,
    ThreadWait,
    Trace,
    own_frame,
)

__all__ = [
    "Call",
    "Hang",
    "Recorder",
    "SourceFrame",
    "Step",
    "ThreadState",
    "ThreadWait",
    "Trace",
    "own_frame",
    "place_of",
]
