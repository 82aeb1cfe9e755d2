"""Finding the sites in a function's bytecode."""

import dis
import functools
import inspect
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from types import CodeType

from repro.explorer._access import sites, trusted
from repro.explorer._access.lines import dotted_name
from repro.explorer._access.memory import READ, RESIZE, WRITE
from repro.explorer._access.operands import (
    stack_depths,
    stack_effect,
    variable_slots,
)
from repro.explorer._access.sites import Effect, Site, Sites
from repro.explorer._access.written import SPECIAL
from repro.explorer._runtime import is_standard

# By instruction: its effect, its mode, and where its operands are, counted down from the top.
_PLAIN: dict[str, tuple[Effect, int, tuple[int, ...]]] = {
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"), (sites.of_attribute, READ, (1,))),
    "LOAD_SUPER_ATTR": (sites.of_attribute, READ, (1,)),
    **dict.fromkeys(("STORE_ATTR", "DELETE_ATTR"), (sites.of_attribute, WRITE, (1,))),
    "LOAD_GLOBAL": (sites.of_global, READ, ()),
    "LOAD_NAME": (sites.of_name, READ, ()),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), (sites.of_global, WRITE, ())),
    **dict.fromkeys(("STORE_NAME", "DELETE_NAME"), (sites.of_name, WRITE, ())),
    "LOAD_DEREF": (sites.of_cell, READ, ()),
    **dict.fromkeys(("STORE_DEREF", "DELETE_DEREF"), (sites.of_cell, WRITE, ())),
    "BINARY_SUBSCR": (sites.of_subscript, READ, (2, 1)),
    "STORE_SUBSCR": (sites.of_subscript, WRITE, (2, 1)),
    "DELETE_SUBSCR": (sites.of_subscript, RESIZE, (2, 1)),
    "BINARY_SLICE": (sites.of_slice, READ, (3,)),
    "STORE_SLICE": (sites.of_slice, WRITE, (3,)),
    "SEND": (sites.of_inspect, READ, (3, 2) if sys.version_info >= (3, 15) else (2,)),
    "CONTAINS_OP": (sites.of_contains, READ, (2, 1)),
    # From 3.15 a loop keeps two slots: a list and its index, or an iterator and nothing.
    "FOR_ITER": (sites.of_loop, READ, (2 if sys.version_info >= (3, 15) else 1,)),
    "MATCH_KEYS": (sites.of_inspect, READ, (2,)),
    "MATCH_CLASS": (sites.of_match_class, READ, (3,)),
    **dict.fromkeys(("UNPACK_SEQUENCE", "UNPACK_EX", "GET_LEN"), (sites.of_inspect, READ, (1,))),
    **dict.fromkeys(
        ("LIST_EXTEND", "SET_UPDATE", "GET_YIELD_FROM_ITER"), (sites.of_inspect, READ, (1,))
    ),
    **dict.fromkeys(("DICT_UPDATE", "DICT_MERGE"), (sites.of_inspect, READ, (1,))),
    **dict.fromkeys(("FORMAT_VALUE", "FORMAT_SIMPLE"), (sites.of_inspect_deeply, READ, (1,))),
    "CONVERT_VALUE": (sites.of_inspect_deeply, READ, (1,)),
    "FORMAT_WITH_SPEC": (sites.of_inspect_deeply, READ, (2,)),
    **dict.fromkeys(
        ("BEFORE_WITH", "LOAD_SPECIAL", "UNARY_NEGATIVE", "UNARY_INVERT"),
        (sites.of_special_method, READ, (1,)),
    ),
}
_TRUTH_TESTS = ("TO_BOOL", "UNARY_NOT", "IF_TRUE", "IF_FALSE", "_OR_POP")  # how their names end
_GIVE_BOOL = ("TO_BOOL", "UNARY_NOT", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "CHECK_EXC_MATCH")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ADVANCE = ("FOR_ITER", "SEND", "YIELD_VALUE")
_MAKE = ("BUILD_LIST", "BUILD_MAP", "BUILD_CONST_KEY_MAP", "BINARY_SLICE", "GET_ITER")
# Built-in functions and methods that return a new object which can have no weak reference.
_MAKERS = {
    *("list", "dict", "defaultdict", "bytearray", "sorted", "copy", "fromkeys", "dir", "loads"),
    *("split", "rsplit", "splitlines", "readlines", "findall", "listdir", "tolist", "groupdict"),
    *("iter", "count", "cycle", "chain", "islice", "reversed", "enumerate", "zip", "map", "filter"),
    *("md5", "sha1", "sha256", "__new__"),
}


def _operation(
    each: dis.Instruction, before: dis.Instruction | None
) -> tuple[Effect, int, tuple[int, ...]] | None:
    """`before` is the instruction that made the top operand, if no jump could have brought it."""
    name, after = each.opname, before.opname if before else ""
    if (name, each.argval) == ("STORE_ATTR", "__dict__"):
        return sites.of_replace_dict, WRITE, (1,)
    if (name, each.argval) == ("STORE_ATTR", "__class__"):
        return sites.of_replace_class, WRITE, (1, 2)
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _CALLS:
        count = 1 - stack_effect(each)
        slots = range(count, int(name == "CALL_KW"), -1)
        return (
            sites.of_call_unpacking if name == "CALL_FUNCTION_EX" else sites.of_call,
            READ,
            tuple(slots),
        )
    if name.endswith(_TRUTH_TESTS):
        # From 3.13 the others only ever get what TO_BOOL has made.
        converts = name == "TO_BOOL" or sys.version_info < (3, 13)
        return (sites.of_inspect, READ, (1,)) if converts and after not in _GIVE_BOOL else None
    if name == "GET_ITER":
        return sites.of_special_method if after in _CALLS else sites.of_inspect, READ, (1,)
    if name == "BINARY_OP" and each.argrepr == "[]":
        return _PLAIN["BINARY_SUBSCR"]
    if name in ("BINARY_OP", "COMPARE_OP"):
        is_constant = before is not None and after in ("LOAD_CONST", "LOAD_SMALL_INT")
        kind = type(before.argval) if before and is_constant else None
        extends = kind is str and each.argrepr == "+="  # perhaps a list
        if kind in (int, float, str) and "*" not in each.argrepr and not extends:
            return sites.of_special_method, READ, (2,)
        if name == "COMPARE_OP" or each.argrepr == "%":
            return sites.of_inspect_deeply, READ, (2, 1)
        return sites.of_in_place if each.argrepr.endswith("=") else sites.of_inspect, READ, (2, 1)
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
        if each.opname in (
            "LOAD_GLOBAL",
            "LOAD_NAME",
            "LOAD_ATTR",
            "LOAD_METHOD",
            "LOAD_SUPER_ATTR",
        ):
            names[top - 1] = each.argval


@functools.lru_cache(maxsize=8192)
def sites_of(code: CodeType, file: str) -> Sites:
    """`file` is part of the key because code from different files can compare equal."""
    instructions = list(dis.get_instructions(code))
    depths = stack_depths(code, instructions)
    makers = set(_makers(instructions, depths))
    for_loops = {  # A long one begins with EXTENDED_ARG.
        each.offset - 2 * ((each.arg or 0) > 255)
        for each in instructions
        if each.opname == "FOR_ITER"
    }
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
    keywords: Sequence[str] = ()  # until 3.12 they come some instructions before their call
    for each in instructions:
        offset = each.offset if offset is None else offset
        before = None if each.is_jump_target else before
        if each.opname == "EXTENDED_ARG":
            continue
        if each.opname == "KW_NAMES":
            keywords = code.co_consts[each.arg or 0]
        elif each.opname == "CALL_KW" and before is not None:
            keywords = before.argval
        if each.opname.endswith("_NAME") and code.co_name != "<module>":
            # A class body writes only the namespace of the class that it makes.
            operation = _PLAIN["LOAD_GLOBAL"] if each.opname == "LOAD_NAME" else None
        else:
            operation = _operation(each, before)
        is_made = before is not None and before.offset in makers
        jumps_back = "BACKWARD" in each.opname and each.argval not in for_loops
        if each.offset in depths and (operation or is_made or jumps_back):
            site = found[offset] = site_at(offset, each.positions)
            top = len(variables) + depths[each.offset]
            site.new = (top - 1,) if is_made else ()
            if each.opname == "FOR_ITER":
                site.loop = "for"
            elif jumps_back:
                body = (
                    other.opname for other in instructions if each.argval <= other.offset < offset
                )
                changes = any("STORE_FAST" in name or name in _ADVANCE for name in body)
                site.loop = "any" if changes else "spin"
            if operation is not None:
                site.effect, site.mode, operands = operation
                if site.effect is sites.of_inspect and len(operands) == 1:
                    site.effect = sites.of_operand
                site.slots = (
                    [each.arg or 0] if site.effect is sites.of_cell else [top - n for n in operands]
                )
            if site.effect is sites.of_call:
                site.keywords, keywords = keywords, ()
            if site.effect is sites.of_special_method:
                site.reads = SPECIAL
            if site.effect in (sites.of_attribute, sites.of_global, sites.of_name, sites.of_cell):
                site.name = each.argval
                if site.effect is sites.of_attribute and site.name in trusted.NAMES:
                    site.effect = sites.of_trusted_attribute
                elif site.mode == READ and site.name != "__dict__":
                    site.reads = site.name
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
