"""The user's functions that a body hands to a library: sort keys, tasks, inner loops' bodies."""

import inspect
from dataclasses import replace
from types import FunctionType, MethodType

from taskgroup._races import heap, indexes, objects, peek
from taskgroup._races.frame import AbstractFrame, Effect, FrameState
from taskgroup._races.heap import SHARED, VALUE
from taskgroup._races.values import (
    OPAQUE,
    UNNAMED,
    Arguments,
    Atom,
    Bound,
    Cell,
    Closure,
    Live,
    LocalRef,
    Place,
    SharedRef,
    Value,
    union,
)
from taskgroup._races.verdict import judge

_PASS_ARGUMENTS_ON = frozenset({"spawn", "submit", "run", "run_async", "to_thread", "callback"})
_OVER_ELEMENTS = frozenset({"map", "filter", "sorted", "min", "max"})


def call_back(frame: AbstractFrame, name: str, arguments: Arguments, is_loop: bool) -> Value:
    """Take it that the library function `name` calls the functions among its arguments."""
    if frame.locks_only or not any(_is_function(a) for each in arguments.values() for a in each):
        return ()
    data = [value for value in arguments.positional if not any(map(_is_function, value))]
    data += [value for keyword, value in arguments.keywords if keyword == "items"]
    results = []
    for at, (keyword, value) in enumerate(
        [*(("fn", each) for each in arguments.positional), *arguments.keywords]
    ):
        if not (functions := tuple(filter(_is_function, value))):
            continue
        if name in _PASS_ARGUMENTS_ON and at == 0:
            given = arguments._replace(positional=arguments.positional[1:])
        elif (is_loop or name in _OVER_ELEMENTS) and keyword in ("fn", "key") and data:
            over = len(data) == 1 or is_loop or name == "map"
            given = Arguments(tuple(objects.element(frame, each) for each in data if over))
        else:
            given = Arguments()
        first, before = len(frame.effects), frame.heap.copy()
        if is_loop and keyword == "fn":
            _check_inner_loop(frame, functions, max(len(data), 1))
        in_loop, frame.in_loop = frame.in_loop, True
        results.append(frame.analysis.call(frame, functions, given))
        frame.in_loop = in_loop
        frame.heap.objects = heap.join([before, frame.heap], frame.site()).objects  # or not at all
        frame.effects[first:] = [_through(functions, effect) for effect in frame.effects[first:]]
    return union(results)


def _is_function(atom: Atom) -> bool:
    if isinstance(atom, SharedRef):
        thing = atom.sample.object
        return peek.is_a(thing, FunctionType, MethodType) or peek.is_partial(thing)
    if isinstance(atom, Closure):
        return bool(atom.bytecode.co_flags & inspect.CO_OPTIMIZED)  # not the body of a class
    return isinstance(atom, Bound)


def _through(functions: Value, effect: Effect) -> Effect:
    codes = dict.fromkeys([*effect.where.callbacks, *_codes(functions)])
    return replace(effect, where=effect.where._replace(callbacks=tuple(codes)))


def _codes(functions: Value) -> list[Live]:
    codes = []
    for atom in functions:
        if isinstance(atom, Closure):
            codes.append(atom.code)
        elif isinstance(atom, Bound):
            codes += _codes(atom.callee)
        elif isinstance(atom, SharedRef) and (function := peek.innermost(atom.sample.object)):
            codes.append(Live(function.__code__))
    return codes


def _check_inner_loop(frame: AbstractFrame, body: Value, iterables: int) -> None:
    """Judge `body` on its own: its items share all that the outer item has, and its locks too."""
    state = FrameState([], {}, frame.heap.copy(), frozenset())
    for site, fields in frame.heap.objects.items():
        if VALUE in fields:
            state.heap.set(site, SHARED, (OPAQUE,))
    loop = AbstractFrame(frame.analysis, state, frame.code, frame.namespace, frame.site("inner"))
    loop.line = frame.line
    loop.call(_share(loop, body, UNNAMED, None, set()), *indexes.item_arguments(iterables))
    frame.effects += judge(loop.effects)


def _share(
    frame: AbstractFrame, value: Value, name: str, origin: Place | None, seen: set[int]
) -> Value:
    def each(values: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple(_share(frame, one, UNNAMED, None, seen) for one in values)

    def by_name(pairs: tuple[tuple[str, Value], ...]) -> tuple[tuple[str, Value], ...]:
        return tuple((key, _share(frame, one, key, None, seen)) for key, one in pairs)

    result: list[Atom] = []
    for atom in value:
        if isinstance(atom, Cell):
            if atom.site not in seen:
                seen.add(atom.site)
                held, place = frame.heap.get(atom.site, VALUE), (atom.site, (atom.name,))
                frame.heap.set(atom.site, VALUE, _share(frame, held, atom.name, place, seen))
        elif isinstance(atom, Closure):
            each(tuple(tuple(a for a in cell if isinstance(a, Cell)) for cell in atom.cells))
            defaults, keywords = each(atom.defaults), by_name(atom.keyword_defaults)
            atom = atom._replace(defaults=defaults, keyword_defaults=keywords)
        elif isinstance(atom, Bound):
            bound = Arguments(each(atom.arguments.positional), by_name(atom.arguments.keywords))
            atom = Bound(_share(frame, atom.callee, name, None, seen), bound)
        elif isinstance(atom, LocalRef):
            atom = SharedRef(name, atom.site, kind=atom.kind, origin=origin)
        elif isinstance(atom, SharedRef):
            if atom.keys:
                atom = atom._replace(name=name, base=hash((atom.base, atom.keys)), keys=())
        else:
            atom = SharedRef(name, indexes.term((atom,)).symbol ^ hash(name), origin=origin)
        result.append(atom)
    return tuple(result)
