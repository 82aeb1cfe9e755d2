"""Attributes, subscripts, operators and displays."""

from collections import Counter
from dataclasses import replace

from taskgroup._races import indexes, library, objects, writes
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.indexes import EVERY, FOLDED
from taskgroup._races.operations.table import operation
from taskgroup._races.values import (
    NULL,
    OPAQUE,
    Atom,
    Literal,
    LocalRef,
    SharedRef,
    Slice,
)
from taskgroup._races.verdict import Access, Action


@operation
def _attribute(frame: AbstractFrame, name: str) -> None:
    frame.push(objects.attribute(frame, frame.pop(), name))


@operation
def _method(frame: AbstractFrame, name: str) -> None:
    frame.push(objects.attribute(frame, frame.pop(), name, to_call=True), NULL)


@operation
def _store_attribute(frame: AbstractFrame, name: str) -> None:
    value, target = frame.pop_many(2)
    writes.set_attribute(frame, target, (Literal(name),), value)


@operation
def _subscript(frame: AbstractFrame, _: None) -> None:
    target, key = frame.pop_many(2)
    frame.push(objects.subscript(frame, target, key))


@operation
def _store_subscript(frame: AbstractFrame, _: None) -> None:
    value, target, key = frame.pop_many(3)
    writes.store(frame, target, key, value)


@operation
def _element(frame: AbstractFrame, depth: int) -> None:
    frame.push(objects.element(frame, frame.state.stack[-depth]))


@operation
def _unpack(frame: AbstractFrame, counts: tuple[int, int | None]) -> None:
    whole, (before, after) = frame.pop(), counts
    parts = [objects.subscript(frame, whole, (Literal(at),)) for at in range(before)]
    if after is not None:
        parts.append(objects.collection(frame, objects.element(frame, whole)))
        parts += [objects.subscript(frame, whole, (Literal(at),)) for at in range(-after, 0)]
    frame.push(*reversed(parts))


@operation
def _binary(frame: AbstractFrame, symbol: str) -> None:
    left, right = frame.pop_many(2)
    result = indexes.binary(symbol.removesuffix("="), left, right)
    sources = result.sources | frame.heap.sources(left + right)
    kept: list[Atom] = []
    for atom in left if symbol.endswith("=") else ():
        if isinstance(atom, LocalRef):
            frame.heap.extend(atom.site, objects.element(frame, right))
            kept.append(atom)
        elif isinstance(atom, SharedRef) and (
            objects.is_array(atom) or objects.is_kind(atom, Counter)
        ):
            writes.mutate(frame, atom)
            kept.append(atom)
        elif objects.is_kind(atom, list, set, dict):  # as safe as `extend` and `update`
            kept.append(atom)
    frame.push((*kept, *[replace(result, sources=sources)][: len(kept) < len(left)]))


@operation
def _compare(frame: AbstractFrame, symbol: str) -> None:
    left, right = frame.pop_many(2)
    a, b = indexes.term(left), indexes.term(right)
    slots = [atom for atom in left + right if isinstance(atom, SharedRef) and atom.keys]
    if symbol not in ("==", "!="):
        for atom in slots:
            objects.note(frame, Action.RANK, atom)
    elif slots and min(a.spread, b.spread) == EVERY < max(a.spread, b.spread):
        frame.record(Access(Action.SEARCH, "", None, (), frame.where()))
    result = indexes.computed(symbol, a, b)
    if any(isinstance(atom, SharedRef) and objects.is_array(atom) for atom in left + right):
        frame.push(objects.collection(frame, (result,)))  # a mask
    else:
        frame.push((replace(result, spread=min(result.spread, FOLDED)),))


@operation
def _contains(frame: AbstractFrame, _: None) -> None:
    key, container = frame.pop_many(2)
    for atom in container:
        if isinstance(atom, SharedRef):
            objects.note(frame, Action.PROBE, atom, *indexes.keys(key))
    frame.push((OPAQUE,))


@operation
def _build_tuple(frame: AbstractFrame, count: int) -> None:
    frame.push(objects.make_tuple(frame.pop_many(count)))


@operation
def _build_list(frame: AbstractFrame, count: int) -> None:
    frame.push(frame.heap.make_list(frame.site(), frame.pop_many(count)))


@operation
def _build_dict(frame: AbstractFrame, count: int) -> None:
    flat = frame.pop_many(2 * count)
    frame.push(library.make_dict(frame, zip(flat[::2], flat[1::2], strict=True)))


@operation
def _build_keyed_dict(frame: AbstractFrame, count: int) -> None:
    names = frame.heap.sequence(frame.pop()) or [(OPAQUE,)] * count
    frame.push(library.make_dict(frame, zip(names, frame.pop_many(count), strict=True)))


@operation
def _build_slice(frame: AbstractFrame, count: int) -> None:
    frame.push((Slice(indexes.span(frame.pop_many(count))),))


@operation
def _build_string(frame: AbstractFrame, count: int) -> None:
    frame.push((indexes.combined("string", *map(indexes.term, frame.pop_many(count))),))


def _being_built(frame: AbstractFrame, depth: int) -> list[int]:
    return [atom.site for atom in frame.state.stack[-depth] if isinstance(atom, LocalRef)]


@operation
def _append(frame: AbstractFrame, depth: int) -> None:
    value = frame.pop()
    for site in _being_built(frame, depth):
        frame.heap.append(site, value)


@operation
def _extend(frame: AbstractFrame, depth: int) -> None:
    more = frame.pop()
    for site in _being_built(frame, depth):
        if (known := frame.heap.sequence(more)) is None:
            frame.heap.extend(site, objects.element(frame, more))
        for value in known or ():
            frame.heap.append(site, value)


@operation
def _add_entry(frame: AbstractFrame, depth: int) -> None:
    key, value = frame.pop_many(2)
    writes.store(frame, frame.state.stack[-depth], key, value)


@operation
def _update(frame: AbstractFrame, depth: int) -> None:
    more = frame.pop()
    for site in _being_built(frame, depth):
        library.copy_entries(frame, site, more)
