"""Scopes, the pool and contexts. docs/pool.md has the argument that they cannot starve."""

from taskgroup._core.ambient import isolated, resolve, set_default_context
from taskgroup._core.arguments import check_count, check_function
from taskgroup._core.context import Context
from taskgroup._core.diagnostics import OrderedHandler, emit, flush, flush_item, ordered_diagnostics
from taskgroup._core.notes import note, note_others
from taskgroup._core.scope import NO_VARIABLES, Frame, Scope, StrandedError, cancelled, here

__all__ = [
    "NO_VARIABLES",
    "Context",
    "Frame",
    "OrderedHandler",
    "Scope",
    "StrandedError",
    "cancelled",
    "check_count",
    "check_function",
    "emit",
    "flush",
    "flush_item",
    "here",
    "isolated",
    "note",
    "note_others",
    "ordered_diagnostics",
    "resolve",
    "set_default_context",
]
