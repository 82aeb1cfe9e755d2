"""Enters a Python function: binds its arguments, and runs it or reuses an earlier run."""

import inspect
from collections.abc import Hashable, Iterator
from dataclasses import replace

from taskgroup._races import flow, indexes, objects
from taskgroup._races.bytecode import Unsupported, translate
from taskgroup._races.frame import AbstractFrame, FrameState, Summary
from taskgroup._races.heap import ANY, LOCKS, Heap, parts
from taskgroup._races.values import (
    OPAQUE,
    UNNAMED,
    Arguments,
    Cell,
    Closure,
    Literal,
    Live,
    LocalRef,
    LockGuard,
    SharedRef,
    Term,
    Value,
    union,
)
from taskgroup._races.verdict import Access

_MAX_WRAPPERS = 6  # one decorator, used several times, is not recursion
# Each call is analysed afresh at first. In a large body, a run is reused for similar arguments.
_STEPS_BEFORE_REUSE = 2_000
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


def enter(
    frame: AbstractFrame, function: Closure, arguments: Arguments, locks_only: bool = False
) -> Value:
    analysis, code, held = frame.analysis, function.bytecode, frame.state.held()
    analysis.entered[function.code] += 1
    analysis.understood = True
    analysis.steps += len(arguments.values())
    state = FrameState([], {}, frame.heap.copy(), held)
    callee = AbstractFrame(
        analysis, state, code, function.namespace.object, frame.site(function.code)
    )
    callee.locks_only = locks_only
    state.names = _bind(callee, function, arguments)
    given = list(state.names.values())
    key = (
        function.code,
        held,
        *(frozenset(_call_key(state.heap, value, set())) for value in given),
    )
    active = [each for code_of, each in analysis.active if code_of == function.code]
    if key in active or len(active) >= (_MAX_WRAPPERS if function.cells else 2):
        return (OPAQUE,)  # recursion: the outer call records the same writes
    if key in analysis.summaries and analysis.steps > _STEPS_BEFORE_REUSE and not locks_only:
        summary = analysis.summaries[key]
        _replay(frame, summary, given)
    else:
        analysis.active.append((function.code, key))
        try:
            to_translate = 0 if function.code in analysis.programs else len(code.co_code) // 16
            if not analysis.affords(code, to_translate):
                return flow.UNFINISHED
            summary = analysis.summaries[key] = _run(callee, function, given)
        except Unsupported as error:
            callee.effects, callee.line = frame.effects, code.co_firstlineno
            callee.give_up(code.co_qualname, str(error))
            return (OPAQUE,)
        finally:
            analysis.active.pop()
        frame.heap.adopt(summary.heap, summary.result)
    frame.state.acquired = frame.state.acquired - (held - summary.held) | (summary.held - held)
    frame.effects += (
        replace(each, in_loop=True) if frame.in_loop and isinstance(each, Access) else each
        for each in summary.effects
    )
    return summary.result


def _run(callee: AbstractFrame, function: Closure, given: list[Value]) -> Summary:
    programs, first = callee.analysis.programs, callee.state
    if function.code not in programs:
        programs[function.code] = translate(function.bytecode)
    result, last = flow.run(callee, programs[function.code]), callee.state
    if not function.bytecode.co_flags & _GENERATOR:
        return Summary(given, result, callee.effects, last.heap, last.acquired)
    elements = indexes.join([value for value, _ in callee.yields], callee.path)
    taken = frozenset().union(*(locks for _, locks in callee.yields)) - first.acquired
    result = last.heap.make(callee.path, object, {ANY: elements, LOCKS: (LockGuard(taken),)})
    return Summary(given, result, callee.effects, last.heap, first.acquired)


def _replay(frame: AbstractFrame, summary: Summary, given: list[Value]) -> None:
    """Let the arguments also hold what those of the earlier run came to hold."""
    brought = [summary.result]
    for then, now in zip(summary.given, given, strict=True):
        for old, new in zip(then, now, strict=False):
            if isinstance(old, LocalRef | Cell) and isinstance(new, LocalRef | Cell):
                for name, value in summary.heap.fields(old.site).items():
                    if frame.heap.get(new.site, name) != value:
                        frame.heap.add(new.site, name, value)
                        brought.append(value)
    frame.heap.fill_in(summary.heap, union(brought))


def _call_key(heap: Heap, value: Value, seen: set[int], inside: bool = False) -> Iterator[Hashable]:
    """As much of an argument as decides which shared things a function can write, and how."""
    for atom in value:
        if isinstance(atom, SharedRef):
            spread = indexes.spread_of(atom.keys)
            yield (atom.base, spread, atom.kind) if spread < indexes.OWN else atom.kind
        elif isinstance(atom, Term):
            if not inside:
                yield atom.spread, atom.offset if atom.spread >= indexes.PART else 0
        elif isinstance(atom, Literal):
            if not inside:
                yield atom
        elif isinstance(atom, LocalRef | Cell):
            if atom.site not in seen:
                seen.add(atom.site)
                if isinstance(atom, LocalRef) and not inside:
                    yield atom.kind
                # What an object holds counts for less, but a dictionary may be a `**kwargs`.
                is_object = isinstance(atom, LocalRef) and not objects.is_kind(atom, dict)
                for held in heap.fields(atom.site).values():
                    yield from _call_key(heap, held, seen, inside or is_object)
        else:
            if isinstance(atom, Closure | Live | LockGuard):
                yield atom.code if isinstance(atom, Closure) else atom
            for part in parts(atom):
                yield from _call_key(heap, part, seen, inside)


def _bind(frame: AbstractFrame, function: Closure, arguments: Arguments) -> dict[str, Value]:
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
    names = {name: _named(value, name) for name, value in names.items()}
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


def _named(value: Value, name: str) -> Value:
    named = tuple(
        atom._replace(name=name + atom.name.removeprefix(UNNAMED))
        if isinstance(atom, SharedRef) and atom.name.startswith(UNNAMED)
        else atom
        for atom in value
    )
    return value if named == value else named  # a `Test` finds its subject by identity
