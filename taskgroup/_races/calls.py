"""Follows a call into the user's own code."""

import functools
import inspect
from collections.abc import Hashable
from dataclasses import replace
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, cast

from taskgroup._races import flow, indexes, library, methods, objects, peek
from taskgroup._races.bytecode import Unsupported, translate
from taskgroup._races.frame import Frame, State
from taskgroup._races.heap import ANY, LOCKS, Heap
from taskgroup._races.peek import MISSING
from taskgroup._races.values import (
    OPAQUE,
    UNNAMED,
    Arguments,
    Atom,
    Bound,
    Cell,
    Function,
    Guard,
    Literal,
    Live,
    Made,
    Method,
    Shared,
    Term,
    Thunk,
    Tuple,
    Value,
    literal,
    share,
    union,
)

_MAX_STEPS = 100_000
_MAX_DEPTH = 32
_MAX_WRAPPERS = 6  # one decorator, used several times, is not recursion
_MAX_REPEATS = 3
"""How often a function is analysed for one sort of arguments before the last result is reused."""
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_PLACEHOLDER = getattr(functools, "Placeholder", MISSING)
_DISPATCHER = cast(FunctionType, functools.singledispatch(len)).__code__
_CACHED = type(functools.cache(len))


def call(frame: Frame, callee: Value, arguments: Arguments) -> Value:
    return union([_call(frame, atom, arguments) for atom in callee]) or (OPAQUE,)


def _call(frame: Frame, atom: Atom, arguments: Arguments) -> Value:
    match atom:
        case Function():
            return _enter(frame, atom, arguments)
        case Thunk(result):
            return result
        case Bound(callee, bound):
            keywords = tuple(dict(bound.keywords + arguments.keywords).items())
            return call(
                frame, callee, replace(arguments, keywords=keywords).after(*bound.positional)
            )
        case Method(receiver, name):
            return methods.call_method(frame, receiver, name, arguments)
        case Shared() if atom.sample.object is not MISSING:
            return _call_live(frame, atom, arguments)
    if method := objects.special(frame, atom, "__call__"):
        return call(frame, method, arguments)
    return library.call_unknown(frame, atom, arguments)


def _call_live(frame: Frame, atom: Shared, arguments: Arguments) -> Value:
    thing = atom.sample.object
    if type(thing) is MethodType:
        receiver = (share(UNNAMED, thing.__self__),)
        return _call(frame, share(atom.name, thing.__func__), arguments.after(receiver))
    if peek.is_partial(thing):
        return _call_partial(frame, atom, arguments)
    if type(thing) is BuiltinFunctionType or type(thing) is MethodWrapperType:
        owner = thing.__self__
        if owner is not None and not peek.is_a(owner, ModuleType, type):
            name = atom.name.removesuffix(f".{thing.__name__}")
            return methods.call_method(frame, share(name, owner), thing.__name__, arguments)
    if type(thing) is FunctionType and frame.analysis.follows(thing):
        return _enter(frame, _describe(thing), arguments)
    if peek.is_a(thing, type):
        return _construct(frame, atom, arguments)
    if method := objects.special(frame, atom, "__call__"):
        return call(frame, method, arguments)
    wrapped, target = peek.stored(thing, "__wrapped__"), peek.innermost(thing)
    if wrapped is not MISSING and target is not None and frame.analysis.follows(target):
        return _call_decorated(frame, atom, Live(target.__code__), arguments)
    return library.call_function(frame, atom, arguments)


def _call_partial(frame: Frame, atom: Shared, arguments: Arguments) -> Value:
    thing, later = atom.sample.object, list(arguments.positional)
    bound = [
        later.pop(0) if each is _PLACEHOLDER and later else _bound(UNNAMED, each)
        for each in peek.stored(thing, "args")
    ]
    keywords = _bound_by_name(peek.stored(thing, "keywords"))
    callee = Bound((share(atom.name, peek.stored(thing, "func")),), Arguments((*bound,), keywords))
    return _call(frame, callee, replace(arguments, positional=tuple(later)))


def _call_decorated(frame: Frame, atom: Shared, target: Live, arguments: Arguments) -> Value:
    """A library's decorator around the user's function."""
    thing, entered = atom.sample.object, frame.analysis.entered[target]
    if type(thing) is FunctionType:
        if thing.__code__ is _DISPATCHER:
            choices = peek.entries(peek.stored(thing, "registry").copy(), 64)
            return call(frame, tuple(share(atom.name, each) for _, each in choices), arguments)
        result = _enter(frame, _describe(thing), arguments, muted=True)
        if frame.analysis.entered[target] > entered:
            return result
    result = _call(frame, share(atom.name, peek.stored(thing, "__wrapped__")), arguments)
    if type(thing) is not _CACHED:
        return result
    keys = tuple(indexes.term(value) for value in arguments.values() if value)
    return tuple(  # a cache hands one object to all who ask for it
        Shared(f"{atom.name}()", id(thing), keys, kind=each.kind)
        if isinstance(each, Made)
        else each
        for each in result
    )


def _construct(frame: Frame, atom: Shared, arguments: Arguments) -> Value:
    cls = atom.sample.object
    made = Made(frame.site("new"), Live(cls))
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


def _describe(function: FunctionType) -> Function:
    return Function(
        Live(function.__code__),
        Live(function.__globals__),
        tuple((Live(cell),) for cell in function.__closure__ or ()),
        tuple(_bound(UNNAMED, each) for _, each in peek.entries(function.__defaults__, 256)),
        _bound_by_name(function.__kwdefaults__),
    )


def _enter(frame: Frame, function: Function, arguments: Arguments, muted: bool = False) -> Value:
    analysis, code, held = frame.analysis, function.bytecode, frame.state.held()
    analysis.entered[function.code] += 1
    analysis.understood = True
    state = State([], {}, frame.heap.copy(), held)
    callee = Frame(analysis, state, code, function.namespace.object, frame.site(function.code))
    callee.muted, callee.in_loop, callee.line = muted, frame.in_loop, code.co_firstlineno
    state.names = _bind(callee, function, arguments)
    given = list(state.names.values())
    shapes = [_sort(state.heap, value) for value in given]
    sort = (function.code, held, frame.in_loop, *shapes)
    active = [each for code_of, each in analysis.active if code_of == function.code]
    if sort in active or len(active) >= (_MAX_WRAPPERS if function.cells else 2):
        return (OPAQUE,)  # recursion: the outer call records the same writes
    summaries = analysis.summaries.setdefault(sort, [])
    if len(summaries) >= _MAX_REPEATS and not muted:
        result, effects, made = summaries[-1]
        frame.effects += effects
        frame.heap.objects = made | frame.heap.objects
        return result
    if analysis.steps > _MAX_STEPS or len(analysis.active) >= _MAX_DEPTH:
        analysis.skipped = analysis.skipped or code.co_qualname
        return (OPAQUE,)
    try:
        outcome = _run(callee, function, sort)
    except Unsupported as error:
        callee.effects, callee.line = frame.effects, code.co_firstlineno
        callee.give_up(code.co_qualname, str(error))
        return (OPAQUE,)
    result, last = outcome.result, outcome.state or state
    if code.co_flags & _GENERATOR:
        elements = indexes.join([value for value, _ in callee.yields], callee.path)
        taken = frozenset().union(*(locks for _, locks in callee.yields)) - held
        result = last.heap.make(callee.path, object, {ANY: elements, LOCKS: (Guard(taken),)})
    else:
        frame.state.acquired = frame.state.acquired - (held - last.acquired) | (
            last.acquired - held
        )
    untouched = shapes == [_sort(last.heap, value) for value in given]
    last.heap.collect(frame.heap, result)
    frame.effects += outcome.effects
    # A summary replays no change to the caller's objects or locks, so it needs a call without any.
    kept = last.heap.objects
    if untouched and last.acquired == held:
        summaries.append((result, outcome.effects, kept))
    frame.heap.objects = kept
    return result


def _run(callee: Frame, function: Function, sort: Hashable) -> flow.Outcome:
    analysis = callee.analysis
    if function.code not in analysis.programs:
        analysis.programs[function.code] = translate(function.bytecode)
    analysis.active.append((function.code, sort))
    try:
        return flow.run(callee, analysis.programs[function.code])
    finally:
        analysis.active.pop()


def _sort(heap: Heap, value: Value, depth: int = 3) -> Hashable:
    """As much of an argument as decides what a function does with it."""
    sorts: list[Hashable] = []
    for atom in value:
        inside: list[Value] = []
        if isinstance(atom, Term):
            sorts.append((atom.spread, atom.offset if atom.spread >= indexes.PART else 0))
        elif isinstance(atom, Shared):
            sorts.append((atom.base, atom.sample, indexes.spread_of(atom.keys)))
        elif isinstance(atom, Made | Cell):
            sorts.append(getattr(atom, "kind", None))
            inside = list(heap.fields(atom.site).values())
            if isinstance(atom, Made):
                inside = list(map(objects.soften, inside))
        elif isinstance(atom, Tuple):
            inside = list(atom.items)
        elif isinstance(atom, Function):
            sorts.append(atom.code)
            inside = [*atom.cells, *atom.defaults]
        else:
            sorts.append(atom)
        if depth:
            parts = [_sort(heap, each, depth - 1) for each in inside]
            sorts.append(frozenset(parts) if isinstance(atom, Made) else tuple(parts))
    return tuple(sorts)


def _bind(frame: Frame, function: Function, arguments: Arguments) -> dict[str, Value]:
    """The variables with which a call starts."""
    code, given, keywords = function.bytecode, arguments.positional, dict(arguments.keywords)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional, extra = parameters[: code.co_argcount], iter(code.co_varnames[len(parameters) :])
    defaults = dict(zip(reversed(positional), reversed(function.defaults), strict=False))
    defaults.update(function.keyword_defaults)
    names = dict(zip(positional, given, strict=False))
    for at, name in enumerate(parameters):
        if name in names:
            continue
        value = keywords.pop(name, ())
        if not value:
            value = defaults.get(name, ())
            if arguments.rest and name in positional:
                value += objects.subscript(frame, arguments.rest, (Literal(at - len(given)),))
            elif arguments.open_ended or not value:
                value += (OPAQUE,)
        names[name] = value
    names = {name: tuple(_named(atom, name) for atom in value) for name, value in names.items()}
    if code.co_flags & inspect.CO_VARARGS:
        surplus = list(given[len(positional) :])
        if arguments.rest:
            everything = union([*surplus, objects.element(frame, arguments.rest)])
            whole = not surplus and len(given) == len(positional)
            names[next(extra)] = arguments.rest if whole else objects.collection(frame, everything)
        else:
            names[next(extra)] = objects.make_tuple(surplus)
    if code.co_flags & inspect.CO_VARKEYWORDS:
        fields: dict[Hashable, Value] = {Literal(name): value for name, value in keywords.items()}
        fields |= {ANY: (OPAQUE,)} if arguments.open_ended else {}
        names[next(extra)] = frame.heap.make(frame.site("keywords"), dict, fields)
    return names | dict(zip(code.co_freevars, function.cells, strict=False))


def _named(atom: Atom, name: str) -> Atom:
    if isinstance(atom, Shared) and atom.name.startswith(UNNAMED):
        return replace(atom, name=name + atom.name.removeprefix(UNNAMED))
    return atom
