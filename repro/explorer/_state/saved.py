"""Shallow copies of mutable objects, which can be compared with the object and written back.

Objects are restored in place, so every reference to one stays valid. Contents are compared by
identity, and read through the built-in base class, so that none of the program's code runs.
"""

import _socket
import gc
import os
import sys
from _queue import SimpleQueue
from array import array
from collections import OrderedDict, deque
from contextlib import suppress
from operator import is_
from typing import Any

Contents = tuple[Any, ...]
UNSET: Any = object()  # stands for an empty cell or slot, or for a name that is not bound
_CLASS_DICT = vars(type)["__dict__"]


def same(first: Contents, second: Contents) -> bool:
    return len(first) == len(second) and all(map(is_, first, second))


class Saved:
    """What `target` contained when it was saved. A subclass knows one kind of target."""

    __slots__ = ("contents", "target")

    def __init__(self, target: Any) -> None:
        self.target = target
        self.contents = self.read()

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, contents: Contents) -> None:
        raise NotImplementedError

    def is_writable(self) -> bool:
        """Whether `write` gives the target just the contents that it is passed."""
        return True

    def has_changed(self) -> bool:
        return not same(self.read(), self.contents)

    def restore(self) -> bool:
        """Put the contents back. False if that could only be done approximately."""
        if self.has_changed():
            self.write(self.contents)
        return True

    def keep_change(self, before: Contents, after: Contents) -> None:
        """Make the change from `before` to `after`, and no earlier one, part of what is saved."""
        triples = zip(self.contents, before, after, strict=True)
        self.contents = tuple(saved if old is new else new for saved, old, new in triples)

    def name_of(self, value: object) -> str | None:
        """The name under which the target holds `value`, if it has one."""
        return None


class SavedDict(Saved):
    """The contents are the keys and then the values."""

    __slots__ = ()
    _base: Any = dict

    def read(self) -> Contents:
        # A copy is made in one go, though a thread from before the session may be adding to it.
        items = self.target.copy() if type(self.target) is dict else self.target
        return *dict.keys(items), *dict.values(items)

    def write(self, contents: Contents) -> None:
        # Never emptied first: it may be a module's globals, which another thread is reading.
        base, target, wanted = self._base, self.target, _as_dict(contents)
        for key in [key for key in base.keys(target) if key not in wanted]:
            base.__delitem__(target, key)
        for key, value in wanted.items():
            base.__setitem__(target, key, value)
        if not same(tuple(base.keys(target)), tuple(wanted)):
            for key, value in wanted.items():
                base.__delitem__(target, key)
                base.__setitem__(target, key, value)

    def keep_change(self, before: Contents, after: Contents) -> None:
        old, new = _as_dict(before), _as_dict(after)
        kept = {k: v for k, v in _as_dict(self.contents).items() if k in new or k not in old}
        kept.update({k: v for k, v in new.items() if old.get(k, UNSET) is not v})
        self.contents = *kept, *kept.values()

    def name_of(self, value: object) -> str | None:
        named = (k for k, v in _as_dict(self.contents).items() if v is value and type(k) is str)
        return next(named, None)


def _as_dict(contents: Contents) -> dict[Any, Any]:
    half = len(contents) // 2
    return dict(zip(contents[:half], contents[half:], strict=True))


class _SavedOrderedDict(SavedDict):
    __slots__ = ()
    _base = OrderedDict

    def read(self) -> Contents:
        # OrderedDict.values would call a subclass's __getitem__.
        keys = tuple(OrderedDict.keys(self.target))
        return *keys, *(dict.get(self.target, key) for key in keys)


class SavedEnvironment(SavedDict):
    """`os.environ`, which has to pass each change on to the operating system."""

    __slots__ = ()

    def read(self) -> Contents:
        return *self.target._data, *self.target._data.values()

    def write(self, contents: Contents) -> None:
        environ, wanted = self.target, _as_dict(contents)
        for key in environ._data.keys() - wanted.keys():
            del environ[environ.decodekey(key)]
        for key, value in wanted.items():
            if environ._data.get(key) != value:
                environ[environ.decodekey(key)] = environ.decodevalue(value)
        SavedDict(environ._data).write(contents)  # the same objects, to compare as unchanged


class SavedClass(SavedDict):
    __slots__ = ()

    def read(self) -> Contents:
        space = _CLASS_DICT.__get__(self.target)
        return *space, *space.values()

    def has_changed(self) -> bool:
        # A class attribute that was deleted and set again cannot get its place in the order back.
        if not super().has_changed():
            return False
        now, saved = _as_dict(self.read()), _as_dict(self.contents)
        return now.keys() != saved.keys() or any(now[key] is not saved[key] for key in saved)

    def write(self, contents: Contents) -> None:
        now, wanted = _as_dict(self.read()), _as_dict(contents)
        for key in now.keys() | wanted.keys():
            with suppress(AttributeError, TypeError):  # a class that cannot be changed
                if key not in wanted:
                    type.__delattr__(self.target, key)
                elif now.get(key, UNSET) is not wanted[key]:
                    type.__setattr__(self.target, key, wanted[key])


class _SavedList(Saved):
    __slots__ = ()
    _base: Any = list

    def read(self) -> Contents:
        return tuple(self._base.__iter__(self.target))

    def write(self, contents: Contents) -> None:
        list.__setitem__(self.target, slice(None), contents)

    def keep_change(self, before: Contents, after: Contents) -> None:
        # What is in both and was not saved, the run added earlier.
        earlier = set(map(id, before)) - set(map(id, self.contents))
        known = {*map(id, before), *map(id, after)}
        removed_earlier = (item for item in self.contents if id(item) not in known)
        self.contents = *removed_earlier, *(item for item in after if id(item) not in earlier)


class SavedNames(_SavedList):
    """The names in a module's globals. Restoring removes those that were added, and no more."""

    __slots__ = ()
    _base = dict

    def has_changed(self) -> bool:
        return super().has_changed() and bool(self.target.keys() - self.contents)

    def write(self, contents: Contents) -> None:
        for name in self.target.keys() - contents:
            del self.target[name]


class _SavedDeque(_SavedList):
    __slots__ = ()
    _base = deque

    def write(self, contents: Contents) -> None:
        deque.clear(self.target)
        deque.extend(self.target, contents)


class _SavedSet(_SavedList):
    __slots__ = ()
    _base = set

    def has_changed(self) -> bool:
        return super().has_changed() and set(map(id, self.read())) != set(map(id, self.contents))

    def write(self, contents: Contents) -> None:
        set.clear(self.target)
        set.update(self.target, contents)


class SavedQueue(_SavedList):
    __slots__ = ()

    def read(self) -> Contents:
        return tuple(queue_items(self.target))

    def write(self, contents: Contents) -> None:
        while not self.target.empty():
            self.target.get_nowait()
        for item in contents:
            self.target.put(item)


def queue_items(queue: Any) -> list[Any]:
    """The items of a real SimpleQueue that nobody is using, which keeps them."""
    items = [SimpleQueue.get_nowait(queue) for _ in range(SimpleQueue.qsize(queue))]
    for item in items:
        SimpleQueue.put(queue, item)
    return items


class _SavedValue(Saved):
    """State that is read as a new object each time, and so is compared by equality."""

    __slots__ = ()

    def value(self) -> object:
        raise NotImplementedError

    def read(self) -> Contents:
        now, saved = (self.value(),), getattr(self, "contents", ())
        return saved if now == saved else now


class _SavedBuffer(_SavedValue):
    __slots__ = ()

    def value(self) -> bytes:
        return memoryview(self.target).tobytes()

    def write(self, contents: Contents) -> None:
        target = self.target
        with suppress(BufferError):  # A view that a run has left keeps it at its size.
            if issubclass(type(target), array):
                array.__setitem__(target, slice(None), array(target.typecode, contents[0]))
            else:
                bytearray.__setitem__(target, slice(None), contents[0])


# How to read and to write each.
SETTINGS = (
    (os.getcwd, os.chdir),
    (sys.getrecursionlimit, sys.setrecursionlimit),
    (_socket.getdefaulttimeout, _socket.setdefaulttimeout),
)


class SavedSetting(_SavedValue):
    """One of `SETTINGS`. The working directory may have been removed, and is then left alone."""

    __slots__ = ()

    def value(self) -> object:
        with suppress(OSError):
            return self.target[0]()
        return ""

    def write(self, contents: Contents) -> None:
        with suppress(OSError):
            self.target[1](contents[0])


_CONTAINERS: dict[type, type[Saved]] = {
    OrderedDict: _SavedOrderedDict,
    dict: SavedDict,
    list: _SavedList,
    deque: _SavedDeque,
    set: _SavedSet,
    SimpleQueue: SavedQueue,
    bytearray: _SavedBuffer,
    array: _SavedBuffer,
}


def container_kind(cls: type) -> type[Saved] | None:
    """What saves the items of an instance of `cls`, if it is a mutable built-in container."""
    return next((saved for base, saved in _CONTAINERS.items() if issubclass(cls, base)), None)


def save_container(target: object) -> Saved | None:
    kind = container_kind(type(target))
    return None if kind is None else kind(target)


class SavedSlots(Saved):
    """Attributes that are kept by descriptors: slots, a cell's value, a function's defaults."""

    __slots__ = ("_descriptors",)

    def __init__(self, target: object, descriptors: tuple[Any, ...]) -> None:
        self._descriptors = descriptors
        super().__init__(target)

    def read(self) -> Contents:
        values = []
        for descriptor in self._descriptors:
            try:
                values.append(descriptor.__get__(self.target))
            except (AttributeError, ValueError):
                values.append(UNSET)
        return tuple(values)

    def write(self, contents: Contents) -> None:
        for descriptor, now, value in zip(self._descriptors, self.read(), contents, strict=True):
            if value is not UNSET:
                descriptor.__set__(self.target, value)
            elif now is not UNSET:
                descriptor.__delete__(self.target)

    def name_of(self, value: object) -> str | None:
        pairs = zip(self._descriptors, self.contents, strict=True)
        return next((str(each.__name__) for each, held in pairs if held is value), None)


class SavedGlobal(Saved):
    """One name in a module's globals."""

    __slots__ = ("_name",)

    def __init__(self, space: dict[str, Any], name: str) -> None:
        self._name = name
        super().__init__(space)

    def read(self) -> Contents:
        return (self.target.get(self._name, UNSET),)

    def write(self, contents: Contents) -> None:
        if contents[0] is UNSET:
            self.target.pop(self._name, None)
        else:
            self.target[self._name] = contents[0]

    def name_of(self, value: object) -> str | None:
        return self._name


def cache_table(function: Any) -> dict[Any, Any]:
    """The dict in which a `functools.lru_cache` keeps its entries."""
    tables = [each for each in gc.get_referents(function) if type(each) is dict]
    return next(each for each in reversed(tables) if each is not vars(function))


class SavedCache(SavedDict):
    """A `functools.lru_cache`. One with a size limit links its entries in C, so it can only be
    emptied, which is exact if it began empty."""

    __slots__ = ("_function",)

    def __init__(self, function: Any) -> None:
        self._function = function
        super().__init__(cache_table(function))

    def is_writable(self) -> bool:
        return self._function.cache_info().maxsize is None

    def write(self, contents: Contents) -> None:
        if self.is_writable():
            super().write(contents)
        else:
            self._function.cache_clear()

    def restore(self) -> bool:
        if self.contents and not self.is_writable() and self.has_changed():
            self.contents = ()
            self.write(())
            return False
        return super().restore()
