"""What every pool here needs and that knows of none: errors, limits, CPUs, sleeping and waking."""

from taskgroup._base.cpus import usable_cpus
from taskgroup._base.errors import (
    CancelledError,
    DeadlockError,
    ParallelSafetyWarning,
    cycle_error,
    describe,
    is_second_interrupt,
)
from taskgroup._base.limits import need_stack, new_thread, refusal_of
from taskgroup._base.parking import WakeSignal, locked, new_wake_signal, park, park_for, wake

__all__ = [
    "CancelledError",
    "DeadlockError",
    "ParallelSafetyWarning",
    "WakeSignal",
    "cycle_error",
    "describe",
    "is_second_interrupt",
    "locked",
    "need_stack",
    "new_thread",
    "new_wake_signal",
    "park",
    "park_for",
    "refusal_of",
    "usable_cpus",
    "wake",
]
