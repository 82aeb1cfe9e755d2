"""A hash of a stopped program's data, to check that two orders of its steps led to the same state.

It covers each thread's position and variables, the globals of the program's modules, and all that
these refer to. It cannot see the operands of a half-evaluated expression, the globals of standard
or installed modules, or anything outside the process. An object whose state it cannot read gives
no hash at all, and then nothing is pruned.
"""

import collections
import contextvars
import datetime
import decimal
import enum
import functools
import gc
import inspect
import io
import itertools
import logging
import operator
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from repro.explorer._runtime import (
    ControlledThread,
    Option,
    Run,
    is_users,
    names_in,
    program_frames,
)
from repro.explorer._search.operands import holds_operands
from repro.explorer._sync import Lock, RLock, SimpleQueue, Waiter, contents

_MAX_OBJECTS = 20_000
_ATOMS = frozenset({str, bytes, float, complex, range, bool, type(None), type(...)})
# Not the program's data: these attributes of a Thread, and any named `_explored_...`.
_BOOKKEEPING = frozenset(
    {"_ident", "_native_id", "_stderr", "_invoke_excepthook"}
    | {"_handle", "_os_thread_handle", "_started"}
)

_ITERABLES: tuple[Any, ...] = ([], (), range(0), "", {}, set(), {}.items(), {}.values())
_TUPLE_FIELD = type(vars(Option)["cost"])

# An object's state, as the values and objects that it consists of.
Reader = Callable[[Any], Iterable[object]]


class _Opaque(Exception):
    pass


def _nothing(value: object) -> Iterable[object]:
    return ()


def _text(value: object) -> Iterable[object]:
    return (repr(value),)


def _items(mapping: Any) -> Iterable[object]:
    return itertools.chain.from_iterable(mapping.items())


def _iterator(value: Any) -> Iterable[object]:
    return operator.length_hint(value), *gc.get_referents(value)


def _generator(value: Any) -> Iterable[object]:
    # While it runs, its frame is on a thread's stack.
    return value.gi_frame and value.gi_frame.f_lasti, *gc.get_referents(value)


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> tuple[str, ...]:
    return tuple(sorted(names_in(code)))


def _lock(value: Any) -> Iterable[object]:
    return (value.owner, value.depth) if value.owner and value.run.outcome is None else ()


def _each(reader: Reader, *kinds: type) -> dict[type, Reader]:
    return dict.fromkeys(kinds, reader)


_READERS: dict[type, Reader] = {
    **_each(list, list, tuple, set, frozenset, collections.deque),
    **_each(_items, dict, collections.OrderedDict, collections.defaultdict),
    **_each(_items, types.MappingProxyType, contextvars.Context),
    **_each(_text, itertools.count, bytearray, re.Pattern, decimal.Decimal, slice),
    **_each(_text, datetime.date, datetime.datetime, datetime.timedelta, int, str, float),
    **_each(_iterator, *(type(iter(each)) for each in _ITERABLES)),
    **_each(
        gc.get_referents, types.MethodType, types.CellType, functools.partial, map, zip, filter
    ),
    **_each(gc.get_referents, threading.local, property, staticmethod, classmethod),
    **_each(gc.get_referents, type(functools.cache(int)), enumerate, itertools.chain),
    **_each(
        lambda value: (value.__name__, value.__self__), types.BuiltinMethodType, type("".__add__)
    ),
    **_each(_text, types.WrapperDescriptorType, types.MethodDescriptorType),
    **_each(_nothing, object, types.TracebackType, types.FrameType),
    **_each(_nothing, contextvars.ContextVar, contextvars.Token, logging.Logger, io.TextIOWrapper),
    **_each(_nothing, types.MemberDescriptorType, types.GetSetDescriptorType, types.UnionType),
    **_each(_nothing, types.GenericAlias, _TUPLE_FIELD, Lock.real_type, RLock.real_type),
    **_each(_lock, Lock, RLock),
    SimpleQueue: contents,
    Waiter: lambda waiter: (waiter.notified,),
    ControlledThread: lambda thread: (thread.index,),
    io.StringIO: lambda text: (text.getvalue(),),
    weakref.ref: lambda reference: (reference(),),
    types.CodeType: lambda code: (code.co_qualname, code.co_firstlineno),
    types.GeneratorType: _generator,
    types.SimpleNamespace: lambda space: _items(vars(space)),
}


def _reader_for(kind: type, known: dict[type, Reader]) -> Reader:
    """For a class written in Python: its attributes, and the state of the base that it extends."""
    if kind.__module__ in ("typing", "__future__", "_typing"):
        return _nothing
    if issubclass(kind, enum.Enum):
        return _text
    if issubclass(kind, BaseException):
        return gc.get_referents
    slots: list[Any] = []
    for base in kind.__mro__:
        if base in known:
            break
        members = vars(base).values()
        if base.__module__ not in ("typing", "_typing") and any(
            type(m) in (types.MethodDescriptorType, types.BuiltinMethodType, type(int.__add__))
            for m in members
        ):
            raise _Opaque
        slots += [member for member in members if type(member) is types.MemberDescriptorType]
    inherited = known[base]
    if base in (type, logging.Logger, threading.local):
        return inherited

    def read(value: Any) -> Iterable[object]:
        parts: list[object] = [kind, *inherited(value)]
        for slot in slots:
            try:
                parts.append(slot.__get__(value))
            except AttributeError:
                parts.append(...)
        if kind.__dictoffset__:
            for name, each in object.__getattribute__(value, "__dict__").items():
                if name not in _BOOKKEEPING and not name.startswith("_explored_"):
                    parts += name, each
        return parts

    return read


class Fingerprints:
    """Files that start with one of `library` count as installed."""

    def __init__(self, library: tuple[str, ...]) -> None:
        self._library = library
        self._lasting = {
            **_READERS,
            types.FunctionType: self._function,
            types.ModuleType: self._module,
            type: self._class,
        }
        self._standard: dict[type, Reader] = {}
        self._readers = self._lasting
        self._run: Run | None = None
        self._own: dict[object, bool] = {}
        self.files: set[str] = set()  # in which a thread other than the first has stood
        self.holding: set[ControlledThread] = (
            set()
        )  # operands in their own code, at the latest fingerprint

    def _is_own(self, file: object) -> bool:
        if file not in self._own:
            self._own[file] = isinstance(file, str) and is_users(file, self._library)
        return self._own[file]

    def _globals(self, code: types.CodeType, space: dict[str, object]) -> Iterable[object]:
        return map(space.get, _names(code)) if self._is_own(code.co_filename) else ()

    def _function(self, value: Any) -> Iterable[object]:
        parts = value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__
        named = self._globals(value.__code__, value.__globals__)
        return value.__qualname__, *filter(None, parts), *named

    def _module(self, value: Any) -> Iterable[object]:
        space = object.__getattribute__(value, "__dict__")
        if not self._is_own(space.get("__file__")):
            return ()
        return [each for name, each in space.items() if name.isidentifier() and name[:2] != "__"]

    def _class(self, value: Any) -> Iterable[object]:
        if not self._is_own(getattr(sys.modules.get(value.__module__), "__file__", None)):
            return (value.__qualname__,)
        members = [
            each
            for name, each in vars(value).items()
            if type(each) is types.FunctionType or (name[:2] != "__" and name != "_abc_impl")
        ]
        return value.__qualname__, *value.__bases__, *members

    def of(self, run: Run) -> int | None:
        if run is not self._run:  # The program may define its classes anew in each run.
            self._run, self._readers = run, self._lasting | self._standard
        try:
            return self._hash(self._roots(run), {a.ident: -a.index for a in run.threads})
        except _Opaque:
            return None

    def _roots(self, run: Run) -> list[object]:
        roots: list[object] = []
        tops = sys._current_frames()
        self.holding.clear()
        for thread in run.threads:
            roots.append(thread.thread_object)
            for frame in () if thread.done else program_frames(tops.get(thread.ident)):
                code = frame.f_code
                variables = frame.f_locals
                if self._is_own(code.co_filename) and holds_operands(code, frame.f_lasti):
                    self.holding.add(thread)
                if thread.index:
                    self.files.add(code.co_filename)
                roots += code.co_qualname, frame.f_lasti, *self._globals(code, frame.f_globals)
                if code.co_flags & inspect.CO_OPTIMIZED:
                    roots += _items(variables)
                    if type(variables) is dict:
                        variables.clear()  # Before 3.13 a copy, which would keep objects alive.
        return roots

    def _hash(self, pending: list[Any], threads: dict[int, int]) -> int:
        seen: dict[int, int] = {}
        flat: list[object] = []
        for value in pending:  # grows as it is read, and keeps every id in `seen` alive
            kind = type(value)
            if kind in _ATOMS:
                flat.append(value if kind is str else repr(value))
            elif kind is int:
                flat.append(hex(threads.get(value, value)))  # as text, since -1 and -2 hash alike
            elif id(value) in seen:
                flat.append(seen[id(value)])
            elif len(seen) > _MAX_OBJECTS:
                raise _Opaque
            else:
                seen[id(value)] = len(seen)
                reader = self._readers.get(kind)
                if reader is None:
                    reader = self._readers[kind] = _reader_for(kind, self._lasting)
                    if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
                        self._standard[kind] = reader
                pending += reader(value)
                flat += kind.__name__, len(pending)
        return hash(tuple(flat))
