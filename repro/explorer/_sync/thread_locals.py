"""Dropping a thread's `threading.local` data as it ends, so that finalizers run on that thread.

The interpreter does this when a native thread ends, but the explorer's outlive their runs. So it
keeps a list of the locals: those that the program reached at the start, and those made since.
"""

import gc
import weakref
from _thread import _local, get_ident
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

from repro.explorer._runtime import CONTROLLED
from repro.explorer._sync.patches import Patches, set_attribute


class _Listed(NamedTuple):
    reference: "weakref.ref[_local]"
    earlier: set[int]  # the ids of the threads' dicts that it had when it was listed
    maker: int | None  # the thread whose dict that is, if it was made in a run


_listed: list[_Listed] = []


def _dicts_by_thread(local: _local) -> list[object]:
    tables = (part for part in gc.get_referents(local) if type(part) is dict)
    return [data for table in tables for data in list(table.values()) if type(data) is dict]


def _add(local: Any, maker: int | None) -> None:
    earlier = set(map(id, _dicts_by_thread(local)))
    _listed.append(_Listed(weakref.ref(local), earlier, maker))


def _new(cls: type[_local], *args: object, **kwargs: object) -> _local:
    local = _local.__new__(_local if cls is Local else cls, *args, **kwargs)
    if get_ident() in CONTROLLED:
        _add(local, get_ident())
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
    undo.callback(_listed.clear)
    for cls in _local.__subclasses__():
        if "__new__" not in vars(cls):
            patches.set(cls, "__new__", staticmethod(_new))


def track_among(objects: Iterable[object]) -> None:
    known = {id(entry.reference()) for entry in _listed}
    for each in objects:
        if issubclass(type(each), _local) and id(each) not in known:
            _add(each, None)


def drop_for_this_thread() -> None:
    # Newest first, since a finalizer may still use a library's local.
    for reference, earlier, maker in _listed[::-1]:
        if (local := reference()) is None:
            continue
        # Which dict is this thread's takes long to find out, so first see if any could be.
        used = (data and id(data) not in earlier for data in _dicts_by_thread(local))
        if maker == get_ident() or any(used):
            _data_of(local).clear()


def _data_of(local: _local) -> dict[str, Any]:
    """This thread's data. Asking for it calls `__init__` if there is none, which must not run."""
    cls = type(local)
    with ExitStack() as undo:
        if cls.__init__ is not _local.__init__:
            set_attribute(undo, cls, "__init__", lambda *args, **kwargs: None)
        return _local.__getattribute__(local, "__dict__")  # type: ignore[no-any-return]


def after_run() -> None:
    # A thread of the next run may have the maker's identifier.
    _listed[:] = [entry._replace(maker=None) for entry in _listed if entry.reference() is not None]
