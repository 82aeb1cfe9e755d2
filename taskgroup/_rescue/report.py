"""The warning that the first rescue at each place logs."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable

from taskgroup._stalls import WaitSample

LOGGER = logging.getLogger("taskgroup")
_INSTALLED = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))
_NOT_THE_USERS = {*sys.stdlib_module_names, "taskgroup"}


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
        LOGGER.warning(
            "The thread pool %r has stalled: every worker waits for another thread, with %d "
            "queued. A spare thread will run a queued task.%s\n%s",
            pool,
            queued,
            "".join(f"\n  {count} waiting at {line}" for line, count in lines.items()),
            cure,
        )
