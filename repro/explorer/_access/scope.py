"""Whose code is watched: everybody's but the synchronization code that is trusted."""

import re
from enum import Enum
from types import CodeType, FrameType

from repro.explorer._access.lines import dotted_name
from repro.explorer._runtime import is_explorers, is_installed, is_standard, walk_stack

# Modules that synchronize, or that guard their own state and would only add switch points.
_TRUSTED_STANDARD = re.compile(
    r"(threading|_threading_local|queue|concurrent|multiprocessing|zipimport|logging|re|typing)\b"
    r"|importlib($|\._bootstrap)"
)
# The test runner's state is not the program's, and is not put back between runs.
_TRUSTED_INSTALLED = re.compile(r"(_pytest|pluggy|coverage|xdist|execnet)\b")
# Through these a test changes the program's state, as it would through the standard library.
_FIXTURES = ("_pytest.monkeypatch", "_pytest.logging")
# Trusted functions that call the program's own callable, which may be built in, as `log.append` is.
_RUNNERS = (
    "Thread.run",
    "Timer.run",
    "_WorkItem.run",
    "WorkerContext.run",
    "Future._invoke_callbacks",
)
# The library uses these for itself.
_WEAK_CONTAINERS = ("weakref.py", "_weakrefset.py")


class Owner(Enum):
    PROGRAM = "the user's code and installed packages, which are always watched"
    STANDARD = "the standard library, which is watched when it works for the program"
    LIBRARY = "taskgroup and repro, which are watched only to prune, and never split"
    TRUSTED = "code that is never watched"


class Scope:
    """Files whose paths start with one of `library` are the library's.

    Those that start with one of `lock_free` are too, and hand work to threads without a lock.
    """

    def __init__(self, library: tuple[str, ...], lock_free: tuple[str, ...]) -> None:
        self._library = (*library, *lock_free)
        self._lock_free = lock_free
        self._owners: dict[str, Owner] = {}

    def owner(self, file: str) -> Owner:
        if file not in self._owners:
            self._owners[file] = self._classify(file)
        return self._owners[file]

    def _classify(self, file: str) -> Owner:
        if is_explorers(file):
            return Owner.TRUSTED
        if file.startswith(self._library):
            return Owner.LIBRARY
        if is_standard(file):
            is_frozen = file.startswith("<frozen ")
            module = file.removeprefix("<frozen ")[:-1] if is_frozen else dotted_name(file)
            return Owner.TRUSTED if _TRUSTED_STANDARD.match(module) else Owner.STANDARD
        if is_installed(file) and _TRUSTED_INSTALLED.match(module := dotted_name(file)):
            return Owner.STANDARD if module in _FIXTURES else Owner.TRUSTED
        return Owner.PROGRAM

    def is_lock_free(self, code: CodeType) -> bool:
        return code.co_filename.startswith(self._lock_free)

    @staticmethod
    def is_runner(code: CodeType) -> bool:
        return code.co_qualname in _RUNNERS and is_standard(code.co_filename)

    def program_caller(self, frame: FrameType) -> FrameType | None:
        """The frame that called into the standard library, if it did so for the program's sake."""
        if frame.f_code.co_qualname == "finalize.__call__":
            return frame  # The program's callback may be built in.
        in_module = False
        for caller in walk_stack(frame):
            owner = self.owner(caller.f_code.co_filename)
            # `LazyLoader` and `importlib.reload` run a module's body for the program.
            if in_module and owner is Owner.TRUSTED and "importlib" in caller.f_code.co_filename:
                continue
            in_module = caller.f_code.co_name == "<module>" or in_module
            if owner is Owner.LIBRARY:
                return None if frame.f_code.co_filename.endswith(_WEAK_CONTAINERS) else caller
            if owner is not Owner.STANDARD:
                return caller if owner is Owner.PROGRAM or self.is_runner(caller.f_code) else None
        return None
