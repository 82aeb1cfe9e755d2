"""One run: real threads, one at a time, and the choice of who goes next."""

from repro.explorer._runtime.affinity import Affinity
from repro.explorer._runtime.default_order import POLL, SLICE
from repro.explorer._runtime.files import (
    PACKAGE,
    is_explorers,
    is_installed,
    is_standard,
    is_users,
    line_outside_standard,
    names_in,
    program_frames,
    stack_of,
    walk_stack,
)
from repro.explorer._runtime.log import op_of, thread_of, unpack
from repro.explorer._runtime.native_threads import WITHOUT_GIL, NativeThread, NativeThreads
from repro.explorer._runtime.operations import Op, Resource
from repro.explorer._runtime.outcomes import Event, Outcome
from repro.explorer._runtime.schedule import Schedule
from repro.explorer._runtime.scheduler import (
    COLLECTIONS,
    CONTROLLED,
    DROPS,
    FINALIZERS,
    MAX_STEPS,
    SAFETY_NETS,
    UNWATCHED_STATE,
    ControlledThread,
    Option,
    Run,
    skip_rest,
)
from repro.explorer._runtime.unexplored import Unexplored
from repro.explorer._runtime.unwind import Abort, ignoring_abort, interrupt

__all__ = [
    "COLLECTIONS",
    "CONTROLLED",
    "DROPS",
    "FINALIZERS",
    "MAX_STEPS",
    "PACKAGE",
    "POLL",
    "SAFETY_NETS",
    "SLICE",
    "UNWATCHED_STATE",
    "WITHOUT_GIL",
    "Abort",
    "Affinity",
    "ControlledThread",
    "Event",
    "NativeThread",
    "NativeThreads",
    "Op",
    "Option",
    "Outcome",
    "Resource",
    "Run",
    "Schedule",
    "Unexplored",
    "ignoring_abort",
    "interrupt",
    "is_explorers",
    "is_installed",
    "is_standard",
    "is_users",
    "line_outside_standard",
    "names_in",
    "op_of",
    "program_frames",
    "skip_rest",
    "stack_of",
    "thread_of",
    "unpack",
    "walk_stack",
]
