"""What the check knows of the methods of built-in containers and of locks."""

import os
from collections import Counter, deque
from queue import SimpleQueue

from taskgroup._races import indexes, locks, objects, writes
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.heap import KEYS
from taskgroup._races.library import call_unknown, copy_entries, enter, shallow_copy
from taskgroup._races.values import (
    OPAQUE,
    UNKNOWN,
    Arguments,
    Atom,
    Key,
    Literal,
    LocalRef,
    SharedRef,
    Value,
    only,
    union,
)
from taskgroup._races.verdict import Action

_GROW = frozenset({"append", "appendleft", "add", "put", "put_nowait", "extend"})


def call_method(frame: AbstractFrame, receiver: Atom, name: str, arguments: Arguments) -> Value:
    given = arguments.positional
    match name, given:
        case "acquire" | "__enter__", _:
            frame.state.acquired |= locks.locks_of(receiver)
        case "release" | "__exit__", _:
            frame.state.acquired -= locks.locks_of(receiver)
        case "enter_context", [manager]:
            taken, entered = enter(frame, manager)
            frame.state.acquired |= taken
            return entered
        case "__setitem__" | "__delitem__", [key, *value]:
            writes.store(frame, (receiver,), key, union(value))
        case "__setattr__" | "__delattr__", [key, *value]:
            writes.set_attribute(frame, (receiver,), key, union(value))
    if isinstance(receiver, SharedRef):
        return _shared_method(frame, receiver, name, arguments)
    if isinstance(receiver, LocalRef) and (found := _own_method(frame, receiver, name, given)):
        return found
    return call_unknown(frame, receiver, arguments, name)


def _shared_method(
    frame: AbstractFrame, owner: SharedRef, name: str, arguments: Arguments
) -> Value:
    given = arguments.positional
    is_container = objects.is_kind(owner, list, dict, set, deque) or objects.is_array(owner)
    is_mapping = objects.is_kind(owner, dict) or owner.kind == UNKNOWN
    match name, given:
        case "get" | "setdefault", [key, *default] if is_mapping:
            found = objects.slot(frame, owner, indexes.keys(key))
            if name == "setdefault":  # one step, so all items get the same object
                kind = getattr(only(union(default)), "kind", UNKNOWN)
                return tuple(
                    a._replace(kind=kind) if isinstance(a, SharedRef) and a.kind == UNKNOWN else a
                    for a in found
                )
            objects.note(frame, Action.PROBE, owner, *indexes.keys(key))
            return union([found, *(d for d in default if isinstance(only(d), LocalRef))])
        case "values", [] if is_mapping:
            return objects.collection(frame, objects.any_slot(frame, owner))
        case "keys", [] if is_mapping:
            return objects.collection(frame, (objects.any_key(owner),))
        case "items", [] if is_mapping:
            pair = [(objects.any_key(owner),), objects.any_slot(frame, owner)]
            return objects.collection(frame, objects.make_tuple(pair))
        case "copy", [] if objects.is_kind(owner, dict, list, deque):
            return shallow_copy(frame, owner)
        case "update" | "subtract", _ if objects.is_kind(owner, Counter):
            writes.mutate(frame, owner)
        case "update", _ if objects.is_kind(owner, dict, type(os.environ)):
            for keyword, value in arguments.keywords:
                writes.store(frame, (owner,), (Literal(keyword),), value)
            for atom in union(given):
                fields = frame.heap.fields(atom.site) if isinstance(atom, LocalRef) else {}
                for field, value in fields.items():
                    if isinstance(field, Key) and objects.is_kind(atom, dict):
                        writes.store(frame, (owner,), (field,), value)
        case "clear" | "sort" | "reverse" | "fill", _ if is_container:
            writes.mutate(frame, owner)
        case _ if name in _GROW:
            frame.analysis.understood |= objects.is_kind(owner, list, deque, set, SimpleQueue)
            objects.note(frame, Action.GROW, owner)
            return (OPAQUE,)
    return call_unknown(frame, owner, arguments, name)


def _own_method(frame: AbstractFrame, made: LocalRef, name: str, given: tuple[Value, ...]) -> Value:
    heap, site = frame.heap, made.site
    heap.may_empty(site)
    match name, given:
        case "extend", [more]:
            heap.extend(site, objects.element(frame, more))
        case "update", [more] if objects.is_kind(made, dict):
            copy_entries(frame, site, more)
        case _, [value] if name in _GROW:
            heap.extend(site, value)
        case "get" | "setdefault", [key, *default]:
            return union([objects.subscript(frame, (made,), key), *default, (OPAQUE,)])
        case "pop" | "popleft", _:
            heap.extend(site, heap.elements(site))
            return objects.without_literals(heap.elements(site))
        case "values", []:
            return objects.collection(frame, objects.without_literals(heap.elements(site)))
        case "items", []:
            pair = [
                heap.get(site, KEYS) or (OPAQUE,),
                objects.without_literals(heap.elements(site)),
            ]
            return objects.collection(frame, objects.make_tuple(pair))
        case _:
            return ()
    return (OPAQUE,)
