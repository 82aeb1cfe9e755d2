"""An instruction that may touch shared data, and the footprint of each kind of instruction."""

import dis
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Literal

from repro.explorer._access import calls, trusted
from repro.explorer._access.memory import ATOMS, CONTAINERS, READ, WRITE, Footprint, Memory
from repro.explorer._access.operands import (
    EMPTY,
    read_slots,
)

# The count of an operand that nothing else refers to: the stack, the list of `read_slots`, and the
# argument of `sys.getrefcount`.
SOLE_REFERENCE = 3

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
    loop: Literal["", "any", "spin"] = ""  # it jumps back; "spin": and no local changes in the loop
    new: Sequence[int] = ()  # slots that hold a container or cell which was made just before


@dataclass(slots=True, eq=False)
class Sites:
    """The sites of one function."""

    entry: Site
    start: int  # the offset at which a call begins, as against the resumption of a generator
    at: dict[int, Site]  # by offset
    is_task: bool  # if the library calls it, then as a piece of the program's work


def of_attribute(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.attribute(read_slots(frame, site.slots)[0], site.name, site.mode)


def of_trusted_attribute(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    holder, first_variable = read_slots(frame, (*site.slots, 0))
    footprint = memory.attribute(holder, site.name, site.mode)
    if (changes := trusted.changes_state(holder, site.name)) is not None:
        return [*footprint, *memory.entry(holder, "", WRITE if changes else site.mode)]
    if trusted.is_peek(holder, site.name, frame.f_code, first_variable):
        memory.peek(holder, site.name)
    return footprint


def of_replace_dict(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    holder, namespace = read_slots(frame, (site.slots[0], site.slots[0] - 1))
    memory.share_attributes(holder, namespace)
    return ()


def of_match_class(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.inspect_deeply(read_slots(frame, site.slots), attributes=True)


def of_global(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.entry(frame.f_globals, site.name, site.mode)


def of_cell(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.cell(read_slots(frame, site.slots)[0], site.name, site.mode)


def of_subscript(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    holder, key = read_slots(frame, site.slots)
    return calls.subscript(memory, holder, key, site.mode)


def of_slice(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return calls.subscript(memory, read_slots(frame, site.slots)[0], slice(None), site.mode)


def of_contains(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    key, holder = read_slots(frame, site.slots)
    keyed = issubclass(type(holder), (dict, set))
    return memory.item(holder, key, READ) if keyed else memory.inspect((holder,))


def of_inspect(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    values = read_slots(frame, site.slots)
    return () if type(values[0]) in ATOMS and type(values[-1]) in ATOMS else memory.inspect(values)


def of_inspect_deeply(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    values = read_slots(frame, site.slots)
    are_atoms = type(values[0]) in ATOMS and type(values[-1]) in ATOMS
    return () if are_atoms else memory.inspect_deeply(values)


def of_in_place(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    left, right = read_slots(frame, site.slots)
    if type(left) in ATOMS:
        return ()
    if issubclass(type(left), CONTAINERS):
        return memory.rewrite(left, (right,))
    return [*calls.subscript(memory, left, slice(None), WRITE), *memory.inspect((right,))]


def of_loop(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    values = read_slots(frame, site.slots)
    is_private = sys.getrefcount(values[0]) <= SOLE_REFERENCE
    if is_private and type(values[0]) is types.GeneratorType:
        return ()
    return memory.inspect(values) if is_private else calls.advance(memory, values[0])


def of_call(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    # One of the first two slots is empty, unless they hold a method and its object.
    values = [value for value in read_slots(frame, site.slots[:2]) if value is not EMPTY]
    if type(values[0]) is types.FunctionType:
        return ()
    return calls.call(memory, values[0], values[1:] + read_slots(frame, site.slots[2:]))


def of_call_unpacking(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    # The keywords, which come last, are always in a new dict.
    callee, arguments, *_ = (each for each in read_slots(frame, site.slots) if each is not EMPTY)
    given = arguments if type(arguments) in (tuple, list) else ()
    return [*memory.inspect((arguments,)), *calls.call(memory, callee, given)]


def call_sites(sites: Sites) -> dict[int, Site]:
    return {
        at: site for at, site in sites.at.items() if site.effect in (of_call, of_call_unpacking)
    }
