"""The warning that the first rescue at each place logs."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable

from taskgroup._base import new_thread, refusal_of
from taskgroup._stalls import WaitSample

_LOGGER = logging.getLogger("taskgroup")
_HANDLER_SECONDS = 1.0  # how long a rescue waits for its message to be written
_INSTALLED = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))
_NOT_THE_USERS = {*sys.stdlib_module_names, "taskgroup"}


def log(level: int, message: str, *args: object, error: Exception | None = None) -> None:
    """Log from another thread, since a stalled worker may hold a handler's lock."""

    def write() -> None:
        _LOGGER.log(level, message, *args, exc_info=error)

    thread = new_thread("taskgroup-rescue-log", write)
    if refusal_of(thread.start):
        write()
    else:
        thread.join(_HANDLER_SECONDS)


def waiting_line(wait: WaitSample) -> str:
    """The innermost line of the user's code in a wait; failing that, of an installed package."""
    lines = []
    for module, frame in wait.stack():
        code = frame.f_code
        rank = int(any(part in code.co_filename for part in _INSTALLED))
        if module.partition(".")[0] in _NOT_THE_USERS:
            rank = 2
        lines.append((rank, f"{code.co_filename}:{frame.f_lineno} in {code.co_qualname}"))
        if rank == 0:
            break
    return min(lines, key=lambda line: line[0])[1]


class Reporter:
    """Remembers which places have been reported. Only the watching thread uses it."""

    def __init__(self) -> None:
        self._reported: set[str] = set()

    def report(self, pool: str, queued: int, waits: Iterable[WaitSample], cure: str) -> None:
        lines = Counter(map(waiting_line, waits))
        if lines and lines.keys() <= self._reported:
            return
        if not lines and pool in self._reported:
            return
        self._reported.update(lines or [pool])
        log(
            logging.WARNING,
            "The thread pool %r has stalled: every worker waits for another thread, with %d "
            "queued. A spare thread will run a queued task.%s\n%s",
            pool,
            queued,
            "".join(f"\n  {count} waiting at {line}" for line, count in lines.items()),
            cure,
        )
