"""Operations on files as steps, so that a search finds races such as checking and then creating.

They are steps only while more than one thread lives. Reading is a choice only once some run has
changed a file at such a time.
"""

import io
import os
import sys
import traceback
from _thread import get_ident
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from repro.explorer._runtime import (
    CONTROLLED,
    ControlledThread,
    Op,
    Resource,
    Run,
    is_explorers,
    is_standard,
)
from repro.explorer._sync import threads
from repro.explorer._sync.leftovers import Leftovers

# In `Run.watched` once a file has been changed while another thread lived.
_CHANGED = "a change to a file"
_READING = ("stat", "lstat", "access", "listdir", "scandir")
_TWO_PATHS = ("rename", "replace", "link", "symlink")
_CHANGING = ("mkdir", "rmdir", "remove", "unlink", *_TWO_PATHS)
# They keep caches, so what they look at depends on what the process did before.
_FINDERS = "<frozen importlib._bootstrap_external>"
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT


def _caller() -> ControlledThread | None:
    """The calling thread, if its operation is to be a step. The explorer's own are not."""
    me = CONTROLLED.get(get_ident())
    if me is None or me.atomic or len(me.run.live) == 1:
        return None
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
    outer = next(
        file for file in files if file == _FINDERS or (file != __file__ and not is_standard(file))
    )
    if outer == _FINDERS:
        return None
    # A thread whose target is a standard function has only the frames that started it.
    return me if outer == threads.__file__ or not is_explorers(outer) else None


def _step(me: ControlledThread, changes: bool) -> None:
    if changes:
        me.run.watched.add(_CHANGED)
    me.run.step(me, Op.EXTERNAL, me, None, None, _CHANGED in me.run.watched)


def _is_constant(path: object) -> bool:
    """Source files and time zones are read, or not, depending on what the process did before."""
    return type(path) is str and (path.endswith(".py") or f"{os.sep}zoneinfo" in path)


class _Operation:
    """Stands in for a built-in function. It equals the real one, for `os.supports_dir_fd`."""

    leftovers: Leftovers

    def __init__(self, real: Callable[..., Any], changes: Callable[..., bool]) -> None:
        self.__wrapped__ = real
        self._changes = changes

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (me := _caller()) is None:
            return self.__wrapped__(*args, **kwargs)
        return self._perform(me, args, kwargs)

    def _perform(self, me: ControlledThread, args: Any, kwargs: Any) -> Any:
        changes = self._changes(*args, **kwargs)
        if changes or not (args and _is_constant(args[0])):
            _step(me, changes)
            name = self.__wrapped__.__name__
            if not any(key.endswith("dir_fd") and kwargs[key] is not None for key in kwargs):
                for file in args[: 2 if name in _TWO_PATHS else 1]:
                    self.leftovers.note(me, file, asks=not changes or name == "mkdir")
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


class _Open(_Operation):
    """Another thread may find the file just after it was created or emptied."""

    def _perform(self, me: ControlledThread, args: Any, kwargs: Any) -> Any:
        opened = super()._perform(me, args, kwargs)
        try:
            if self._changes(*args, **kwargs):
                _step(me, True)
        except BaseException:  # The run has ended, and nobody else can close it.
            os.close(opened) if type(opened) is int else opened.close()
            raise
        return opened


def _opens_to_write(file: object = None, mode: object = "r", *args: Any, **kwargs: Any) -> bool:
    return type(mode) is str and not set(mode).isdisjoint("wax+")


def _has_write_flags(path: object = None, flags: object = 0, *args: Any, **kwargs: Any) -> bool:
    return isinstance(flags, int) and bool(flags & _WRITE_FLAGS)


def replacements(leftovers: Leftovers) -> list[tuple[object, object]]:
    reading = [getattr(os, name) for name in _READING]
    # On Windows these are written in C, and do not call `os.stat`.
    reading += [os.path.exists, os.path.isdir, os.path.isfile]
    operations = [
        *(_Operation(real, lambda *args, **kwargs: False) for real in reading),
        *(_Operation(getattr(os, name), lambda *args, **kwargs: True) for name in _CHANGING),
        _Open(io.open, _opens_to_write),
        _Open(os.open, _has_write_flags),
        *_file_locks(),
    ]
    for each in operations:
        each.leftovers = leftovers
    # One that a test has replaced, as with a mock, stays as the test left it.
    return [
        (op.__wrapped__, op) for op in operations if type(op.__wrapped__) is BuiltinFunctionType
    ]


if sys.platform == "win32":
    import msvcrt

    def _file_locks() -> list[_Operation]:
        return [_Operation(msvcrt.locking, lambda *args: True)]

else:
    import fcntl

    class _FileLock(Resource):
        """A file that a thread of this run has locked."""

        def __init__(self, me: ControlledThread) -> None:
            self.run: Run = me.run
            self.locker = me  # the latest
            self.label = "on a file"
            if me.run.naming is not None:
                me.run.naming(self, "the lock")

        def holder(self) -> ControlledThread | None:
            return self.locker

    class _Flock(_Operation):
        """`fcntl.flock`, which unlike `lockf` makes one thread wait for another."""

        def __init__(self) -> None:
            super().__init__(fcntl.flock, lambda *args: True)
            self._locks: dict[tuple[int, int], _FileLock] = {}  # by device and inode

        def __call__(self, file: Any, operation: int, /) -> None:
            me = CONTROLLED.get(get_ident())
            if me is None or operation & fcntl.LOCK_UN:
                return super().__call__(file, operation)  # type: ignore[no-any-return]
            status = os.fstat(file if isinstance(file, int) else file.fileno())
            key = status.st_dev, status.st_ino
            if _caller() is not None:
                _step(me, True)
            lock = self._locks.get(key)
            # A lock that no thread here took is another process's, and the real call waits for it.
            if lock is not None and lock.run is me.run and not operation & fcntl.LOCK_NB:
                me.run.step(me, Op.ACQUIRE, lock, lambda: self._is_free(file, operation))
            self.__wrapped__(file, operation)
            if lock is None or lock.run is not me.run:
                self._locks = {k: each for k, each in self._locks.items() if each.run is me.run}
                lock = self._locks[key] = _FileLock(me)
            lock.locker = me
            return None

        def _is_free(self, file: Any, operation: int) -> bool:
            """Closing a file unlocks it too, so only trying can tell."""
            try:
                self.__wrapped__(file, operation | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            except (OSError, ValueError):  # Let the real call raise it, on its own thread.
                return True
            self.__wrapped__(file, fcntl.LOCK_UN)
            return True

    def _file_locks() -> list[_Operation]:
        return [_Flock()]
