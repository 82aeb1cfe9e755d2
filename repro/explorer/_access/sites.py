"""An instruction that may touch shared data, and the footprint of each kind of instruction."""

import dis
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Literal

from repro.explorer._access import calls, log_lines, trusted
from repro.explorer._access.memory import (
    ATOMS,
    CONTAINERS,
    READ,
    WRITE,
    Footprint,
    Memory,
    is_builtin,
)
from repro.explorer._access.operands import EMPTY, read_slot, read_slots, without_proxy


def _count_of_a_variable() -> int:
    value = object()
    return sys.getrefcount(value)


# The count of an operand that only the stack refers to, once we have it in a variable.
SOLE_REFERENCE = _count_of_a_variable() + 1
# Iterators that read no variable, as long as one loop has them to itself.
_READ_NOTHING = frozenset({types.GeneratorType, *(type(iter(each)) for each in (range(0), (), ""))})

_NEW: object = object.__new__

Effect = Callable[[Memory, "Site", FrameType], Footprint]


@dataclass(slots=True, eq=False)
class Site:
    """One instruction, or the entry to a function."""

    tag: int  # names it in a schedule, on any machine
    file: str
    function: str
    position: dis.Positions
    effect: Effect | None = None
    slots: Sequence[int] = ()  # of the operands that `effect` reads
    mode: int = READ
    name: str = ""  # of the attribute, global or cell
    reads: str | None = None  # `name`, if the instruction does nothing but read it
    # It begins a round of a `for` loop, or jumps back in another; "spin": which changes no local.
    loop: Literal["", "for", "any", "spin"] = ""
    new: Sequence[int] = ()  # slots that hold a container or cell which was made just before
    keywords: Sequence[str] = ()  # the names that a call passes


@dataclass(slots=True, eq=False)
class Sites:
    """The sites of one function."""

    entry: Site
    start: int  # the offset at which a call begins, as against the resumption of a generator
    at: dict[int, Site]  # by offset
    is_task: bool  # if the library calls it, then as a piece of the program's work


def of_attribute(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.attribute(read_slot(frame, site.slots[0]), site.name, site.mode)


def of_trusted_attribute(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    holder, first_variable = read_slots(frame, (*site.slots, 0))
    footprint = memory.attribute(holder, site.name, site.mode)
    if (changes := trusted.changes_state(holder, site.name)) is not None:
        mode = WRITE if changes else site.mode
        touched = trusted.variables(holder, site.name)
        return [*footprint, *(use for each in touched for use in memory.entry(*each, mode))]
    if trusted.is_peek(holder, site.name, frame.f_code, first_variable):
        memory.peek(holder, site.name)
    return footprint


def of_replace_dict(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    holder, namespace = read_slots(frame, (site.slots[0], site.slots[0] - 1))
    memory.share_attributes(holder, namespace)
    return ()


def of_replace_class(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    """Every attribute that either class defines may change."""
    holder, new = read_slots(frame, site.slots)
    classes = (*type(holder).__mro__, *(new.__mro__ if issubclass(type(new), type) else ()))
    names = {"__class__"}.union(*(vars(each) for each in classes if not is_builtin(each)))
    return [each for name in names for each in memory.attribute(holder, name, WRITE)]


def of_match_class(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.inspect_deeply(read_slots(frame, site.slots), attributes=True)


def of_global(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    footprint = memory.entry(frame.f_globals, site.name, site.mode)
    if site.mode == READ and memory.may_lack(frame.f_globals, site.name):
        return [*footprint, *memory.entry(frame.f_builtins, site.name, READ)]
    return footprint


def of_name(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    """A name at the top of a module, or of code that `exec` runs with locals of its own."""
    if (space := frame.f_locals) is frame.f_globals:
        return of_global(memory, site, frame)
    outer = of_global(memory, site, frame) if site.mode == READ else ()
    return [*memory.entry(space, site.name, site.mode), *outer]


def of_special_method(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    """The instruction touches nothing but what the interpreter reads implicitly."""
    return ()


def of_cell(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.cell(read_slot(frame, site.slots[0]), site.name, site.mode)


def of_subscript(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    holder, key = read_slots(frame, site.slots)
    return calls.subscript(memory, without_proxy(holder), key, site.mode)


def of_slice(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return calls.subscript(memory, read_slot(frame, site.slots[0]), slice(None), site.mode)


def of_contains(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    key, holder = read_slots(frame, site.slots)
    holder = without_proxy(holder)
    if issubclass(type(holder), (dict, set)):
        return memory.item(holder, key, READ)
    if issubclass(type(key), CONTAINERS):  # which is compared with the contents of each item
        return memory.inspect_deeply((holder, key))
    return memory.inspect((holder,))


def of_operand(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    value = read_slot(frame, site.slots[0])
    return () if type(value) in ATOMS else memory.inspect((value,))


def of_inspect(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    values = read_slots(frame, site.slots)
    return () if type(values[0]) in ATOMS and type(values[-1]) in ATOMS else memory.inspect(values)


def of_inspect_deeply(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    values = read_slots(frame, site.slots)
    are_atoms = type(values[0]) in ATOMS and type(values[-1]) in ATOMS
    return () if are_atoms else memory.inspect_deeply(values)


def of_in_place(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    left = read_slot(frame, site.slots[0])
    if type(left) in ATOMS:
        return ()
    right = read_slot(frame, site.slots[1])
    if issubclass(type(left), CONTAINERS):
        return memory.rewrite(left, (right,))
    return [*calls.subscript(memory, left, slice(None), WRITE), *memory.inspect((right,))]


def of_loop(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    iterator = read_slot(frame, site.slots[0])
    if sys.getrefcount(iterator) > SOLE_REFERENCE:
        return calls.advance(memory, iterator)
    return () if type(iterator) in _READ_NOTHING else memory.inspect((iterator,))


def of_call(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    # One of the first two slots is empty, unless they hold a method and its object.
    slots = site.slots
    callee = read_slot(frame, slots[0])
    if callee is EMPTY:
        callee, slots = read_slot(frame, slots[1]), slots[1:]
    if type(callee) is types.FunctionType and callee.__globals__ is not log_lines.GLOBALS:
        return ()
    if type(callee) is type and callee.__new__ is _NEW:
        memory.constructs = callee
    arguments = read_slots(frame, slots[1:])
    if arguments and arguments[0] is EMPTY:
        del arguments[0]
    return calls.call(memory, callee, arguments, site.keywords)


def of_call_unpacking(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    # The keywords, which come last, are always in a new dict.
    callee, arguments, *rest = (each for each in read_slots(frame, site.slots) if each is not EMPTY)
    given = arguments if type(arguments) in (tuple, list) else ()
    keywords = [*rest[0]] if rest and type(rest[0]) is dict else ()
    return [*memory.inspect((arguments,)), *calls.call(memory, callee, given, keywords)]


def call_sites(sites: Sites) -> dict[int, Site]:
    return {
        at: site for at, site in sites.at.items() if site.effect in (of_call, of_call_unpacking)
    }
