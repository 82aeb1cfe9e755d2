"""The controlled primitives, and putting them in the place of the real ones."""

from repro.explorer._sync.clock import REAL_CLOCK, real_time
from repro.explorer._sync.control import Control
from repro.explorer._sync.locks import Lock, RLock
from repro.explorer._sync.logs import order_log_lines
from repro.explorer._sync.queues import SimpleQueue, contents
from repro.explorer._sync.threads import (
    attempt,
    awaited_at_exit,
    finish_run,
    launch,
    mark_finished,
    wait_until_others_block,
)
from repro.explorer._sync.uncontrolled import other_threads, uncontrolled_thread_shares

__all__ = [
    "REAL_CLOCK",
    "Control",
    "Lock",
    "RLock",
    "SimpleQueue",
    "attempt",
    "awaited_at_exit",
    "contents",
    "finish_run",
    "launch",
    "mark_finished",
    "order_log_lines",
    "other_threads",
    "real_time",
    "uncontrolled_thread_shares",
    "wait_until_others_block",
]
