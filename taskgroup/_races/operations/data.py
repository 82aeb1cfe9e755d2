"""Attributes, subscripts, operators and displays."""

from collections import Counter

from taskgroup._races import conditions, indexes, library, objects, writes
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.indexes import EVERY, FOLDED, VARIES
from taskgroup._races.values import (
    NONE,
    NULL,
    OPAQUE,
    Atom,
    Literal,
    LocalRef,
    SharedRef,
    Slice,
    Tuple,
)
from taskgroup._races.verdict import Access, Action


def do_attribute(frame: AbstractFrame, name: str) -> None:
    frame.push(objects.attribute(frame, frame.pop(), name))


def do_method(frame: AbstractFrame, name: str) -> None:
    frame.push(objects.attribute(frame, frame.pop(), name, to_call=True), NULL)


def do_store_attribute(frame: AbstractFrame, name: str) -> None:
    value, target = frame.pop_many(2)
    writes.set_attribute(frame, target, (Literal(name),), value)


def do_subscript(frame: AbstractFrame, _: None) -> None:
    target, key = frame.pop_many(2)
    frame.push(objects.subscript(frame, target, key))


def do_store_subscript(frame: AbstractFrame, _: None) -> None:
    value, target, key = frame.pop_many(3)
    writes.store(frame, target, key, value)


def do_element(frame: AbstractFrame, depth: int) -> None:
    frame.push(objects.element(frame, frame.state.stack[-depth]))


def do_unpack(frame: AbstractFrame, counts: tuple[int, int | None]) -> None:
    whole, (before, after) = frame.pop(), counts
    parts = [objects.subscript(frame, whole, (Literal(at),)) for at in range(before)]
    if after is not None:
        parts.append(objects.collection(frame, objects.element(frame, whole)))
        parts += [objects.subscript(frame, whole, (Literal(at),)) for at in range(-after, 0)]
    frame.push(*reversed(parts))


def do_binary(frame: AbstractFrame, symbol: str) -> None:
    left, right = frame.pop_many(2)
    if symbol == "|" and all(
        isinstance(a, Tuple) or objects.is_kind(a, type) for a in left + right
    ):
        frame.push(objects.make_tuple([left, right]))  # to `isinstance`, `A | B` is `(A, B)`
        return
    result = indexes.binary(symbol.removesuffix("="), left, right)
    sources = result.sources | frame.heap.sources(left + right)
    kept: list[Atom] = []
    for atom in left if symbol.endswith("=") else ():
        if isinstance(atom, LocalRef):
            frame.heap.extend(atom.site, objects.element(frame, right))
            kept.append(atom)
        elif objects.is_array(atom) or objects.is_kind(atom, Counter):
            writes.mutate(frame, atom)
            kept.append(atom)
        elif objects.is_kind(atom, list, set, dict):  # as safe as `extend` and `update`
            kept.append(atom)
    frame.push((*kept, *[result._replace(sources=sources)][: len(kept) < len(left)]))


def do_compare(frame: AbstractFrame, symbol: str) -> None:
    left, right = frame.pop_many(2)
    if symbol in ("==", "!=") and all(map(conditions.compares_by_identity, left + right)):
        frame.push(conditions.is_same(frame, left, right, negated=symbol == "!="))
        return
    a, b = indexes.term(left), indexes.term(right)
    slots = [atom for atom in left + right if isinstance(atom, SharedRef) and atom.keys]
    if symbol not in ("==", "!="):
        for atom in slots:
            objects.note(frame, Action.RANK, atom)
    elif slots and min(a.spread, b.spread) == EVERY < max(a.spread, b.spread):
        frame.record(Access(Action.SEARCH, "", None, (), frame.where()))
    result = indexes.computed(symbol, a, b)
    if any(map(objects.is_array, left + right)):
        frame.push(objects.collection(frame, (result,)))  # a mask
    else:
        frame.push((result._replace(spread=min(result.spread, FOLDED)),))


def do_is(frame: AbstractFrame, negated: int) -> None:
    left, right = frame.pop_many(2)
    frame.push(conditions.is_same(frame, left, right, negated=bool(negated)))


def do_not(frame: AbstractFrame, _: None) -> None:
    frame.push(conditions.as_value(conditions.meets(frame, frame.pop(), "FALSE")))


def do_match_class(frame: AbstractFrame, _: None) -> None:
    subject, cls, _names = frame.pop_many(3)
    fails = conditions.is_instance(frame, subject, cls) == (Literal(False),)
    frame.push((NONE if fails else indexes.derive(VARIES, "case", indexes.term(subject)),))


def do_contains(frame: AbstractFrame, _: None) -> None:
    key, container = frame.pop_many(2)
    for atom in container:
        if isinstance(atom, SharedRef):
            objects.note(frame, Action.PROBE, atom, *indexes.keys(key))
    frame.push((OPAQUE,))


def do_build_tuple(frame: AbstractFrame, count: int) -> None:
    frame.push(objects.make_tuple(frame.pop_many(count)))


def do_build_list(frame: AbstractFrame, count: int) -> None:
    frame.push(frame.heap.make_list(frame.site(), frame.pop_many(count)))


def do_build_dict(frame: AbstractFrame, count: int) -> None:
    flat = frame.pop_many(2 * count)
    frame.push(library.make_dict(frame, zip(flat[::2], flat[1::2], strict=True)))


def do_build_keyed_dict(frame: AbstractFrame, count: int) -> None:
    names = frame.heap.sequence(frame.pop()) or [(OPAQUE,)] * count
    frame.push(library.make_dict(frame, zip(names, frame.pop_many(count), strict=True)))


def do_build_slice(frame: AbstractFrame, count: int) -> None:
    frame.push((Slice(indexes.span(frame.pop_many(count))),))


def do_build_string(frame: AbstractFrame, count: int) -> None:
    frame.push((indexes.combined("string", *map(indexes.term, frame.pop_many(count))),))


def _being_built(frame: AbstractFrame, depth: int) -> list[int]:
    return [atom.site for atom in frame.state.stack[-depth] if isinstance(atom, LocalRef)]


def do_append(frame: AbstractFrame, depth: int) -> None:
    value = frame.pop()
    for site in _being_built(frame, depth):
        frame.heap.append(site, value)


def do_extend(frame: AbstractFrame, depth: int) -> None:
    more = frame.pop()
    for site in _being_built(frame, depth):
        if (known := frame.heap.sequence(more)) is None:
            frame.heap.extend(site, objects.element(frame, more))
        for value in known or ():
            frame.heap.append(site, value)


def do_add_entry(frame: AbstractFrame, depth: int) -> None:
    key, value = frame.pop_many(2)
    writes.store(frame, frame.state.stack[-depth], key, value)


def do_update(frame: AbstractFrame, depth: int) -> None:
    more = frame.pop()
    for site in _being_built(frame, depth):
        library.copy_entries(frame, site, more)
