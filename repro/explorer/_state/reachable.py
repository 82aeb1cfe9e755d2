"""Finding the objects that a program can reach, and saving the mutable ones.

The search follows closures, attributes, containers and globals. Of the user's function it follows
the globals that the function names. A library's function or class leads to its whole package.

An object is the library's if a library's globals lead to it without passing through the user's
code or an instance of the user's class. Every other object is the user's.
"""

import contextvars
import functools
import gc
import importlib
import logging
import opcode
import os
import sys
import threading
import types
import weakref
from _queue import SimpleQueue
from _thread import _local
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from repro.explorer._runtime import Resource, is_standard, names_in
from repro.explorer._state.accumulators import ACCUMULATOR_TYPES, names_read
from repro.explorer._state.owners import Owners, StateOwner, namespace
from repro.explorer._state.saved import (
    UNSET,
    Saved,
    SavedCache,
    SavedClass,
    SavedDict,
    SavedEnvironment,
    SavedGlobal,
    SavedNames,
    SavedQueue,
    SavedSlots,
    cache_table,
    container_kind,
)

_ATOMS = frozenset({str, bytes, int, float, bool, complex, type(None), types.CodeType})
_ATOMS |= {types.GetSetDescriptorType, types.MemberDescriptorType, types.WrapperDescriptorType}
# Immutable, and written in C: what the garbage collector sees in one is all that it holds.
_TRANSPARENT = (
    *(tuple, frozenset, types.MethodType, types.BuiltinMethodType, functools.partial),
    *(property, staticmethod, classmethod, contextvars.ContextVar),
)
_NOT_ENTERED = (_local, weakref.finalize, logging.FileHandler)
# A caller gives these to a library to gather what it puts out, as `catch_warnings` does.
_OUTPUTS: tuple[type, ...] = (logging.Handler, types.BuiltinMethodType)
if sys.version_info >= (3, 14):  # where it may keep its list in a context variable
    _OUTPUTS += (importlib.import_module("_py_warnings")._Context,)
# A function that mentions one of these may use a global that it does not name.
_ALL_GLOBALS = ("globals", "modules", "eval", "exec", "__globals__")
_CACHE = type(functools.cache(int))
_CELL = (vars(types.CellType)["cell_contents"],)
_DEFAULTS = (vars(types.FunctionType)["__defaults__"],)
_DEFAULT_FACTORY = vars(defaultdict)["default_factory"]
_IMPORT_NAME = opcode.opmap["IMPORT_NAME"]
_HEAP_TYPE = 1 << 9


class _Layout(NamedTuple):
    """How to look into the instances of one class."""

    cls: type  # kept alive, since its id is the key
    owner: StateOwner
    has_dict: bool
    slots: tuple[Any, ...]
    container: type[Saved] | None
    transparent: bool


def _is_a_modules_globals(space: dict[Any, Any]) -> bool:
    name = space.get("__name__")
    module = sys.modules.get(name) if type(name) is str else None
    return issubclass(type(module), types.ModuleType) and namespace(module) is space


class Reachable:
    """The objects found so far. `add` extends the search from more roots.

    `data_only` stops the search at modules, classes and globals, to find what some threads hold.
    """

    def __init__(self, owners: Owners, *, data_only: bool = False) -> None:
        self._owners = owners
        self._data_only = data_only
        self._layouts: dict[int, _Layout] = {}
        self._pending: deque[tuple[Any, object, bool]] = deque()  # object, referrer, the library's
        self._referrers: dict[int, object] = {}
        self._saved: dict[int, list[Saved]] = {}  # by the id of the object
        self._named_globals: set[tuple[int, str]] = set()
        self._new: list[Saved] = []
        self._objects: dict[int, Any] = {}
        # By id: what a library leads to or what needs no second visit, and those of them that are
        # the user's own classes, functions and instances, whoever refers to them.
        self._settled: set[int] = set()
        self._users: set[int] = set()
        self.exclude([sys.modules, sys.path_importer_cache, vars(sys.modules["builtins"]), UNSET])

    def exclude(self, objects: Iterable[object]) -> None:
        """Never look into these."""
        for each in objects:
            self._objects[id(each)] = each
            self._settled.add(id(each))

    def add(self, roots: Iterable[object]) -> tuple[list[object], list[Saved]]:
        """Find what `roots` lead to. Returns the objects that are new, and the copies made."""
        found, self._new = [], []
        self._follow(roots, None, False)
        while self._pending:
            value, referrer, of_library = self._pending.popleft()
            key = id(value)
            if key not in self._objects:
                self._objects[key] = value
                found.append(value)
                self._referrers[key] = referrer
            elif not of_library or key in self._settled:
                continue
            if of_library:
                self._settled.add(key)
            self._visit(value, of_library)
        return found, self._new

    def data(self) -> list[object]:
        """The objects found that are not code."""
        code = (type, types.ModuleType, types.FunctionType)
        return [each for each in self._objects.values() if not issubclass(type(each), code)]

    def __contains__(self, value: object) -> bool:
        return id(value) in self._objects

    def is_librarys(self, saved: Saved) -> bool:
        """Whether the copy is of a library's object, and not of the user's."""
        return id(saved.target) in self._settled and id(saved.target) not in self._users

    def name_of(self, value: object) -> str:
        """A name for reports. The parts of a standard object go by the name of the whole."""
        name = ""
        while (holder := self._referrers.get(id(value))) is not None:
            names = (saved.name_of(value) for saved in self._saved.get(id(holder), ()))
            name = next(filter(None, names), name)
            owner = self._referrers.get(id(holder)) if type(holder) is dict else holder
            if name and isinstance(owner, type | types.ModuleType):
                return f"{owner.__name__}.{name}"
            if name and type(owner).__module__.partition(".")[0] not in sys.stdlib_module_names:
                return f"{type(owner).__name__}.{name}"
            if name and type(holder) is types.FunctionType:
                break
            value = holder
        return name

    def _follow(self, values: Iterable[object], referrer: object, of_library: bool) -> None:
        done = self._settled if of_library else self._objects
        self._pending += [
            (value, referrer, of_library)
            for value in values
            if type(value) not in _ATOMS and id(value) not in done
        ]

    def _save(self, value: object, of_library: bool, *makers: Callable[[Any], Saved]) -> None:
        copies = self._saved.get(id(value))
        if copies is None:
            copies = self._saved[id(value)] = [make(value) for make in makers]
            self._new += copies
        for saved in copies:
            self._follow(saved.contents, value, of_library)

    def _visit(self, value: Any, of_library: bool) -> None:
        kind = type(value)
        if kind is dict and _is_a_modules_globals(value):
            self._visit_globals(value, sys.modules[value["__name__"]])
        elif kind is dict:
            self._save(value, of_library, SavedDict)
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.CellType:
            self._save(value, of_library, functools.partial(SavedSlots, descriptors=_CELL))
        elif value is os.environ:
            self._enter(value, StateOwner.LIBRARY)
            self._save(value, True, SavedEnvironment)
        elif kind is _CACHE:
            self._visit_cache(value)
        elif issubclass(kind, type):
            self._visit_class(value)
        elif issubclass(kind, types.ModuleType):
            self._visit_globals(namespace(value), value)
        elif issubclass(kind, Resource):
            if type(real := getattr(value, "_real", None)) is SimpleQueue:  # It holds the items.
                self._save(real, of_library, SavedQueue)
                self._enter(real, StateOwner.LIBRARY if of_library else StateOwner.USER)
        else:
            self._visit_instance(value, of_library)

    def _enter(self, value: object, owner: StateOwner) -> bool:
        """Whether to look into a module, class or function. Settles whose it is for good."""
        self._settled.add(id(value))
        if owner is StateOwner.USER:
            self._users.add(id(value))
        return owner in (StateOwner.USER, StateOwner.LIBRARY)

    def _visit_globals(self, space: dict[str, Any], referrer: object) -> None:
        if self._data_only or id(space) in self._saved:
            return
        owner = self._owners.of_globals(space)
        self._objects[id(space)] = space
        self._referrers[id(space)] = referrer
        if self._enter(space, owner):
            self._save(space, owner is StateOwner.LIBRARY, SavedDict)
        if owner is StateOwner.LIBRARY:
            self._follow_modules([space["__name__"].partition(".")[0]])
        elif owner is StateOwner.INSTANCES_ONLY:  # Other code may keep something of its own there.
            self._save(space, True, SavedNames)
            public = [value for name, value in list(space.items()) if not name.startswith("_")]
            self._follow((value for value in public if container_kind(type(value))), space, True)

    def _follow_modules(self, names: Iterable[str]) -> None:
        if not self._data_only:
            self._follow(map(sys.modules.get, names), None, False)

    def _visit_class(self, cls: type) -> None:
        if self._data_only or not cls.__flags__ & _HEAP_TYPE:
            return
        owner = self._owners.of_class(cls)
        if self._enter(cls, owner):
            self._save(cls, owner is StateOwner.LIBRARY, SavedClass)
            self._follow([*cls.__bases__, type(cls)], None, False)
        if owner is StateOwner.LIBRARY:
            self._follow_modules([cls.__module__])

    def _visit_function(self, function: types.FunctionType) -> None:
        owner = self._owners.of_globals(function.__globals__)
        of_library = owner is not StateOwner.USER
        if not self._enter(function, owner):
            # A decorator from a module that is left alone may still wrap the program's function.
            self._follow([getattr(function, "__wrapped__", None)], None, False)
            return
        if function.__defaults__:
            self._save(function, of_library, functools.partial(SavedSlots, descriptors=_DEFAULTS))
        parts = [function.__kwdefaults__, vars(function)]
        if not of_library:
            self._follow(parts, function, False)
            self._visit_variables(function)
            return
        code = function.__code__
        if is_standard(code.co_filename):  # None gains an attribute later, and there are thousands.
            parts = list(filter(None, parts))
        self._follow([*parts, *(function.__closure__ or ())], function, True)
        if id(function.__globals__) not in self._saved:
            self._follow_modules([function.__globals__.get("__name__", "")])
        if _IMPORT_NAME in code.co_code[::2]:
            self._follow_modules(sys.modules.keys() & code.co_names)

    def _visit_variables(self, function: types.FunctionType) -> None:
        """The closure and the globals of a function of the user's, but for its accumulators."""
        code, space = function.__code__, function.__globals__

        def matters(name: str, value: object) -> bool:
            return type(value) not in ACCUMULATOR_TYPES or name in names_read(code)

        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if matters(name, SavedSlots(cell, _CELL).contents[0]):
                self._follow([cell], function, False)
        if self._data_only:
            return
        names = names_in(code)
        self._follow_modules(sys.modules.keys() & names)  # It may import them when it is called.
        if not names.isdisjoint(_ALL_GLOBALS):
            self._visit_globals(space, sys.modules.get(space.get("__name__", "")))
        for name in sorted(names):
            if (id(space), name) not in self._named_globals and matters(name, space.get(name)):
                self._named_globals.add((id(space), name))
                saved = SavedGlobal(space, name)
                self._new.append(saved)
                self._saved.setdefault(id(function), []).append(saved)
                self._follow(saved.contents, function, False)

    def _visit_cache(self, function: Any) -> None:
        owner = self._owners.of_globals(getattr(function.__wrapped__, "__globals__", {}))
        if self._enter(function, owner):
            table = cache_table(function)
            self._enter(table, owner)
            self._objects[id(table)] = table
            self._save(function, owner is StateOwner.LIBRARY, SavedCache)
            self._follow(gc.get_referents(function), function, owner is StateOwner.LIBRARY)

    def _visit_instance(self, value: Any, of_library: bool) -> None:
        kind = type(value)
        layout = self._layouts.get(id(kind)) or self._learn_layout(kind)
        is_started = issubclass(kind, threading.Thread) and vars(value).get("_ident") is not None
        if layout.owner is StateOwner.OPAQUE or is_started:
            return
        if layout.owner is StateOwner.USER or issubclass(kind, _OUTPUTS):
            self._enter(value, StateOwner.USER)
            of_library = False
        makers: list[Callable[[Any], Saved]] = [layout.container] if layout.container else []
        if layout.slots:
            makers.append(functools.partial(SavedSlots, descriptors=layout.slots))
        if makers:
            self._save(value, of_library, *makers)
        if layout.has_dict:
            self._follow([object.__getattribute__(value, "__dict__")], value, of_library)
        if kind is contextvars.ContextVar:
            self._follow([value.get(None)], value, of_library)
        if kind is types.MappingProxyType:
            # The dict of a class must be changed only through the class.
            behind = gc.get_referents(value)
            self._follow(
                (d for d in behind if type(d) is dict and "__doc__" not in d), value, of_library
            )
        if layout.transparent:
            self._follow(gc.get_referents(value), value, of_library)

    def _learn_layout(self, kind: type) -> _Layout:
        owner = self._owners.of_class(kind)
        if issubclass(kind, _NOT_ENTERED):
            owner = StateOwner.OPAQUE
        spaces = [vars(base) for base in kind.__mro__]
        slots = tuple(
            member
            for space in spaces
            if "__slots__" in space or space.get("default_factory") is _DEFAULT_FACTORY
            for member in space.values()
            if type(member) is types.MemberDescriptorType
        )
        # A proxy may define `__dict__` as a property, and reading that would run its code.
        accessor = next((space["__dict__"] for space in spaces if "__dict__" in space), None)
        has_dict = type(accessor) in (types.GetSetDescriptorType, types.MemberDescriptorType)
        layout = self._layouts[id(kind)] = _Layout(
            kind, owner, has_dict, slots, container_kind(kind), issubclass(kind, _TRANSPARENT)
        )
        self._follow([kind], None, False)
        return layout
