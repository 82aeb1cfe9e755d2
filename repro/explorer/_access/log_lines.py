"""What a call of `logging` reads and writes. Its own code is trusted, and so not watched.

Whether a line is logged depends on the settings of its logger, the logger's ancestors and their
handlers. That counts only where the program keeps its lines to look at, since trying every order
of the lines that a service prints or writes to its log file would swamp a search.
"""

import io
import logging
import sys
from _thread import get_ident
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType
from typing import Any

from repro.explorer._access.memory import READ, WRITE, Footprint, Memory, Variable, dict_of_instance
from repro.explorer._access.trusted import STATE, ancestry
from repro.explorer._runtime import CONTROLLED, Run, is_users

GLOBALS = vars(logging)
_LINES = (
    *("debug", "info", "warn", "warning", "error", "exception", "critical", "fatal"),
    *("log", "_log", "handle"),
)
_SETTERS = ("addFilter", "removeFilter", "setFormatter")
_COLLECTING_HANDLERS = ("QueueHandler.emit", "BufferingHandler.emit")
# In `Run.watched` once the program is known to have a handler whose lines it can read back.
_KEPT = "a handler that keeps its lines"


def note_handlers(run: Run, handlers: Iterable[object]) -> None:
    """A line may also be logged just before one of these is added, or while it is taken off."""
    if _KEPT not in run.watched and any(map(_keeps_lines, handlers)):
        run.watched.add(_KEPT)


def call(memory: Memory, function: FunctionType, arguments: Sequence[Any]) -> Footprint:
    """`function` is a function or method of `logging`."""
    owner, _, name = function.__qualname__.rpartition(".")
    holder = arguments[0] if owner and arguments else logging.root
    if name in _LINES:
        return [*_reads_of_a_line(memory, holder)]
    if name == "setLevel":
        return [*memory.entry(holder, STATE, WRITE), *memory.entry(holder, "level", WRITE)]
    if name in _SETTERS:
        return memory.entry(holder, STATE, WRITE)
    return memory.entry(logging, STATE, WRITE) if (owner, name) == ("", "disable") else ()


def _reads_of_a_line(memory: Memory, logger: object) -> Iterator[tuple[Variable, int]]:
    while issubclass(type(logger), logging.LoggerAdapter):
        logger = dict_of_instance(logger).get("logger")
    loggers = [*ancestry(logger)]
    lists = (dict_of_instance(each).get("handlers") for each in loggers)
    found = (handler for each in lists if type(each) is list for handler in each)
    handlers = [each for each in found if issubclass(type(each), logging.Handler)]
    note_handlers(run := CONTROLLED[get_ident()].run, handlers)
    if _KEPT not in run.watched:
        return
    yield from memory.entry(logging, STATE, READ)
    yield from memory.entry(logging.Logger.manager, "disable", READ)
    for holder in (*loggers, *handlers):
        for name in (STATE, "level", "disabled", "propagate"):
            yield from memory.entry(holder, name, READ)
        yield from memory.inspect(map(dict_of_instance(holder).get, ("handlers", "filters")))


def _keeps_lines(handler: object) -> bool:
    kind = type(handler)
    if not issubclass(kind, logging.Handler):
        return False
    if getattr(dict_of_instance(handler).get("lock"), "is_read_back", False):
        return True
    if kind.emit is logging.StreamHandler.emit:
        stream = dict_of_instance(handler).get("stream")
        printed = (None, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        return type(stream) is io.StringIO or not any(stream is each for each in printed)
    if type(kind.emit) is not FunctionType:
        return False
    code = kind.emit.__code__
    return code.co_qualname in _COLLECTING_HANDLERS or is_users(code.co_filename, ())
