"""Writing to variables, attributes and slots."""

from collections.abc import Hashable
from types import ModuleType

from taskgroup._races import conditions, indexes, objects, peek
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.heap import LENGTH
from taskgroup._races.values import (
    NONE,
    Atom,
    Key,
    Literal,
    LocalRef,
    SharedRef,
    Slice,
    Term,
    Value,
    only,
    place,
    root,
)
from taskgroup._races.verdict import Access, Action, Written


def assign(frame: AbstractFrame, name: str, base: Hashable, value: Value) -> None:
    """`name = value`, for a variable in the namespace or cell `base`."""
    write(frame, Action.ASSIGN, name, SharedRef(name, base), (Literal(name),), value)


def set_attribute(frame: AbstractFrame, target: Value, name: Value, value: Value) -> None:
    key = objects.single_key(name)
    for atom in target:
        if isinstance(atom, LocalRef) and isinstance(key, Literal):
            frame.heap.set(atom.site, key.value, value)
        elif isinstance(atom, SharedRef) and not objects.is_per_thread(atom):
            suffix = f".{key.value}" if isinstance(key, Literal) else "[]"
            write(frame, Action.SET, atom.name + suffix, atom, (key,), value)


def store(frame: AbstractFrame, target: Value, key: Value, value: Value) -> None:
    for atom in target:
        if conditions.exact_class(frame, atom) is str:
            continue  # an option such as "auto", which the code tests and replaces before it writes
        # A fixed slot of a shared object is reported here, whatever its `__setitem__` does.
        if isinstance(atom, LocalRef) or indexes.term(key).spread >= indexes.VARIES:
            frame.call(objects.special(frame, atom, "__setitem__"), key, value)
        if isinstance(atom, LocalRef):
            if isinstance(only(key), Slice):
                frame.heap.extend(atom.site, objects.element(frame, value))
            else:
                frame.heap.store(atom.site, objects.single_key(key), value)
        elif isinstance(atom, SharedRef):
            write(frame, Action.STORE, atom.name, atom, indexes.keys(key), value)


def mutate(frame: AbstractFrame, *targets: Atom) -> None:
    """An update in place that is not one step, such as `Counter.update`."""
    for target in targets:
        if isinstance(target, SharedRef):
            write(frame, Action.MUTATE, target.name, target, (), ())


def write(
    frame: AbstractFrame,
    action: Action,
    name: str,
    owner: SharedRef,
    keys: tuple[Key, ...],
    value: Value,
) -> None:
    if frame.code and peek.is_standard(frame.code.co_filename) and root(name) in frame.namespace:
        return  # the standard library's own caches are not the user's to fix
    path = (*owner.keys, *keys)
    keyed = indexes.spread_of(path) > indexes.FIXED
    locked = any(keyed or not lock.keyed for lock in frame.state.held())
    changed = tuple(  # a memo may put back what it found, and `|=` on a set always does
        atom
        for atom in value
        if (len(value) == 1 and not objects.is_kind(atom, list, set, dict))
        or not (isinstance(atom, SharedRef) and (atom.base, atom.keys) == (owner.base, path))
    )
    written = _written(frame, changed, place(owner.base, path))
    sources = frame.heap.sources(changed)
    frame.analysis.understood = True
    frame.analysis.written.add(place(owner.base, path))
    frame.record(
        Access(
            action,
            name,
            owner.base,
            path,
            frame.where(),
            owner.kind,
            written,
            sources,
            locked,
            frame.in_loop,
        )
    )


def _written(frame: AbstractFrame, value: Value, target: Hashable) -> Written:
    if any(map(_is_module, value)) and all(_is_module(a) or a == NONE for a in value):
        return Written.MODULE
    if value == (NONE,):
        return Written.NONE
    for atom in value:
        if isinstance(atom, LocalRef) and objects.is_kind(atom, list, dict, set):
            fields = frame.heap.fields(atom.site)
            if len(value) > 1 or all(name == LENGTH for name in fields):
                return Written.EMPTY
        if isinstance(atom, Term) and atom.offset and target in atom.sources:
            return Written.COUNT
    return Written.OTHER


def _is_module(atom: Atom) -> bool:
    return isinstance(atom, SharedRef) and (atom.imported or objects.is_kind(atom, ModuleType))
