"""Scopes, the pool and contexts. docs/internals/pool.md says why they cannot starve."""

from taskgroup._core.ambient import isolated, resolve, set_default_context
from taskgroup._core.arguments import (
    check_count,
    check_errors,
    check_function,
    check_progress,
    deadline_after,
)
from taskgroup._core.context import Context, Statistics
from taskgroup._core.diagnostics import OrderedHandler, emit, flush, flush_item, ordered_diagnostics
from taskgroup._core.notes import note, note_others
from taskgroup._core.scope import (
    NO_VARIABLES,
    Scope,
    ScopeFrame,
    StrandedError,
    cancelled,
    this_thread,
)

__all__ = [
    "NO_VARIABLES",
    "Context",
    "OrderedHandler",
    "Scope",
    "ScopeFrame",
    "Statistics",
    "StrandedError",
    "cancelled",
    "check_count",
    "check_errors",
    "check_function",
    "check_progress",
    "deadline_after",
    "emit",
    "flush",
    "flush_item",
    "isolated",
    "note",
    "note_others",
    "ordered_diagnostics",
    "resolve",
    "set_default_context",
    "this_thread",
]
