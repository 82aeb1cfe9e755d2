"""The names under which a `Result` pickled by an earlier release refers to its trace."""

from repro.explorer._record import Hang, Step, ThreadState, Trace
from repro.explorer._record import SourceFrame as Frame
from repro.explorer._record import ThreadWait as Wait

__all__ = ["Frame", "Hang", "Step", "ThreadState", "Trace", "Wait"]
