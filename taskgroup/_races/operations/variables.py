"""The stack, variables and imports."""

import builtins
from types import CodeType
from typing import Any

from taskgroup._races import indexes, library, locks, objects, peek, writes
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.heap import SHARED, VALUE
from taskgroup._races.indexes import FIXED, VARIES
from taskgroup._races.values import (
    ELLIPSIS,
    NONE,
    NULL,
    OPAQUE,
    Cell,
    Literal,
    Live,
    SharedRef,
    Slice,
    Term,
    Value,
    literal,
    only,
    share,
    union,
)

_MAX_CONSTANTS = 32


def do_opaque(frame: AbstractFrame, counts: tuple[int, int]) -> None:
    inputs = map(indexes.term, frame.pop_many(counts[0]))
    frame.push(*[(indexes.derive(VARIES, "opaque", *inputs),)] * counts[1])


def do_constant(frame: AbstractFrame, thing: object) -> None:
    frame.push(_describe(thing))


def _describe(thing: Any) -> Value:
    if simple := literal(thing):
        return (simple,)
    if thing is Ellipsis:  # often a sentinel
        return (ELLIPSIS,)
    if type(thing) is CodeType:
        return (Live(thing),)
    if type(thing) is tuple and (len(thing) < _MAX_CONSTANTS or type(thing[0]) is str):
        return objects.make_tuple([_describe(each) for each in thing])
    if type(thing) is slice:
        return (Slice(indexes.span([_describe(thing.start), _describe(thing.stop)])),)
    return (Term(FIXED, id(thing)),)


def do_null(frame: AbstractFrame, _: None) -> None:
    frame.push(NULL)


def do_pop(frame: AbstractFrame, _: None) -> None:
    frame.pop()


def do_copy(frame: AbstractFrame, depth: int) -> None:
    frame.push(frame.state.stack[-depth])


def do_swap(frame: AbstractFrame, depth: int) -> None:
    stack = frame.state.stack
    stack[-1], stack[-depth] = stack[-depth], stack[-1]


def do_load(frame: AbstractFrame, name: str) -> None:
    frame.push(locks.guess_from_name(name, frame.state.names.get(name) or (OPAQUE,)))


def do_store(frame: AbstractFrame, name: str) -> None:
    frame.state.names[name] = frame.pop()


def do_make_cell(frame: AbstractFrame, name: str) -> None:
    frame.heap.objects[frame.site()] = {VALUE: frame.state.names.get(name, ())}
    frame.state.names[name] = (Cell(frame.site(), name),)


def do_load_cell(frame: AbstractFrame, name: str) -> None:
    found: list[Value] = []
    for cell in frame.state.names.get(name, ()):
        if isinstance(cell, Cell):
            found.append(frame.heap.get(cell.site, VALUE))
        elif isinstance(cell, Live):
            origin = (id(cell.object), (name,))
            found.append((share(name, peek.contents(cell.object), origin),))
    frame.push(locks.guess_from_name(name, union(found) or (OPAQUE,)))


def do_store_cell(frame: AbstractFrame, name: str) -> None:
    value = frame.pop()
    for cell in frame.state.names.get(name, ()):
        if isinstance(cell, Live):
            writes.assign(frame, name, id(cell.object), value)
        elif isinstance(cell, Cell) and frame.heap.get(cell.site, SHARED):
            writes.assign(frame, name, cell.site, value)
        elif isinstance(cell, Cell):
            frame.heap.set(cell.site, VALUE, value)


def do_load_global(frame: AbstractFrame, name: str) -> None:
    found = dict.get(frame.namespace, name, vars(builtins).get(name, peek.MISSING))
    frame.push((share(name, found, (id(frame.namespace), (name,))),))


def do_store_global(frame: AbstractFrame, name: str) -> None:
    writes.assign(frame, name, id(frame.namespace), frame.pop())


def do_import_module(frame: AbstractFrame, name: str) -> None:
    level, names = frame.pop_many(2)
    match only(level), dict.get(frame.namespace, "__package__"):
        case Literal(int() as dots), package if dots and type(package) is str:
            name = ".".join(filter(None, [package.rsplit(".", dots - 1)[0], name]))
    frame.push(library.module(name.partition(".")[0] if names == (NONE,) else name))


def do_import_from(frame: AbstractFrame, name: str) -> None:
    found = objects.attribute(frame, frame.state.stack[-1], name)
    frame.push(
        tuple(
            a._replace(name=name, imported=True) if isinstance(a, SharedRef) else a for a in found
        )
    )
