"""Files that one run leaves for the next, and on whose existence threads have decided something.

Only the first run would see the race to create such a file. An empty one is removed again, as that
loses nothing. Any other makes the search inconclusive.
"""

import os
import stat
from collections import defaultdict
from contextlib import suppress
from typing import Any

from repro.explorer._runtime import ControlledThread, Unexplored

# In a dict, where the search for aliases does not look.
_REAL: dict[str, Any] = {"lstat": os.lstat, "rmdir": os.rmdir, "unlink": os.unlink}
_REASON = (
    "threads share a file that an earlier schedule created or removed, at {}. Keep it in a "
    "temporary folder that is made inside the function."
)


def _status(path: str) -> os.stat_result | None:
    try:
        return _REAL["lstat"](path)  # type: ignore[no-any-return]
    except (OSError, ValueError):
        return None


class Leftovers:
    def __init__(self) -> None:
        # Of the paths that threads have used in this run: whether each existed at first, who used
        # it, and those whose existence one of them has asked after.
        self._existed: dict[str, bool] = {}
        self._users: defaultdict[str, set[int]] = defaultdict(set)
        self._asked: set[str] = set()
        self._left: dict[str, bool] = {}  # by earlier runs: whether each should exist

    def note(self, me: ControlledThread, file: object, asks: bool) -> None:
        """`me` is about to act on `file`, while other threads live."""
        if not isinstance(file, str | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(file))
        if path not in self._existed:
            exists = self._existed[path] = _status(path) is not None
            if self._left.get(path, exists) != exists:
                me.run.watched.add(Unexplored.here(_REASON))
                self._left.clear()
        self._users[path].add(me.index)
        if asks:
            self._asked.add(path)

    def before_run(self) -> None:
        for path in sorted(self._asked, reverse=True):  # a folder's contents first
            status, existed = _status(path), self._existed[path]
            if len(self._users[path]) > 1 and (status is not None) != existed:
                self._left[path] = existed
                with suppress(OSError):
                    if status is not None and stat.S_ISDIR(status.st_mode):
                        _REAL["rmdir"](path)
                    elif status is not None and stat.S_ISREG(status.st_mode) and not status.st_size:
                        _REAL["unlink"](path)
        self._existed.clear()
        self._users.clear()
        self._asked.clear()
