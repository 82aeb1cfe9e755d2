"""Follows a call into the user's own code."""

import functools
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, cast

from taskgroup._races import indexes, library, methods, objects, peek, process
from taskgroup._races.entry import enter
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.peek import MISSING
from taskgroup._races.values import (
    OPAQUE,
    UNNAMED,
    Arguments,
    Atom,
    Bound,
    Closure,
    Live,
    LocalRef,
    Method,
    SharedRef,
    Value,
    literal,
    share,
    union,
)

_PLACEHOLDER = getattr(functools, "Placeholder", MISSING)
_DISPATCHER = cast(FunctionType, functools.singledispatch(len)).__code__
_CACHED = type(functools.cache(len))


def call(frame: AbstractFrame, callee: Value, arguments: Arguments) -> Value:
    return union([_call(frame, atom, arguments) for atom in callee]) or (OPAQUE,)


def _call(frame: AbstractFrame, atom: Atom, arguments: Arguments) -> Value:
    if process.check_call(frame, atom):
        return (OPAQUE,)
    match atom:
        case Closure():
            return enter(frame, atom, arguments)
        case Bound(callee, bound):
            keywords = tuple(dict(bound.keywords + arguments.keywords).items())
            return call(
                frame, callee, arguments._replace(keywords=keywords).after(*bound.positional)
            )
        case Method(receiver, name):
            return methods.call_method(frame, receiver, name, arguments)
        case SharedRef() if atom.sample.object is not MISSING:
            return _call_live(frame, atom, arguments)
    if method := objects.special(frame, atom, "__call__"):
        return call(frame, method, arguments)
    return library.call_unknown(frame, atom, arguments)


def _call_live(frame: AbstractFrame, atom: SharedRef, arguments: Arguments) -> Value:
    thing = atom.sample.object
    if type(thing) is MethodType:
        receiver: Value = (share(UNNAMED, thing.__self__),)
        return _call(frame, share(atom.name, thing.__func__), arguments.after(receiver))
    if peek.is_partial(thing):
        return _call_partial(frame, atom, arguments)
    if type(thing) is BuiltinFunctionType or type(thing) is MethodWrapperType:
        owner = thing.__self__
        if owner is not None and not peek.is_a(owner, ModuleType, type):
            name = atom.name.removesuffix(f".{thing.__name__}")
            return methods.call_method(frame, share(name, owner), thing.__name__, arguments)
    if peek.is_a(thing, MethodDescriptorType, WrapperDescriptorType) and arguments.positional:
        receiver, *rest = arguments.positional  # as a frozen dataclass calls `object.__setattr__`
        method: Value = tuple(Method(each, thing.__name__) for each in receiver)
        return call(frame, method, arguments._replace(positional=tuple(rest)))
    if type(thing) is FunctionType and frame.analysis.follows(thing):
        return enter(frame, _describe(thing), arguments)
    if type(thing) is FunctionType and _tests_a_type(thing):
        return enter(frame, _describe(thing), arguments, locks_only=True)
    if peek.is_a(thing, type):
        return _construct(frame, atom, arguments)
    if method := objects.special(frame, atom, "__call__"):
        return call(frame, method, arguments)
    wrapped, target = peek.stored(thing, "__wrapped__"), peek.innermost(thing)
    if wrapped is not MISSING and target is not None and frame.analysis.follows(target):
        return _call_decorated(frame, atom, Live(target.__code__), arguments)
    return library.call_function(frame, atom, arguments)


def _tests_a_type(function: FunctionType) -> bool:
    """Whether a library's function does no more than `scipy.sparse.issparse` does."""
    names = function.__code__.co_names
    return names[:1] == ("isinstance",) and len(names) <= 3


def _call_partial(frame: AbstractFrame, atom: SharedRef, arguments: Arguments) -> Value:
    thing, later = atom.sample.object, list(arguments.positional)
    bound = [
        later.pop(0) if each is _PLACEHOLDER and later else _bound(UNNAMED, each)
        for each in peek.stored(thing, "args")
    ]
    keywords = _bound_by_name(peek.stored(thing, "keywords"))
    callee = Bound((share(atom.name, peek.stored(thing, "func")),), Arguments((*bound,), keywords))
    return _call(frame, callee, arguments._replace(positional=tuple(later)))


def _call_decorated(
    frame: AbstractFrame, atom: SharedRef, target: Live, arguments: Arguments
) -> Value:
    """A library's decorator around the user's function."""
    thing, entered = atom.sample.object, frame.analysis.entered[target]
    if type(thing) is FunctionType:
        if thing.__code__ is _DISPATCHER:
            choices = peek.entries(peek.stored(thing, "registry").copy(), 64)
            return call(frame, tuple(share(atom.name, each) for _, each in choices), arguments)
        result = enter(frame, _describe(thing), arguments, locks_only=True)
        if frame.analysis.entered[target] > entered:
            return result
    result = _call(frame, share(atom.name, peek.stored(thing, "__wrapped__")), arguments)
    if type(thing) is not _CACHED:
        return result
    keys = tuple(indexes.term(value) for value in arguments.values() if value)
    return tuple(  # a cache hands one object to all who ask for it
        SharedRef(f"{atom.name}()", id(thing), keys, kind=each.kind)
        if isinstance(each, LocalRef)
        else each
        for each in result
    )


def _construct(frame: AbstractFrame, atom: SharedRef, arguments: Arguments) -> Value:
    cls = atom.sample.object
    made = LocalRef(frame.site("new"), Live(cls))
    if not (initializer := objects.special(frame, made, "__init__")):
        return library.call_function(frame, atom, arguments)
    frame.heap.objects[made.site] = {}
    call(frame, initializer, arguments)
    return (made,)


def _bound(name: str, thing: object) -> Value:
    """A default, or a partial's argument. Unlike a variable, it stays what it is."""
    return (literal(thing) or share(name, thing),)


def _bound_by_name(things: Any) -> tuple[tuple[str, Value], ...]:
    entries = peek.entries(things, 256)
    return tuple((name, _bound(name, each)) for name, each in entries if type(name) is str)


def _describe(function: FunctionType) -> Closure:
    return Closure(
        Live(function.__code__),
        Live(function.__globals__),
        tuple((Live(cell),) for cell in function.__closure__ or ()),
        tuple(_bound(UNNAMED, each) for _, each in peek.entries(function.__defaults__, 256)),
        _bound_by_name(function.__kwdefaults__),
    )
