"""Dropping a thread's `threading.local` data as it ends, so that finalizers run on that thread.

The interpreter does this when a native thread ends, but the explorer's outlive their runs. So it
keeps a list of the locals: those that the program reached at the start, and those made since.
"""

import gc
import weakref
from _thread import _local, get_ident
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from repro.explorer._runtime import CONTROLLED
from repro.explorer._sync.patches import Patches, set_attribute

# Each local, and how many threads had data in it when it was listed.
_known: list[tuple["weakref.ref[_local]", int]] = []


def _thread_count(local: _local) -> int:
    return sum(len(part) for part in gc.get_referents(local) if type(part) is dict)


def _new(cls: type[_local], *args: object, **kwargs: object) -> _local:
    local = _local.__new__(_local if cls is Local else cls, *args, **kwargs)
    if get_ident() in CONTROLLED:
        _known.append((weakref.ref(local), 0))
    return local


class _LocalType(type):
    """Lets `isinstance(x, threading.local)` hold for the real objects too."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(_local if cls is Local else cls, subclass)


class Local(_local, metaclass=_LocalType):
    """Stands in for `threading.local`, and lists its instances and those of its subclasses."""

    __slots__ = ()
    __new__: Any = _new


REPLACEMENTS: list[tuple[object, object]] = [(_local, Local)]


def install(patches: Patches, undo: ExitStack) -> None:
    undo.callback(_known.clear)
    for cls in _local.__subclasses__():
        if "__new__" not in vars(cls):
            patches.set(cls, "__new__", staticmethod(_new))


def track_among(objects: Iterable[object]) -> None:
    listed = {id(reference()) for reference, _ in _known}
    for each in objects:
        if issubclass(type(each), _local) and id(each) not in listed:
            _known.append((weakref.ref(each), _thread_count(each)))  # type: ignore[arg-type]


def drop_for_this_thread() -> None:
    for reference, threads_before in list(_known):
        local = reference()
        if local is not None and _thread_count(local) > threads_before:
            _data_of(local).clear()


def _data_of(local: _local) -> dict[str, Any]:
    """This thread's data. Asking for it calls `__init__` if there is none, which must not run."""
    cls = type(local)
    with ExitStack() as undo:
        if cls.__init__ is not _local.__init__:
            set_attribute(undo, cls, "__init__", lambda *args, **kwargs: None)
        return _local.__getattribute__(local, "__dict__")  # type: ignore[no-any-return]


def after_run() -> None:
    _known[:] = [entry for entry in _known if entry[0]() is not None]
