"""What each operation does to a frame. `flow` handles the jumps."""

import builtins
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from types import CodeType
from typing import Any, TypeVar

from taskgroup._races import indexes, library, objects, peek, writes
from taskgroup._races.frame import Frame
from taskgroup._races.heap import ANY, KEYS, SHARED, VALUE
from taskgroup._races.indexes import EVERY, FIXED, FOLDED, VARIES
from taskgroup._races.values import (
    NULL,
    OPAQUE,
    Arguments,
    Atom,
    Cell,
    Function,
    Guard,
    Literal,
    Live,
    Made,
    Shared,
    Slice,
    Term,
    Thunk,
    Value,
    literal,
    only,
    share,
    union,
)
from taskgroup._races.verdict import Access, Action

_Operation = TypeVar("_Operation", bound=Callable[[Frame, Any], None])
OPERATIONS: dict[str, Callable[[Frame, Any], None]] = {}
_MAX_CONSTANTS = 32


def operation(function: _Operation) -> _Operation:
    OPERATIONS[function.__name__.lstrip("_")] = function
    return function


@operation
def _opaque(frame: Frame, counts: tuple[int, int]) -> None:
    inputs = map(indexes.term, frame.pop_many(counts[0]))
    frame.push(*[(indexes.derive(VARIES, "opaque", *inputs),)] * counts[1])


@operation
def _constant(frame: Frame, thing: object) -> None:
    frame.push(_describe(thing))


def _describe(thing: Any) -> Value:
    if simple := literal(thing):
        return (simple,)
    if type(thing) is CodeType:
        return (Live(thing),)
    if type(thing) is tuple and (len(thing) < _MAX_CONSTANTS or type(thing[0]) is str):
        return objects.make_tuple([_describe(each) for each in thing])
    if type(thing) is slice:
        return (Slice(indexes.span([_describe(thing.start), _describe(thing.stop)])),)
    return (Term(FIXED, id(thing)),)


@operation
def _null(frame: Frame, _: None) -> None:
    frame.push(NULL)


@operation
def _pop(frame: Frame, _: None) -> None:
    frame.pop()


@operation
def _copy(frame: Frame, depth: int) -> None:
    frame.push(frame.state.stack[-depth])


@operation
def _swap(frame: Frame, depth: int) -> None:
    stack = frame.state.stack
    stack[-1], stack[-depth] = stack[-depth], stack[-1]


@operation
def _load(frame: Frame, name: str) -> None:
    frame.push(frame.state.names.get(name) or (OPAQUE,))


@operation
def _take(frame: Frame, name: str) -> None:
    frame.push(frame.state.names.pop(name, ()))


@operation
def _store(frame: Frame, name: str) -> None:
    frame.state.names[name] = frame.pop()


@operation
def _make_cell(frame: Frame, name: str) -> None:
    frame.heap.objects[frame.site()] = {VALUE: frame.state.names.get(name, ())}
    frame.state.names[name] = (Cell(frame.site(), name),)


@operation
def _load_cell(frame: Frame, name: str) -> None:
    found: list[Value] = []
    for cell in frame.state.names.get(name, ()):
        if isinstance(cell, Cell):
            found.append(frame.heap.get(cell.site, VALUE))
        elif isinstance(cell, Live):
            origin = (id(cell.object), (name,))
            found.append((share(name, peek.contents(cell.object), origin),))
    frame.push(union(found) or (OPAQUE,))


@operation
def _store_cell(frame: Frame, name: str) -> None:
    value = frame.pop()
    for cell in frame.state.names.get(name, ()):
        if isinstance(cell, Live):
            writes.assign(frame, name, id(cell.object), value)
        elif isinstance(cell, Cell) and frame.heap.get(cell.site, SHARED):
            writes.assign(frame, name, cell.site, value)
        elif isinstance(cell, Cell):
            frame.heap.set(cell.site, VALUE, value)


@operation
def _load_global(frame: Frame, name: str) -> None:
    found = dict.get(frame.namespace, name, vars(builtins).get(name, peek.MISSING))
    frame.push((share(name, found, (id(frame.namespace), (name,))),))


@operation
def _store_global(frame: Frame, name: str) -> None:
    writes.assign(frame, name, id(frame.namespace), frame.pop())


@operation
def _import_module(frame: Frame, name: str) -> None:
    level, names = frame.pop_many(2)
    match only(level), dict.get(frame.namespace, "__package__"):
        case Literal(int() as dots), package if dots and type(package) is str:
            name = ".".join(filter(None, [package.rsplit(".", dots - 1)[0], name]))
    frame.push(library.module(name.partition(".")[0] if names == (Literal(None),) else name))


@operation
def _import_from(frame: Frame, name: str) -> None:
    found = objects.attribute(frame, frame.state.stack[-1], name)
    frame.push(
        tuple(replace(a, name=name, imported=True) if isinstance(a, Shared) else a for a in found)
    )


@operation
def _attribute(frame: Frame, name: str) -> None:
    frame.push(objects.attribute(frame, frame.pop(), name))


@operation
def _method(frame: Frame, name: str) -> None:
    frame.push(objects.attribute(frame, frame.pop(), name, to_call=True), NULL)


@operation
def _store_attribute(frame: Frame, name: str) -> None:
    value, target = frame.pop_many(2)
    writes.set_attribute(frame, target, (Literal(name),), value)


@operation
def _subscript(frame: Frame, _: None) -> None:
    target, key = frame.pop_many(2)
    frame.push(objects.subscript(frame, target, key))


@operation
def _store_subscript(frame: Frame, _: None) -> None:
    value, target, key = frame.pop_many(3)
    writes.store(frame, target, key, value)


@operation
def _element(frame: Frame, _: None) -> None:
    frame.push(objects.element(frame, frame.state.stack[-1]))


@operation
def _unpack(frame: Frame, counts: tuple[int, int | None]) -> None:
    whole, (before, after) = frame.pop(), counts
    parts = [objects.subscript(frame, whole, (Literal(at),)) for at in range(before)]
    if after is not None:
        parts.append(objects.collection(frame, objects.element(frame, whole)))
        parts += [objects.subscript(frame, whole, (Literal(at),)) for at in range(-after, 0)]
    frame.push(*reversed(parts))


@operation
def _binary(frame: Frame, symbol: str) -> None:
    left, right = frame.pop_many(2)
    result = indexes.binary(symbol.removesuffix("="), left, right)
    sources = result.sources | frame.heap.sources(left + right)
    kept: list[Atom] = []
    for atom in left if symbol.endswith("=") else ():
        if isinstance(atom, Made):
            frame.heap.extend(atom.site, objects.element(frame, right))
            kept.append(atom)
        elif isinstance(atom, Shared) and (
            objects.is_array(atom) or objects.is_kind(atom, Counter)
        ):
            writes.mutate(frame, atom)
            kept.append(atom)
        elif objects.is_kind(atom, list, set, dict):  # as safe as `extend` and `update`
            kept.append(atom)
    frame.push((*kept, *[replace(result, sources=sources)][: len(kept) < len(left)]))


@operation
def _compare(frame: Frame, symbol: str) -> None:
    left, right = frame.pop_many(2)
    a, b = indexes.term(left), indexes.term(right)
    if symbol not in ("==", "!="):
        for atom in left + right:
            if isinstance(atom, Shared) and atom.keys:
                objects.note(frame, Action.RANK, atom)
    elif min(a.spread, b.spread) == EVERY < max(a.spread, b.spread):
        frame.record(Access(Action.SEARCH, "", None, (), frame.where()))
    result = indexes.computed(symbol, a, b)
    frame.push((replace(result, spread=min(result.spread, FOLDED)),))


@operation
def _contains(frame: Frame, _: None) -> None:
    key, container = frame.pop_many(2)
    for atom in container:
        if isinstance(atom, Shared):
            objects.note(frame, Action.PROBE, atom, *indexes.keys(key))
    frame.push((OPAQUE,))


@operation
def _build_tuple(frame: Frame, count: int) -> None:
    frame.push(objects.make_tuple(frame.pop_many(count)))


@operation
def _build_list(frame: Frame, count: int) -> None:
    frame.push(frame.heap.make_list(frame.site(), frame.pop_many(count)))


@operation
def _build_dict(frame: Frame, count: int) -> None:
    flat = frame.pop_many(2 * count)
    frame.push(library.make_dict(frame, zip(flat[::2], flat[1::2], strict=True)))


@operation
def _build_keyed_dict(frame: Frame, count: int) -> None:
    names = frame.heap.sequence(frame.pop()) or [(OPAQUE,)] * count
    frame.push(library.make_dict(frame, zip(names, frame.pop_many(count), strict=True)))


@operation
def _build_slice(frame: Frame, count: int) -> None:
    frame.push((Slice(indexes.span(frame.pop_many(count))),))


@operation
def _build_string(frame: Frame, count: int) -> None:
    frame.push((indexes.combined("string", *map(indexes.term, frame.pop_many(count))),))


def _being_built(frame: Frame, depth: int) -> list[int]:
    return [atom.site for atom in frame.state.stack[-depth] if isinstance(atom, Made)]


@operation
def _append(frame: Frame, depth: int) -> None:
    value = frame.pop()
    for site in _being_built(frame, depth):
        frame.heap.append(site, value)


@operation
def _extend(frame: Frame, depth: int) -> None:
    more = frame.pop()
    for site in _being_built(frame, depth):
        if (known := frame.heap.sequence(more)) is None:
            frame.heap.extend(site, objects.element(frame, more))
        for value in known or ():
            frame.heap.append(site, value)


@operation
def _add_entry(frame: Frame, depth: int) -> None:
    key, value = frame.pop_many(2)
    writes.store(frame, frame.state.stack[-depth], key, value)


@operation
def _update(frame: Frame, depth: int) -> None:
    more = frame.pop()
    for site in _being_built(frame, depth):
        library.copy_entries(frame, site, more)


@operation
def _make_function(frame: Frame, _: None) -> None:
    (code,) = frame.pop()
    assert isinstance(code, Live)
    frame.push((Function(code, Live(frame.namespace)),))


@operation
def _set_function_part(frame: Frame, part: int) -> None:
    value, (function,) = frame.pop_many(2)
    assert isinstance(function, Function)
    if part == 1:
        function = replace(function, defaults=frame.heap.sequence(value) or ())
    elif part == 2:
        function = replace(function, keyword_defaults=frame.heap.named(value))
    elif part == 8:
        function = replace(function, cells=frame.heap.sequence(value) or ())
    frame.push((function,))


@operation
def _call(frame: Frame, shape: tuple[int, tuple[str, ...]]) -> None:
    count, names = shape
    callee, *given = [value for value in frame.pop_many(count) if value != NULL]
    split = len(given) - len(names)
    arguments = Arguments(tuple(given[:split]), tuple(zip(names, given[split:], strict=True)))
    frame.push(frame.analysis.call(frame, callee, arguments))


@operation
def _call_with_names(frame: Frame, count: int) -> None:
    names = [atom for (atom,) in frame.heap.sequence(frame.pop()) or ()]
    _call(frame, (count + 2, tuple(str(n.value) for n in names if isinstance(n, Literal))))


@operation
def _call_unpacking(frame: Frame, has_keywords: bool) -> None:
    mapping = frame.pop() if has_keywords else NULL
    callee, sequence = [value for value in frame.pop_many(3) if value != NULL]
    known, atom = frame.heap.sequence(sequence), only(mapping)
    closed = mapping == NULL or (
        isinstance(atom, Made) and not {ANY, KEYS} & frame.heap.fields(atom.site).keys()
    )
    rest = sequence if known is None else ()
    arguments = Arguments(known or (), frame.heap.named(mapping), rest, not closed)
    frame.push(frame.analysis.call(frame, callee, arguments))


@operation
def _enter(frame: Frame, _: None) -> None:
    taken, result = library.enter(frame, frame.pop())
    frame.push((Guard(taken, entered=True),), result)


@operation
def _prepare_exit(frame: Frame, _: None) -> None:
    """Enter now. The result replaces the copy of the manager, which `prepare_enter` gets."""
    taken, result = library.enter(frame, frame.pop())
    frame.state.stack[-1] = (Thunk(result),)
    frame.push((Guard(taken, entered=True),), NULL)


@operation
def _prepare_enter(frame: Frame, _: None) -> None:
    frame.push(NULL)


@operation
def _suspend(frame: Frame, _: object) -> None:
    frame.yields.append((frame.pop(), frame.state.held()))
    frame.push((OPAQUE,))
