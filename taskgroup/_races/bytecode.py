"""Translates each Python version's instructions into one small set of operations.

Only this file knows how the versions differ. An instruction that it does not know is an error,
never a guess.
"""

import dis
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_VERSION = sys.version_info[:2]
_NEWEST = (3, 15)
# The stack slots that an iterator takes. From 3.15 on, an index lies on top of it.
_ITERATOR_SLOTS = 2 if _VERSION >= (3, 15) else 1


class Unsupported(Exception):
    """The code cannot be analysed. The argument says why."""


class MicroOp(NamedTuple):
    name: str
    """The function in `operations`, or one of `CONTROL`."""
    arg: Any
    """For a jump or a branch, the index of its target comes first in a pair."""
    line: int
    handler: tuple[int, int, int] | None
    """If this raises: the index to go to, the stack depth kept, and the number of values pushed."""


class Program(NamedTuple):
    code: CodeType
    ops: list[MicroOp]
    targets: frozenset[int]
    in_loops: frozenset[int]
    """The operations inside `for` loops."""


CONTROL = frozenset({"jump", "branch", "return", "raise"})
_CANNOT_RAISE = CONTROL - {"raise"} | {"constant", "null", "load", "store", "pop", "copy", "swap"}

# These leave the stack as it is, or turn a value into one that behaves the same for our purposes.
_IGNORED = """
    NOP RESUME PRECALL EXTENDED_ARG COPY_FREE_VARS NOT_TAKEN TO_BOOL GET_YIELD_FROM_ITER KW_NAMES
    GET_AITER GET_AWAITABLE ASYNC_GEN_WRAP LIST_TO_TUPLE UNARY_POSITIVE CALL_INTRINSIC_1 DELETE_FAST
"""

# Instructions that compute something of no interest: how many values they pop and push.
_OPAQUE = {
    (0, 1): """RETURN_GENERATOR WITH_EXCEPT_START MATCH_MAPPING MATCH_SEQUENCE MATCH_KEYS GET_LEN
        LOAD_ASSERTION_ERROR LOAD_BUILD_CLASS GET_ANEXT""",
    (1, 0): "POP_EXCEPT",
    (1, 1): "CHECK_EXC_MATCH LOAD_FROM_DICT_OR_GLOBALS LOAD_FROM_DICT_OR_DEREF",
    (1, 2): "PUSH_EXC_INFO",
    (2, 0): "END_ASYNC_FOR",
    (2, 1): "CALL_INTRINSIC_2 PREP_RERAISE_STAR BUILD_TEMPLATE FORMAT_WITH_SPEC",
    (2, 2): "CHECK_EG_MATCH",
}

# Instructions that are one operation on their own argument.
_DIRECT = {
    "constant": "LOAD_CONST LOAD_SMALL_INT",
    "null": "PUSH_NULL",
    "pop": "POP_TOP",
    "copy": "COPY",
    "swap": "SWAP",
    "load": "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_FAST_AND_CLEAR LOAD_CLOSURE",
    "store": "STORE_FAST",
    "make_cell": "MAKE_CELL",
    "load_cell": "LOAD_DEREF",
    "store_cell": "STORE_DEREF",
    "store_global": "STORE_GLOBAL",
    "method": "LOAD_METHOD",
    "store_attribute": "STORE_ATTR",
    "subscript": "BINARY_SUBSCR",
    "store_subscript": "STORE_SUBSCR",
    "compare": "COMPARE_OP",
    "is": "IS_OP",
    "not": "UNARY_NOT",
    "match_class": "MATCH_CLASS",
    "contains": "CONTAINS_OP",
    "build_tuple": "BUILD_TUPLE",
    "build_list": "BUILD_LIST BUILD_SET",
    "build_dict": "BUILD_MAP",
    "build_keyed_dict": "BUILD_CONST_KEY_MAP",
    "build_slice": "BUILD_SLICE",
    "build_string": "BUILD_STRING",
    "append": "LIST_APPEND SET_ADD",
    "extend": "LIST_EXTEND SET_UPDATE",
    "add_entry": "MAP_ADD",
    "update": "DICT_UPDATE DICT_MERGE",
    "import_module": "IMPORT_NAME",
    "import_from": "IMPORT_FROM",
    "set_function_part": "SET_FUNCTION_ATTRIBUTE",
    "suspend": "YIELD_VALUE",
    "return": "RETURN_VALUE",
    "raise": "RAISE_VARARGS RERAISE",
}

_Step = tuple[str, Any]
_NULL: _Step = ("null", None)
_POP: _Step = ("pop", None)
_NOTHING: _Step = ("opaque", (0, 1))

_FIXED: dict[str, list[_Step]] = {
    **{name: [] for name in _IGNORED.split()},
    **{name: [("opaque", counts)] for counts, names in _OPAQUE.items() for name in names.split()},
    "BINARY_SLICE": [("build_slice", 2), ("subscript", None)],
    "STORE_SLICE": [("build_slice", 2), ("store_subscript", None)],
    "DELETE_SUBSCR": [_NOTHING, ("swap", 3), ("swap", 2), ("store_subscript", None)],
    "UNARY_NEGATIVE": [("constant", -1), ("binary", "*")],
    "UNARY_INVERT": [("constant", -1), ("binary", "*"), ("constant", 1), ("binary", "-")],
    "FORMAT_SIMPLE": [("build_string", 1)],
    "CONVERT_VALUE": [("build_string", 1)],
    "BEFORE_WITH": [("enter", None)],
    "BEFORE_ASYNC_WITH": [("enter", None)],
    "GET_ITER": [_NULL] * (_ITERATOR_SLOTS - 1),
    "POP_ITER": [_POP] * _ITERATOR_SLOTS,
    "END_SEND": [("swap", _ITERATOR_SLOTS + 1), *[_POP] * _ITERATOR_SLOTS],
    "CLEANUP_THROW": [("opaque", (_ITERATOR_SLOTS + 2, _ITERATOR_SLOTS + 1))],
    "END_FOR": [_POP, _POP] if _VERSION == (3, 12) else [_POP],
}
_OPERATION = {name: operation for operation, names in _DIRECT.items() for name in names.split()}


def knows_this_interpreter() -> bool:
    return sys.implementation.name == "cpython" and _VERSION <= _NEWEST


def translate(code: CodeType) -> Program:
    listing: Any = dis.Bytecode(code)
    guarded = {
        offset: entry
        for entry in listing.exception_entries
        for offset in range(entry.start, entry.end, 2)
    }
    steps: list[tuple[str, Any, int, int]] = []
    index_at: dict[int, int] = {}
    line, previous = code.co_firstlineno, None
    for instruction in listing:
        index_at[instruction.offset] = len(steps)
        line = instruction.positions.lineno or line
        for name, arg in _expand(instruction, previous, code):
            steps.append((name, arg, line, instruction.offset))
        if instruction.opname not in ("PRECALL", "EXTENDED_ARG"):
            previous = instruction
    ops, targets, in_loops = [], set(), set[int]()
    for index, (name, arg, line, offset) in enumerate(steps):
        handler = None
        if name in ("jump", "branch"):
            arg = (index_at[arg[0]], arg[1])
            targets.add(arg[0])
            if arg[0] < index and steps[arg[0]][0] == "element":
                in_loops.update(range(arg[0], index))
        elif offset in guarded and name not in _CANNOT_RAISE:
            entry = guarded[offset]
            handler = (index_at[entry.target], entry.depth, 1 + entry.lasti)
            targets.add(handler[0])
        ops.append(MicroOp(name, arg, line, handler))
    return Program(code, ops, frozenset(targets), frozenset(in_loops))


def _expand(instruction: dis.Instruction, previous: Any, code: CodeType) -> Iterator[_Step]:
    name, value, flags = instruction.opname, instruction.argval, instruction.arg or 0
    if name in _FIXED:
        yield from _FIXED[name]
    elif name in _OPERATION:
        yield _OPERATION[name], value
    elif "JUMP" in name or name in ("FOR_ITER", "SEND"):
        yield from _expand_jump(name, value)
    elif name.count("_FAST") == 2:  # such as STORE_FAST_LOAD_FAST
        verbs = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE")]
        yield from zip(verbs, value, strict=True)
    elif name == "LOAD_COMMON_CONSTANT":  # from 3.15 on, `None`, `True` and `-1` are among them
        yield ("constant", value) if _VERSION >= (3, 15) else _NOTHING
    elif name == "LOAD_GLOBAL":
        steps: list[_Step] = [("load_global", value), _NULL][: 1 + (flags & 1)]
        yield from steps if _VERSION >= (3, 13) else reversed(steps)
    elif name == "LOAD_ATTR":
        yield "method" if _VERSION >= (3, 12) and flags & 1 else "attribute", value
    elif name == "LOAD_SUPER_ATTR":
        yield from [("call", (3, ())), ("method" if flags & 1 else "attribute", value)]
    elif name == "LOAD_SPECIAL":
        # From 3.14 on, `with` looks up `__exit__`, then `__enter__`, and calls the second. Here
        # the first lookup enters the block, so the second and its call have nothing left to do.
        if "exit" in instruction.argrepr:
            yield from [_POP, ("enter", None), ("swap", 2), _NULL]
    elif name == "BINARY_OP":
        symbol = instruction.argrepr
        yield ("subscript", None) if symbol == "[]" else ("binary", symbol)
    elif name == "CALL_KW":
        yield from [_POP, ("call", (flags + 2, previous.argval))]
    elif name == "CALL":
        if previous.opname != "LOAD_SPECIAL":
            names = code.co_consts[previous.arg] if previous.opname == "KW_NAMES" else ()
            yield "call", (flags + 2, names)
    elif name == "CALL_FUNCTION_EX":
        yield "call_unpacking", _VERSION >= (3, 14) or bool(flags & 1)
    elif name == "MAKE_FUNCTION":
        yield "make_function", None
        yield from (("set_function_part", part) for part in (8, 4, 2, 1) if flags & part)
    elif name == "RETURN_CONST":
        yield from [("constant", value), ("return", None)]
    elif name == "UNPACK_SEQUENCE":
        yield "unpack", (flags, None)
    elif name == "UNPACK_EX":
        yield "unpack", (flags & 0xFF, flags >> 8)
    elif name == "FORMAT_VALUE":
        yield ("opaque", (2, 1)) if flags & 4 else ("build_string", 1)
    elif name == "BUILD_INTERPOLATION":
        yield "opaque", (2 + (flags & 1), 1)
    elif name == "DELETE_ATTR":
        yield from [_NOTHING, ("swap", 2), ("store_attribute", value)]
    elif name in ("DELETE_GLOBAL", "DELETE_DEREF"):
        yield from [_NOTHING, ("store_global" if name == "DELETE_GLOBAL" else "store_cell", value)]
    else:
        raise Unsupported(f"the check does not know the instruction {name}")


def _expand_jump(name: str, target: int) -> Iterator[_Step]:
    """A branch pops a value, and jumps if it meets the condition.

    Where the condition is a number, either way is possible, and the jump drops that many values.
    """
    condition = name.partition("_IF_")[2].removesuffix("_OR_POP")
    if name in ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"):
        yield "jump", (target, None)
    elif name.endswith("_OR_POP"):
        yield from [("copy", 1), ("branch", (target, condition)), _POP]
    elif condition:
        yield "branch", (target, condition)
    elif name in ("FOR_ITER", "SEND"):
        # 3.11 drops the iterator as it jumps. Later versions leave that to the target.
        if name == "SEND":
            yield _POP
        yield "element", _ITERATOR_SLOTS
        dropped = 0 if _VERSION >= (3, 12) else 2 if name == "FOR_ITER" else 1
        yield from [_NOTHING, ("branch", (target, dropped))]
    else:
        raise Unsupported(f"the check does not know the instruction {name}")
