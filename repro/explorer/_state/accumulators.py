"""Which variables a function only adds to, as in `seen.append(x)` or `counts[x] += 1`.

A caller gathers the outcomes of all schedules in such a variable. The function's behaviour does
not depend on it, so it is not part of the starting state.
"""

import dis
import functools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from types import CodeType

ACCUMULATOR_TYPES = (list, set, dict, deque, defaultdict, Counter, int, float)
_ADDING = ("append", "appendleft", "extend", "add", "update")


@functools.lru_cache(maxsize=1024)
def names_read(code: CodeType) -> frozenset[str]:
    """The globals and closure variables that `code` uses other than by adding to them."""
    return frozenset(_names_read(code))


def _names_read(code: CodeType) -> Iterator[str]:
    instructions = list(dis.get_instructions(code))
    for at, each in enumerate(instructions):
        loads = each.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME", "LOAD_CLASSDEREF")
        if (loads or each.opname.startswith("LOAD_FROM_DICT")) and not _only_adds(
            each.argval, instructions[at + 1 : at + 40]
        ):
            yield each.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_read(constant)


def _only_adds(name: str, following: Sequence[dis.Instruction]) -> bool:
    """Follow the value that was just loaded up the stack, to the instruction that consumes it."""
    depth, previous = 1, ""
    for each in following:
        if depth == 1 and each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            return each.argval in _ADDING
        if each.opcode in dis.hasjrel:
            return False
        depth += dis.stack_effect(each.opcode, each.arg)
        if depth <= 0:
            if each.opname == "STORE_SUBSCR":  # of `name[key] = value` or `name[key] += value`
                return depth < 0 or previous == "SWAP"
            stores = each.opname in ("STORE_GLOBAL", "STORE_DEREF") and each.argval == name
            return stores and previous == "BINARY_OP"
        previous = each.opname
    return False
