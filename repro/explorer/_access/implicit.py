"""What the interpreter reads of an instruction's operands, though no instruction names it.

`len(x)` reads a special method of the class of `x`, and a call reads the function's defaults and
code. Few programs change those while threads run, so a search watches such reads only once one has.
"""

import functools
import types
from types import FrameType

from repro.explorer._access.memory import ATOMS, READ, SPECIAL, Footprint, Memory
from repro.explorer._access.operands import read_slots
from repro.explorer._access.sites import Site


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
        elif kind not in ATOMS:
            footprint += memory.attribute(operand, SPECIAL, READ)
    return footprint
