"""Diagnostics and log records, in the order that the plain loop would give them.

What an item emits is held under the item's index, never under its thread, which runs many items.
When its loop ends, the caller emits it all again in index order, one level further up.
"""

import copy
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from taskgroup._core.blocks import Blocks
from taskgroup._core.scope import UNBOUNDED, Scope
from taskgroup._core.thread_state import this_thread

_collectors: Blocks[list[Any]] = Blocks("taskgroup.diagnostics")


class _Logged(NamedTuple):
    record: logging.LogRecord
    target: logging.Handler


def emit(diagnostic: object) -> None:
    """Send any object to the nearest `ordered_diagnostics` block, or else to standard error.

    Inside an item it is held until the loop ends, and dropped if a lower item fails. It
    returns nothing and never blocks.

        parallel_for(lambda path: emit(f"{path}: {check(path)}"), paths)  # in the order of paths
    """
    sink = this_thread().sink()
    if type(diagnostic) is not _Logged and (found := _collectors.nearest(sink)) is not None:
        found.append(diagnostic)
    elif sink is not None:
        sink.scope.diagnostics.setdefault(sink.index, []).append(diagnostic)
    elif type(diagnostic) is _Logged:
        diagnostic.target.handle(diagnostic.record)
    else:
        print(diagnostic, file=sys.stderr)


@contextmanager
def ordered_diagnostics() -> Iterator[list[Any]]:
    """Collect what is emitted inside the block, at any depth, in the plain loop's order.

    The block gets the list. A loop's diagnostics are added when that loop ends, even if it raises.

        with ordered_diagnostics() as found:
            parallel_for(emit, "abc")
        assert found == ["a", "b", "c"]
    """
    found: list[Any] = []
    block = _collectors.enter(found, this_thread().sink())
    try:
        yield found
    finally:
        _collectors.exit(block)


def flush_item(scope: Scope, index: int) -> None:
    for diagnostic in scope.diagnostics.pop(index, ()):
        emit(diagnostic)


def flush(scope: Scope, last: int = UNBOUNDED) -> None:
    """Pass on what the items up to `last` emitted, and drop the rest."""
    for index in sorted(scope.diagnostics.copy()):
        if index <= last:
            flush_item(scope, index)
    scope.diagnostics.clear()


class OrderedHandler(logging.Handler):
    """A logging handler that passes records on to `target` in the plain loop's order.

    A record from an item is held until the outermost loop or group ends, or until `parallel_imap`
    yields that item's result. Any other record goes through at once. `target` formats them, and
    its level applies. Raises TypeError unless it is a `logging.Handler`.

        logging.basicConfig(handlers=[OrderedHandler(logging.StreamHandler())])
    """

    def __init__(self, target: logging.Handler) -> None:
        if not isinstance(target, logging.Handler):
            raise TypeError(f"target must be a logging.Handler, not {type(target).__name__}")
        super().__init__()
        self._target = target

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < self._target.level:
            return
        if this_thread().sink() is not None and record.args:
            # The arguments may have changed by the time that the record is formatted.
            record = copy.copy(record)
            try:
                record.msg, record.args = record.getMessage(), None
            except Exception:
                self.handleError(record)
                return
        emit(_Logged(record, self._target))

    def flush(self) -> None:
        self._target.flush()
