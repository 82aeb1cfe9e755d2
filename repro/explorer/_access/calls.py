"""What a call reads and writes when the code that it runs is built in, and so cannot be watched."""

import _queue
import _thread
import collections
import contextvars
import datetime
import decimal
import functools
import gc
import io
import itertools
import json.encoder
import operator
import re
import struct
import sys
import types
import weakref
from collections.abc import Sequence
from typing import Any

from repro.explorer._access import log_lines
from repro.explorer._access.lifetimes import dereference
from repro.explorer._access.memory import (
    ATOMS,
    CONTAINERS,
    READ,
    RESIZE,
    SEQUENCES,
    WRITE,
    Footprint,
    Memory,
    behind,
    is_builtin,
    mro_of,
)
from repro.explorer._access.trusted import STATE

_CACHED_FUNCTION = type(functools.cache(int))
_PYTHON_CALLABLES = (types.FunctionType, types.MethodType)
_GETTERS = (operator.attrgetter, operator.itemgetter)
_BOUND = (types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)

# Objects whose methods change nothing that another thread can see, or that synchronize.
_INERT: tuple[Any, ...] = (
    *ATOMS,
    *(tuple, frozenset, range, slice, type, property, BaseException, weakref.ref),
    *(re.Pattern, re.Match, struct.Struct, decimal.Decimal, decimal.Context),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
    *(types.FunctionType, types.CodeType, types.FrameType, types.GetSetDescriptorType),
    *(contextvars.ContextVar, contextvars.Context, _thread._local),
    *(_thread.LockType, _thread.RLock, _queue.SimpleQueue),
)
_ATTRIBUTE_CALLS = {
    **dict.fromkeys(("getattr", "hasattr", "__getattribute__"), READ),
    **dict.fromkeys(("setattr", "delattr", "__setattr__", "__delattr__"), WRITE),
}
# Methods of a dict or set whose first argument is the one key that they touch.
_KEYED = {
    **dict.fromkeys(("get", "__getitem__", "__contains__"), READ),
    **dict.fromkeys(("__setitem__", "setdefault", "add", "discard", "remove"), WRITE),
    **dict.fromkeys(("pop", "__delitem__"), RESIZE),
}
_READ_ONLY = {
    *("copy", "count", "index", "keys", "values", "items", "get", "union", "intersection"),
    *("difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint", "getvalue"),
    *("getstate", "tell", "tolist", "tobytes", "decode", "hex", "find", "startswith", "endswith"),
    *("digest", "hexdigest", "__getitem__", "__contains__", "__len__", "__iter__", "__reversed__"),
    *("__eq__", "__ne__", "__repr__", "__str__", "__hash__", "__copy__", "__sizeof__"),
}
# These keep or pass on their arguments, or look only at their types.
_NOT_INSPECTING = (
    *("append", "appendleft", "insert", "partial"),
    *("isinstance", "issubclass", "id", "callable", "type", "super"),
)
# These follow their arguments into what those hold. The second kind also reads their attributes.
_NESTING = ("repr", "ascii")
_READING_ATTRIBUTES = ("dumps", "format", "format_map")
_SETTING_KEYWORDS = ("update", "__init__")
_COPYING = ("__reduce_ex__", "__reduce__", "__getstate__")
_JSON_ENCODER: Any = getattr(json.encoder, "c_make_encoder", None)
# The variables that stand for a class's subclasses, and for the abstract classes that list it.
_SUBCLASSES, _REGISTRATIONS = "<subclasses>", "<registrations>"
_SETTINGS_MODULES = ("sys", "gc", "_locale", "_signal")
_COLLECTOR_SWITCH = {"enable": WRITE, "disable": WRITE, "isenabled": READ}
# Functions that change their first argument.
_MUTATING = re.compile(
    r"_?heap|insort|setitem|delitem|i(add|concat|or|and|sub)$|_remove_dead|_count_elements"
)

_SYSTEM_MODULES = ("posix", "nt", "io", "_io", "fcntl", "_socket", "_winapi", "msvcrt")
_SYSTEM_OBJECTS = ("sqlite3", "socket", "_socket", "ssl", "_ssl")  # by the module of their class
_SYSTEM_READS = re.compile(r"[lf]?stat|listdir|scandir|access|readlink|getcwd|_path_(is|exists)")
_SYSTEM_CONSTANTS = re.compile(
    r"get(pp?id|e?[ug]id|_terminal|host)|fspath|urandom|cpu_count|sched_|strerror|times|uname"
    r"|sysconf|isatty|text_encoding|_path_(norm|split)|inet_|[hn]to[hn]|register_at_fork"
)


def call(
    memory: Memory, callee: Any, arguments: Sequence[Any], keywords: Sequence[str]
) -> Footprint:
    footprint = _call(memory, callee, arguments)
    if keywords and type(callee) in (*_BOUND, *_UNBOUND) and callee.__name__ in _SETTING_KEYWORDS:
        # The dict may hold attributes or globals, whose reads do not count as reading the whole.
        for owner in (callee.__self__,) if type(callee) in _BOUND else arguments[:1]:
            if issubclass(type(owner), dict | types.SimpleNamespace):
                written = (memory.entry(owner, name, WRITE) for name in keywords)
                footprint = [*footprint, *itertools.chain(*written)]
    for each in arguments if footprint else ():
        if type(each) in _PYTHON_CALLABLES:
            memory.calls_back = True  # as `min(table, key=age)` does, halfway through the table
        elif type(each) in _GETTERS:  # It will be applied to the items.
            footprint = [*footprint, *memory.inspect_deeply(arguments, attributes=True)]
    return footprint


def _call(memory: Memory, callee: Any, arguments: Sequence[Any]) -> Footprint:
    kind = type(callee)
    if kind is types.FunctionType:
        is_loggings = callee.__globals__ is log_lines.GLOBALS
        return log_lines.call(memory, callee, arguments) if is_loggings else ()
    if kind is staticmethod and getattr(callee, "__module__", None) == "gc":  # our replacement
        return _function(memory, "gc", callee.__name__, arguments)
    if kind in _UNBOUND:
        return _method(memory, callee.__name__, arguments[0], arguments[1:]) if arguments else ()
    if kind in _BOUND:
        owner = callee.__self__
        if owner is None or type(owner) is types.ModuleType:
            return _function(memory, callee.__module__, callee.__name__, arguments)
        return _method(memory, callee.__name__, owner, arguments)
    if kind is types.MethodType:
        return _call(memory, callee.__func__, (callee.__self__, *arguments))
    if issubclass(kind, weakref.ref):
        return dereference(callee)
    if kind is functools.partial:
        return _call(memory, callee.func, (*callee.args, *arguments))
    if kind is _CACHED_FUNCTION:
        # The standard library caches only what is the same whoever computes it.
        module = str(getattr(callee, "__module__", "")).partition(".")[0]
        if module in sys.stdlib_module_names:
            return ()
        memory.calls_back = True
        return memory.whole(callee, WRITE)
    if callee is str or kind is _JSON_ENCODER:
        return memory.inspect_deeply(arguments)
    if kind is operator.attrgetter:
        return memory.inspect_deeply(arguments, attributes=True)
    if kind is operator.methodcaller and arguments:
        name = callee.__reduce__()[1][:1]
        is_built_in = name and type(getattr(type(arguments[0]), name[0], None)) in _UNBOUND
        return _method(memory, name[0], arguments[0], ()) if is_built_in else ()
    if (callee is map or callee is itertools.starmap) and arguments:
        # Its calls are taken to come now. A Python function's own accesses are watched.
        look = memory.inspect if type(arguments[0]) in _PYTHON_CALLABLES else memory.inspect_deeply
        return [*_call(memory, arguments[0], ()), *look(arguments)]
    if issubclass(kind, type):
        if len(arguments) == 3 and type(arguments[1]) is tuple and issubclass(callee, type):
            return [*_derive(memory, arguments[1]), *memory.inspect(arguments)]
        inspects = is_builtin(callee) or issubclass(callee, (*CONTAINERS, tuple))
        return (
            memory.inspect(arguments) if inspects and callee.__name__ not in _NOT_INSPECTING else ()
        )
    return memory.inspect(arguments) if kind is operator.itemgetter else ()


def _derive(memory: Memory, bases: Sequence[Any]) -> Footprint:
    classes = (base for base in bases if issubclass(type(base), type))
    return [each for base in classes for each in memory.part(base, _SUBCLASSES)]


def _abstract_class(memory: Memory, name: str, abstract: type, subject: Any) -> Footprint:
    """`subject` is registered with an abstract class, or tested against one."""
    kind = type(subject) if name == "_abc_instancecheck" else subject
    if not issubclass(type(kind), type):
        return ()
    if name == "_abc_register":
        return [*memory.part(abstract, _REGISTRATIONS), *memory.part(kind, _REGISTRATIONS)]
    classes = (abstract, *mro_of(kind))
    return [each for cls in classes for each in memory.entry(cls, _REGISTRATIONS, READ)]


def subscript(memory: Memory, holder: Any, key: object, mode: int) -> Footprint:
    kind = type(holder)
    if issubclass(kind, CONTAINERS):
        makes_items = issubclass(kind, collections.defaultdict)
        if makes_items and mode == READ and memory.may_lack(holder, key):
            mode, memory.calls_back = WRITE, True
        return memory.item(holder, key, mode)
    if kind is types.MappingProxyType:
        return memory.inspect((holder,))
    if issubclass(kind, _INERT) or type(getattr(kind, "__getitem__", None)) not in _UNBOUND:
        return ()
    return memory.whole(behind(holder), READ if mode == READ else WRITE)


def _function(memory: Memory, module: str | None, name: str, arguments: Sequence[Any]) -> Footprint:
    if module in _SYSTEM_MODULES:
        if _SYSTEM_CONSTANTS.match(name):
            return ()
        return ((memory.system, READ if _SYSTEM_READS.match(name) else WRITE),)
    if module in _SETTINGS_MODULES and name.startswith(("get", "set")):
        return ((memory.settings, READ if name.startswith("get") else WRITE),)
    if module == "gc" and name in _COLLECTOR_SWITCH:
        return memory.entry(gc, STATE, _COLLECTOR_SWITCH[name])
    if not arguments or name in _NOT_INSPECTING:
        return ()
    first = arguments[0]
    if name in _ATTRIBUTE_CALLS:
        return _method(memory, name, first, arguments[1:])
    if module == "_abc" and len(arguments) == 2:
        return _abstract_class(memory, name, *arguments)
    if name == "__build_class__":
        return _derive(memory, arguments[2:])
    if name == "dir":
        return memory.names(first)
    if name == "vars":
        memory.expose_attributes(first)
    elif name == "next":
        return advance(memory, first)
    elif name == "call" and module == "_operator":
        return _call(memory, first, arguments[1:])
    elif name == "SubElement":
        return _method(memory, "append", first, ())
    elif name == "pack_into":
        return _method(memory, name, struct.Struct, arguments[1:])
    elif name in ("print", "dump"):
        streams = (each for each in (*arguments, sys.stdout) if issubclass(type(each), io.IOBase))
        return [
            *memory.inspect_deeply(arguments, attributes=name == "dump"),
            *_method(memory, "write", next(streams, None), ()),
        ]
    elif name in _NESTING or name in _READING_ATTRIBUTES:
        return memory.inspect_deeply(arguments, attributes=name in _READING_ATTRIBUTES)
    elif issubclass(type(first), CONTAINERS) and _MUTATING.match(name):
        return memory.rewrite(first)
    return memory.inspect(arguments)


def advance(memory: Memory, iterator: object) -> Footprint:
    """Take an item from an iterator that other threads may have too."""
    if type(getattr(type(iterator), "__next__", None)) is not types.WrapperDescriptorType:
        return memory.inspect((iterator,))
    changes = (*memory.whole(iterator, WRITE), *memory.entry(iterator, STATE, WRITE))
    return [*changes, *memory.inspect((iterator,))]


def _method(memory: Memory, name: str, owner: Any, arguments: Sequence[Any]) -> Footprint:
    kind = type(owner)
    if name in _ATTRIBUTE_CALLS:
        named = arguments and type(arguments[0]) is str
        return memory.attribute(owner, arguments[0], _ATTRIBUTE_CALLS[name]) if named else ()
    if name == "__call__" and issubclass(kind, weakref.ref):
        return dereference(owner)
    if name == "__subclasses__":
        return memory.entry(owner, _SUBCLASSES, READ)
    if name in _COPYING:
        memory.expose_attributes(owner)  # The state that it returns may be the object's own dict.
        return memory.whole(owner, READ)
    if kind is str and name in _READING_ATTRIBUTES:
        return memory.inspect_deeply(arguments, attributes=True)
    if issubclass(kind, CONTAINERS):
        if name in _KEYED and arguments and not issubclass(kind, SEQUENCES):
            return memory.item(owner, arguments[0], _KEYED[name])
        if name in _READ_ONLY:
            return memory.inspect((owner, *arguments))
        return memory.rewrite(owner, () if name in _NOT_INSPECTING else arguments)
    if name.endswith("into") and arguments:  # as `readinto` and `pack_into`, which fill a buffer
        return [*_method(memory, "read", owner, ()), *memory.whole(behind(arguments[0]), WRITE)]
    if name == "from_iterable":
        return memory.inspect_deeply(arguments)
    if kind is decimal.Context:
        return memory.entry(owner, STATE, READ)
    if issubclass(kind, _INERT) or hasattr(object, name):
        return memory.inspect(arguments)
    if name == "__next__" or kind is types.GeneratorType:
        return advance(memory, owner)
    if kind is types.MappingProxyType:
        return memory.inspect((owner,))
    is_file = issubclass(kind, io.IOBase) and not issubclass(kind, io.StringIO | io.BytesIO)
    if is_file or kind.__module__ in _SYSTEM_OBJECTS:
        # The order of what is printed is not the program's own data.
        streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        if any(owner is each for each in streams):
            return ()
        return [(memory.system, WRITE), *memory.entry(owner, STATE, WRITE)]
    mode = READ if name in _READ_ONLY else WRITE
    return [
        *memory.whole(behind(owner), mode),
        *memory.entry(owner, STATE, mode),
        *memory.inspect(arguments),
    ]
