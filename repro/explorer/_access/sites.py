"""The instructions of a function that may touch shared data, and what each does to its operands."""

import dis
import functools
import inspect
import os
import queue
import sys
import threading
import types
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Literal

from repro.explorer._access import calls
from repro.explorer._access.lines import dotted_name
from repro.explorer._access.memory import ATOMS, CONTAINERS, READ, RESIZE, WRITE, Footprint, Memory
from repro.explorer._access.operands import (
    EMPTY,
    read_slots,
    stack_depths,
    stack_effect,
    variable_slots,
)
from repro.explorer._runtime import is_standard

# The count of an operand that nothing else refers to: the stack, the list of `read_slots`, and the
# argument of `sys.getrefcount`.
SOLE_REFERENCE = 3

_SYNCHRONIZING = (
    *(threading.Event, threading.Condition, threading.Semaphore, threading.Barrier),
    *(queue.Queue, futures.Future, futures.Executor),
)
# Their attributes that change, and that can be read without a step.
_UNGUARDED = frozenset(
    [
        "queue",
        "unfinished_tasks",
        "n_waiting",
        "broken",
        "_flag",
        "_waiters",
        "_value",
        "_state",
        "_shutdown",
        "_threads",
    ]
)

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
    may_peek: bool = False  # It reads an attribute with a name that `is_peek` is about.
    new: Sequence[int] = ()  # slots that hold a container or cell which was made just before


@dataclass(slots=True, eq=False)
class Sites:
    """The sites of one function."""

    entry: Site
    start: int  # the offset at which a call begins, as against the resumption of a generator
    at: dict[int, Site]  # by offset
    is_task: bool  # if the library calls it, then as a piece of the program's work


def _attribute(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.attribute(read_slots(frame, site.slots)[0], site.name, site.mode)


def _global(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.entry(frame.f_globals, site.name, site.mode)


def _cell(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return memory.cell(read_slots(frame, site.slots)[0], site.name, site.mode)


def _subscript(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    holder, key = read_slots(frame, site.slots)
    return calls.subscript(memory, holder, key, site.mode)


def _slice(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    return calls.subscript(memory, read_slots(frame, site.slots)[0], slice(None), site.mode)


def _contains(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    key, holder = read_slots(frame, site.slots)
    keyed = issubclass(type(holder), (dict, set))
    return memory.item(holder, key, READ) if keyed else memory.inspect((holder,))


def _inspect(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    values = read_slots(frame, site.slots)
    return () if type(values[0]) in ATOMS and type(values[-1]) in ATOMS else memory.inspect(values)


def _in_place(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    left, right = read_slots(frame, site.slots)
    if type(left) in ATOMS:
        return ()
    if issubclass(type(left), CONTAINERS):
        return memory.rewrite(left, (right,))
    return [*calls.subscript(memory, left, slice(None), WRITE), *memory.inspect((right,))]


def _loop(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    values = read_slots(frame, site.slots)
    is_private = sys.getrefcount(values[0]) <= SOLE_REFERENCE
    if is_private and type(values[0]) is types.GeneratorType:
        return ()
    return memory.inspect(values) if is_private else calls.advance(memory, values[0])


def _call(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    # One of the first two slots is empty, unless they hold a method and its object.
    values = [value for value in read_slots(frame, site.slots[:2]) if value is not EMPTY]
    if type(values[0]) is types.FunctionType:
        return ()
    return calls.call(memory, values[0], values[1:] + read_slots(frame, site.slots[2:]))


def _call_unpacking(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    # The keywords, which come last, are always in a new dict.
    callee, arguments, *_ = (each for each in read_slots(frame, site.slots) if each is not EMPTY)
    given = arguments if type(arguments) in (tuple, list) else ()
    return [*memory.inspect((arguments,)), *calls.call(memory, callee, given)]


def is_peek(site: Site, frame: FrameType) -> bool:
    """Whether the program looks into a synchronization object, whose own writes are not watched.

    A method of a subclass, such as a queue's `_put`, is called under the object's lock.
    """
    holder, first = read_slots(frame, (*site.slots, 0))
    is_own = frame.f_code.co_argcount and first is holder and frame.f_code.co_varnames[0] == "self"
    return issubclass(type(holder), _SYNCHRONIZING) and not is_own


def unpacking_calls(sites: Sites) -> dict[int, Site]:
    """Only the sites of the form `function(*arguments)`."""
    return {offset: site for offset, site in sites.at.items() if site.effect is _call_unpacking}


# By instruction: its effect, its mode, and where its operands are, counted down from the top.
_PLAIN: dict[str, tuple[Effect, int, tuple[int, ...]]] = {
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"), (_attribute, READ, (1,))),
    **dict.fromkeys(("STORE_ATTR", "DELETE_ATTR"), (_attribute, WRITE, (1,))),
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME"), (_global, READ, ())),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), (_global, WRITE, ())),
    **dict.fromkeys(("STORE_NAME", "DELETE_NAME"), (_global, WRITE, ())),
    "LOAD_DEREF": (_cell, READ, ()),
    **dict.fromkeys(("STORE_DEREF", "DELETE_DEREF"), (_cell, WRITE, ())),
    "BINARY_SUBSCR": (_subscript, READ, (2, 1)),
    "STORE_SUBSCR": (_subscript, WRITE, (2, 1)),
    "DELETE_SUBSCR": (_subscript, RESIZE, (2, 1)),
    "BINARY_SLICE": (_slice, READ, (3,)),
    "STORE_SLICE": (_slice, WRITE, (3,)),
    "SEND": (_inspect, READ, (3, 2) if sys.version_info >= (3, 15) else (2,)),
    "CONTAINS_OP": (_contains, READ, (2, 1)),
    # From 3.15 a loop keeps two slots: a list and its index, or an iterator and nothing.
    "FOR_ITER": (_loop, READ, (2 if sys.version_info >= (3, 15) else 1,)),
    **dict.fromkeys(("MATCH_KEYS", "FORMAT_WITH_SPEC"), (_inspect, READ, (2,))),
    **dict.fromkeys(
        [
            "UNPACK_SEQUENCE",
            "UNPACK_EX",
            "LIST_EXTEND",
            "SET_UPDATE",
            "DICT_UPDATE",
            "DICT_MERGE",
            "GET_LEN",
            "FORMAT_VALUE",
            "FORMAT_SIMPLE",
            "CONVERT_VALUE",
            "GET_YIELD_FROM_ITER",
        ],
        (_inspect, READ, (1,)),
    ),
}
_TRUTH_TESTS = ("TO_BOOL", "UNARY_NOT", "IF_TRUE", "IF_FALSE", "_OR_POP")  # how their names end
_GIVE_BOOL = ("TO_BOOL", "UNARY_NOT", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "CHECK_EXC_MATCH")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ADVANCE = ("FOR_ITER", "SEND", "YIELD_VALUE")
_MAKE = ("BUILD_LIST", "BUILD_MAP", "BUILD_CONST_KEY_MAP", "BINARY_SLICE", "GET_ITER")
# Built-in functions and methods that return a new object which can have no weak reference.
_MAKERS = frozenset(
    [
        "list",
        "dict",
        "defaultdict",
        "bytearray",
        "sorted",
        "copy",
        "fromkeys",
        "split",
        "rsplit",
        "splitlines",
        "readlines",
        "findall",
        "listdir",
        "tolist",
        "groupdict",
        "dir",
        "iter",
        "count",
        "cycle",
        "chain",
        "islice",
        "reversed",
        "enumerate",
        "zip",
        "map",
        "filter",
        "loads",
        "md5",
        "sha1",
        "sha256",
    ]
)


def _operation(
    each: dis.Instruction, before: dis.Instruction | None
) -> tuple[Effect, int, tuple[int, ...]] | None:
    """`before` is the instruction that made the top operand, if no jump could have brought it."""
    name, after = each.opname, before.opname if before else ""
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _CALLS:
        count = 1 - stack_effect(each)
        slots = range(count, int(name == "CALL_KW"), -1)
        return _call_unpacking if name == "CALL_FUNCTION_EX" else _call, READ, tuple(slots)
    if name.endswith(_TRUTH_TESTS):
        # From 3.13 the others only ever get what TO_BOOL has made.
        converts = name == "TO_BOOL" or sys.version_info < (3, 13)
        return (_inspect, READ, (1,)) if converts and after not in _GIVE_BOOL else None
    if name == "GET_ITER":
        return None if after in _CALLS else (_inspect, READ, (1,))
    if name == "BINARY_OP" and each.argrepr == "[]":
        return _PLAIN["BINARY_SUBSCR"]
    if name in ("BINARY_OP", "COMPARE_OP"):
        constant = before is not None and after in ("LOAD_CONST", "LOAD_SMALL_INT")
        if (
            constant
            and before
            and type(before.argval) in (int, float, str)
            and "*" not in each.argrepr
        ):
            return None
        in_place = name == "BINARY_OP" and each.argrepr.endswith("=")
        return _in_place if in_place else _inspect, READ, (2, 1)
    return None


def _makers(instructions: Sequence[dis.Instruction], depths: dict[int, int]) -> Iterator[int]:
    """The offsets of the instructions whose result, if it is a container, is a new one."""
    names: dict[int, str] = {}  # by depth, those under which the values there were loaded
    sliced = False
    for each in instructions:
        if each.offset not in depths:
            continue
        top = depths[each.offset] + stack_effect(each)
        if each.opname in _CALLS:
            if not _MAKERS.isdisjoint((names.get(top - 1), names.get(top))):
                yield each.offset
        elif each.opname == "BINARY_SUBSCR" or each.argrepr == "[]":
            if sliced:
                yield each.offset
        elif each.opname in _MAKE or (
            each.opname == "BINARY_OP" and each.argrepr in ("+", "*", "|")
        ):
            yield each.offset
        sliced = each.opname == "BUILD_SLICE" or type(each.argval) is slice
        if each.opname not in ("PRECALL", "KW_NAMES", "EXTENDED_ARG"):
            names = {depth: name for depth, name in names.items() if depth < top - 1}
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_METHOD"):
            names[top - 1] = each.argval


@functools.lru_cache(maxsize=8192)
def sites_of(code: CodeType, file: str) -> Sites:
    """`file` is part of the key because code from different files can compare equal."""
    instructions = list(dis.get_instructions(code))
    depths = stack_depths(code, instructions)
    makers = set(_makers(instructions, depths))
    variables = variable_slots(code)
    prefix = zlib.crc32(
        os.fsencode(f"{dotted_name(file)}:{code.co_qualname}:{code.co_firstlineno}")
    )

    def site_at(offset: int, position: dis.Positions | None) -> Site:
        tag = zlib.crc32(b"%d" % offset, prefix) or 1
        if position is None or position.lineno is None:
            position = dis.Positions(code.co_firstlineno)
        return Site(tag, file, code.co_qualname, position)

    found: dict[int, Site] = {}
    before: dis.Instruction | None = None
    offset = None  # An instruction is traced at its first EXTENDED_ARG, if it has any.
    for each in instructions:
        offset = each.offset if offset is None else offset
        before = None if each.is_jump_target else before
        if each.opname == "EXTENDED_ARG":
            continue
        is_class_body = each.opname.endswith("_NAME") and code.co_name != "<module>"
        operation = None if is_class_body else _operation(each, before)
        is_made = before is not None and before.offset in makers
        if each.offset in depths and (operation or is_made or "BACKWARD" in each.opname):
            site = found[offset] = site_at(offset, each.positions)
            top = len(variables) + depths[each.offset]
            site.new = (top - 1,) if is_made else ()
            if "BACKWARD" in each.opname:
                body = (
                    other.opname for other in instructions if each.argval <= other.offset < offset
                )
                changes = any("STORE_FAST" in name or name in _ADVANCE for name in body)
                site.loop = "any" if changes else "spin"
            if operation is not None:
                site.effect, site.mode, operands = operation
                site.slots = (
                    [each.arg or 0] if site.effect is _cell else [top - n for n in operands]
                )
            if site.effect in (_attribute, _global, _cell):
                site.name = each.argval
                site.may_peek = site.effect is _attribute and site.name in _UNGUARDED
                site.reads = (
                    site.name
                    if site.mode == READ and site.name not in ("__dict__", *_UNGUARDED)
                    else None
                )
        before, offset = each, None

    entry = site_at(-1, None)
    entry.new = _made_on_entry(code, variables)
    start = max(
        each.offset for each in instructions if (each.opname, (each.arg or 0) & 3) == ("RESUME", 0)
    )
    # Named tuples and data classes compile their methods from strings, also the library's own.
    generated = file == "<string>" and variables[:1] in (["_cls"], ["self"])
    return Sites(entry, start, found, not (generated or is_standard(file)))


def _made_on_entry(code: CodeType, variables: list[str]) -> list[int]:
    """The slots of the function's cells, its `**keywords`, and the object that it initializes."""
    own = len(variables) - len(code.co_freevars)
    slots = [at for at, name in enumerate(variables[:own]) if name in code.co_cellvars]
    if code.co_flags & inspect.CO_VARKEYWORDS:
        has_rest = bool(code.co_flags & inspect.CO_VARARGS)
        slots.append(code.co_argcount + code.co_kwonlyargcount + has_rest)
    if code.co_name == "__init__" and code.co_argcount:
        slots.append(0)
    return slots
