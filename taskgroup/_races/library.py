"""What the check knows of code that it does not follow. The rest is taken to be safe to call."""

import sys
from collections import deque
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType

from taskgroup._races import callbacks, conditions, indexes, locks, objects, peek, writes
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.heap import ANY, FILLED, LOCKS, ORIGINAL, VALUE
from taskgroup._races.indexes import EVERY, VARIES
from taskgroup._races.values import (
    OPAQUE,
    Arguments,
    Atom,
    Bound,
    Cell,
    Literal,
    Live,
    LocalRef,
    LockGuard,
    LockName,
    SharedRef,
    Slice,
    Super,
    Value,
    only,
    share,
    union,
)

_PURE = frozenset({"len", "int", "abs", "round", "bool", "float", "ord", "hash"})
_REDUCE = frozenset({"sum", "min", "max", "any", "all"})
_COPY = frozenset({"list", "tuple", "set", "frozenset", "sorted", "reversed", "iter", "deque"})
# These may be given a function, and do not call it.
_ONLY_LOOK = frozenset({"callable", "print", "get_type_hints", "update_wrapper", "wraps"})
_NEW_LOCK = frozenset(
    {"Lock", "RLock", "allocate_lock", "lock", "Condition", "Semaphore", "BoundedSemaphore"}
)


def module(name: str) -> Value:
    return (share(name, sys.modules.get(name, peek.MISSING))._replace(imported=True),)


def make_dict(frame: AbstractFrame, entries: Iterable[tuple[Value, Value]]) -> Value:
    made = frame.heap.make(frame.site(), dict, {})
    for key, value in entries:
        writes.store(frame, made, key, value)
        frame.heap.set(frame.site(), FILLED, (Literal(True),))
    return made


def copy_entries(frame: AbstractFrame, site: int, source: Value) -> None:
    for atom in source:
        if isinstance(atom, LocalRef) and objects.is_kind(atom, dict):
            frame.heap.objects[site] = {**frame.heap.fields(site), **frame.heap.fields(atom.site)}
        elif isinstance(atom, SharedRef) and objects.is_kind(atom, dict):
            frame.heap.add(site, ANY, objects.any_slot(frame, atom))
        else:
            frame.heap.add(site, ANY, (OPAQUE,))


def shallow_copy(frame: AbstractFrame, original: SharedRef) -> Value:
    if objects.is_kind(original, dict, list, deque):
        return objects.collection(frame, objects.any_slot(frame, original), original.kind.object)
    return frame.heap.make(frame.site(), original.kind.object, {ORIGINAL: (original,)})


def enter(frame: AbstractFrame, manager: Value) -> tuple[frozenset[LockName], Value]:
    """The locks that `with manager as result:` holds, and the result."""
    taken: frozenset[LockName] = frozenset()
    results: list[Value] = []
    for atom in manager:
        taken |= locks.locks_of(atom)
        if method := objects.special(frame, atom, "__enter__"):
            before = frame.state.acquired
            results.append(frame.call(method))
            taken |= frame.state.acquired - before
            frame.state.acquired = before
        elif isinstance(atom, LocalRef) and (guards := frame.heap.get(atom.site, LOCKS)):
            taken = taken.union(*map(locks.locks_of, guards))  # a `contextmanager` generator
            results.append(frame.heap.elements(atom.site))
        else:
            results.append((atom,))
    return taken, union(results) or (OPAQUE,)


def call_unknown(frame: AbstractFrame, callee: Atom, arguments: Arguments, name: str = "") -> Value:
    """A call whose result is a new object, as far as anyone knows."""
    if isinstance(callee, SharedRef) and not name:
        name = callee.name.rpartition(".")[2]
    results = callbacks.call_back(frame, name, arguments, is_loop=False)
    given = [value for value in arguments.values() if value]
    if isinstance(callee, SharedRef) and locks.sounds_like_a_lock(name) and name not in _NEW_LOCK:
        keyed = indexes.spread_of([*callee.keys, *map(indexes.term, given)]) > EVERY
        return (LockGuard(frozenset({LockName(callee.name, keyed)})),)  # `counter.get_lock()`
    match name, arguments.positional:
        case ("shuffle", [*_, sequence]) | ("insort_left" | "insort_right", [sequence, *_]):
            writes.mutate(frame, *sequence)
    out = dict(arguments.keywords).get("out", ())
    writes.mutate(frame, *filter(objects.is_array, out))
    result = indexes.derive(VARIES, name, *map(indexes.term, [(callee,), *given]))
    held = (*(atom for atom in union(given) if isinstance(atom, LocalRef)), *results)
    return (result._replace(sources=result.sources | frame.heap.sources(held)),)


def call_function(frame: AbstractFrame, callee: SharedRef, arguments: Arguments) -> Value:
    thing, name = callee.sample.object, ""
    if type(thing) is FunctionType and peek.is_ours(thing.__code__.co_filename):
        frame.analysis.understood |= thing.__name__ == "emit"  # made for items to call
        if thing.__name__.startswith("parallel_"):
            results = callbacks.call_back(frame, thing.__name__, arguments, is_loop=True)
            return objects.collection(frame, results) if "map" in thing.__name__ else (OPAQUE,)
    elif peek.is_a(thing, type):
        owner = peek.module_of_class(thing).partition(".")[0]
        name = peek.class_name(thing) if owner in sys.stdlib_module_names else ""
    elif type(thing) is BuiltinFunctionType or type(thing) is FunctionType:
        owner = thing.__module__ if type(thing.__module__) is str else ""
        name = thing.__name__ if owner.partition(".")[0] in sys.stdlib_module_names else ""
        if name in ("eval", "exec") and owner == "builtins":
            frame.give_up(name, "the code that it runs is not known until then")
        if owner == "inspect" or name in _ONLY_LOOK:
            return (indexes.derive(VARIES, name, *map(indexes.term, arguments.positional)),)
    if name and not arguments.rest and (result := _standard(frame, name, arguments)):
        return result
    result = call_unknown(frame, callee, arguments, name)
    if not peek.is_a(thing, type) or name in ("str", "bytes") or isinstance(result[0], LockGuard):
        return result
    return frame.heap.make(frame.site(), thing, {ANY: result} if any(arguments.values()) else {})


def _standard(frame: AbstractFrame, name: str, arguments: Arguments) -> Value:
    """The result of a function of the standard library, or nothing if it is of no interest."""
    given = arguments.positional
    terms = [indexes.term(value) for value in given]
    match name, given:
        case "range" | "slice", [_, *more]:
            index = indexes.span(given if more else [(Literal(0),), *given])
            return (Slice(index),) if name == "slice" else objects.collection(frame, (index,))
        case "enumerate", [iterable, *start]:
            first = indexes.term(
                union([*start, *dict(arguments.keywords).values()]) or (Literal(0),)
            )
            spread = indexes.OWN if first.spread >= indexes.PART else max(first.spread, EVERY)
            count = (indexes.derive(spread, "count", *terms),)
            pair = objects.make_tuple([count, objects.element(frame, iterable)])
            return objects.collection(frame, pair)
        case "zip" | "product", _:
            row = objects.make_tuple([objects.element(frame, each) for each in given])
            return objects.collection(frame, row)
        case "map", [_, _, *_]:
            results = callbacks.call_back(frame, name, arguments, is_loop=False)
            return objects.collection(frame, results or (OPAQUE,))
        case "divmod", [left, right]:
            return objects.make_tuple([(indexes.binary(op, left, right),) for op in ("//", "%")])
        case "str" | "repr" | "id", [_]:
            return (indexes.combined(name, *terms),)
        case "get_ident" | "get_native_id" | "current_thread", []:
            return (indexes.THREAD,)
        case "dict", _:
            made = make_dict(frame, [])
            copy_entries(frame, frame.site(), union(given))
            for key, value in arguments.keywords:
                writes.store(frame, made, (Literal(key),), value)
            return made
        case "partial", [callee, *bound]:
            return (Bound(callee, Arguments(tuple(bound), arguments.keywords)),)
        case "copy", [(SharedRef() as original,)]:
            return shallow_copy(frame, original)
        case "cast", [_, value]:
            return value
        case "type", [value]:
            return objects.class_of(frame, value)
        case "isinstance", [value, classes]:
            return conditions.is_instance(frame, value, classes)
        case "hasattr", [value, (Literal(str() as attribute),)]:
            return conditions.has_attribute(frame, value, attribute)
        case "super", _:
            return _super(frame, given)
        case "globals", []:
            return (share("globals()", frame.namespace),)
        case "vars", [value]:
            return objects.attribute(frame, value, "__dict__")
        case "import_module" | "__import__", [wanted, *_]:
            found = only(wanted)
            return module(str(found.value) if isinstance(found, Literal) else "module")
        case "getattr", [value, (Literal(str() as attribute),), *default]:
            return union([objects.attribute(frame, value, attribute), *default])
        case "getattr", [value, key, *_]:
            fields = objects.attribute(frame, value, "__dict__")
            return objects.methods_by_prefix(frame, value) or objects.subscript(frame, fields, key)
        case "setattr" | "delattr", [target, key, *value]:
            writes.set_attribute(frame, target, key, union(value))
            return (OPAQUE,)
        case "setitem" | "delitem", [target, key, *value]:
            writes.store(frame, target, key, union(value))
            return (OPAQUE,)
        case _, [iterable, *_] if name in _COPY:
            callbacks.call_back(frame, name, arguments, is_loop=False)
            return objects.collection(frame, objects.element(frame, iterable))
        case _, [iterable] if name in _REDUCE:
            callbacks.call_back(frame, name, arguments, is_loop=False)
            return (indexes.derive(VARIES, name, indexes.term(objects.element(frame, iterable))),)
        case _ if name in _PURE | _REDUCE and not arguments.keywords:
            return (indexes.computed(name, *terms),)
    return ()


def _super(frame: AbstractFrame, given: tuple[Value, ...]) -> Value:
    if not given and frame.code and frame.code.co_argcount:
        cell = only(frame.state.names.get("__class__", ()))
        receiver = frame.state.names.get(frame.code.co_varnames[0], ())
        if isinstance(held := only(receiver), Cell):
            receiver = frame.heap.get(held.site, VALUE)
        if isinstance(cell, Live):
            return (Super(Live(peek.contents(cell.object)), receiver),)
    elif len(given) == 2 and isinstance(cls := only(given[0]), SharedRef):
        return (Super(cls.sample, given[1]),)
    return (OPAQUE,)
