"""What the interpreter reads of an instruction's operands, though no instruction names it.

`len(x)` reads a special method of the class of `x`, and a call reads the function's defaults and
code. Few programs change those while threads run, so a search watches such reads only once one has.
"""

import functools
import types
from types import FrameType

from repro.explorer._access.memory import ATOMS, READ, Footprint, Memory, is_builtin
from repro.explorer._access.operands import read_slots
from repro.explorer._access.sites import Site, of_call, of_call_unpacking
from repro.explorer._access.written import SPECIAL


def with_implicit_reads(memory: Memory, site: Site, frame: FrameType) -> Footprint:
    assert site.effect is not None
    footprint = [*site.effect(memory, site, frame)]  # first, since it may count references
    operands = read_slots(frame, site.slots)
    for operand in operands:  # which grows meanwhile
        kind = type(operand)
        if kind is types.MethodType:
            operands.append(operand.__func__)
        elif kind is functools.partial:
            operands.append(operand.func)
        elif _is_plain(type(kind)) and _is_plain(kind) and kind not in ATOMS:
            footprint += memory.attribute(operand, SPECIAL, READ)
            if site.effect in (of_call, of_call_unpacking) and not is_builtin(kind):
                operands += _functions(kind, "__call__")
            if issubclass(kind, type):
                operands += _functions(operand, "__init__")
    return footprint


def _is_plain(kind: type) -> bool:
    """False for a metaclass whose own code would run if we looked at one of its classes."""
    hooks = ("__getattribute__", "__hash__")
    return not issubclass(kind, type) or all(getattr(kind, n) is getattr(type, n) for n in hooks)


def _functions(kind: type, name: str) -> list[object]:
    found = (vars(base).get(name) for base in kind.__mro__)
    return [each for each in found if type(each) is types.FunctionType]
