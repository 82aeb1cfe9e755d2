"""Scopes, the pool and contexts. docs/internals/pool.md says why they cannot starve."""

from taskgroup._core.ambient import isolated, races_are_checked, resolve, set_default_context
from taskgroup._core.arguments import ASYNC_FLAGS, check_count, check_function, check_seconds
from taskgroup._core.blocks import Block
from taskgroup._core.context import Context, Statistics
from taskgroup._core.deadlines import Deadline, Deadlines, earliest, reached, timed_blocks
from taskgroup._core.diagnostics import OrderedHandler, emit, flush, flush_item, ordered_diagnostics
from taskgroup._core.notes import MOST_LISTED, note, note_others
from taskgroup._core.per_thread import PerThread
from taskgroup._core.pool import WATCH_SECONDS
from taskgroup._core.scope import NO_VARIABLES, UNBOUNDED, Scope, StrandedError
from taskgroup._core.stopping import cancelled, sleep
from taskgroup._core.thread_state import ScopeFrame, ThreadState, local, this_thread

__all__ = [
    "ASYNC_FLAGS",
    "MOST_LISTED",
    "NO_VARIABLES",
    "UNBOUNDED",
    "WATCH_SECONDS",
    "Block",
    "Context",
    "Deadline",
    "Deadlines",
    "OrderedHandler",
    "PerThread",
    "Scope",
    "ScopeFrame",
    "Statistics",
    "StrandedError",
    "ThreadState",
    "cancelled",
    "check_count",
    "check_function",
    "check_seconds",
    "earliest",
    "emit",
    "flush",
    "flush_item",
    "isolated",
    "local",
    "note",
    "note_others",
    "ordered_diagnostics",
    "races_are_checked",
    "reached",
    "resolve",
    "set_default_context",
    "sleep",
    "this_thread",
    "timed_blocks",
]
