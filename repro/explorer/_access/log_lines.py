"""What a call of `logging` reads and writes. Its own code is trusted, and so not watched.

Whether a line is logged depends on the settings of its logger, the logger's ancestors and their
handlers. That counts only where the program can find out, since trying every order of lines that
are merely printed would swamp a search.
"""

import io
import logging
import sys
from _thread import get_ident
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType
from typing import Any

from repro.explorer._access.memory import READ, WRITE, Footprint, Memory, Variable
from repro.explorer._access.trusted import STATE, ancestry
from repro.explorer._runtime import CONTROLLED, Run

GLOBALS = vars(logging)
_LINES = ("debug", "info", "warn", "warning", "error", "exception", "critical", "fatal", "log")
# In `Run.watched` once the program is known to have a handler whose lines it can read back.
_KEPT = "a handler that keeps its lines"


def note_handlers(run: Run, handlers: Iterable[object]) -> None:
    """A line may also be logged just before one of these is added, or while it is taken off."""
    if _KEPT not in run.watched and any(map(_keeps_lines, handlers)):
        run.watched.add(_KEPT)


def call(memory: Memory, function: FunctionType, arguments: Sequence[Any]) -> Footprint:
    """`function` is a function or method of `logging`."""
    if function.__qualname__ == "disable":
        return memory.entry(logging, STATE, WRITE)
    owner, _, name = function.__qualname__.rpartition(".")
    if name not in _LINES:
        return ()
    logger = arguments[0] if owner and arguments else logging.root
    while issubclass(type(logger), logging.LoggerAdapter):
        logger = _attributes(logger).get("logger")
    loggers = [*ancestry(logger)]
    handlers = [each for logger in loggers for each in _attributes(logger).get("handlers", ())]
    note_handlers(run := CONTROLLED[get_ident()].run, handlers)
    if _KEPT not in run.watched:
        return ()
    return [*memory.entry(logging, STATE, READ), *_settings(memory, (*loggers, *handlers))]


def _attributes(holder: object) -> dict[str, Any]:
    return object.__getattribute__(holder, "__dict__")  # type: ignore[no-any-return]


def _keeps_lines(handler: object) -> bool:
    kind = type(handler)
    if not issubclass(kind, logging.Handler) or kind is logging.NullHandler:
        return False
    if kind.__module__ == "_pytest.logging":  # These are there in every test, `caplog` or not.
        return bool(getattr(_attributes(handler).get("lock"), "is_read_back", False))
    if kind is logging.StreamHandler:
        stream = _attributes(handler).get("stream")
        printed = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        return type(stream) is io.StringIO or not any(stream is each for each in printed)
    return True


def _settings(memory: Memory, holders: Sequence[object]) -> Iterator[tuple[Variable, int]]:
    for holder in holders:
        if issubclass(type(holder), logging.Filterer):
            for name in (STATE, "disabled", "propagate"):
                yield from memory.entry(holder, name, READ)
            yield from memory.inspect(map(_attributes(holder).get, ("handlers", "filters")))
