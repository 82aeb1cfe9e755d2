"""Reading the operands of the instruction that a frame is about to execute.

Python has no interface for that, so this module reads the frame's memory. A frame keeps its local
variables, its cells and its stack of operands in one array of slots. Where the array begins is
measured on a frame with known contents. How deep the stack is before each instruction follows
from the bytecode, as it did for the compiler. A slot above that depth holds a stale pointer and
must never be read, so bytecode whose depths do not add up is refused.
"""

import _ctypes
import ctypes
import dis
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from types import CodeType, FrameType
from typing import Any
from weakref import ProxyTypes

# The newest version on which the tests have checked what this module assumes.
NEWEST = (3, 15)
# What an empty slot reads as.
EMPTY = object()

_WORD = ctypes.sizeof(ctypes.c_void_p)
_SHIFT = _WORD.bit_length() - 1  # To shift an address is quicker than to divide it.
# All of memory: the word at address `a` has index `a // _WORD - 1`, as no pointer may be null.
_MEMORY = ctypes.cast(_WORD, ctypes.POINTER(ctypes.c_size_t))
_OBJECTS = ctypes.cast(_WORD, ctypes.POINTER(ctypes.py_object))  # the same, quicker for an object
_object_at: Callable[[int], object] = _ctypes.PyObj_FromPtr
# A frame object begins with its header, its caller, and the address of its data.
_DATA = object.__basicsize__ // _WORD
# From 3.14 a slot's lowest bit marks a borrowed reference, and the next an integer held in place.
_BORROWED, _NO_OBJECT = 1, 2

_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_NO_SUCCESSOR = (
    *("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
    *("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"),
)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class UnreadableCode(Exception):
    """The operands of some code cannot be found."""


def _first_slot() -> int | None:
    def probe(first: object, second: object) -> int | None:
        frame = sys._getframe()
        data = _MEMORY[id(frame) // _WORD + _DATA] // _WORD
        for at in range(-1, 16):
            if (_MEMORY[data + at] | 1, _MEMORY[data + at + 1] | 1) == (
                id(first) | 1,
                id(second) | 1,
            ):
                return at
        return None

    known = sys.implementation.name == "cpython" and sys.version_info[:2] <= NEWEST
    return probe([], []) if known else None


_FIRST_SLOT: Any = _first_slot()
CAN_READ_FRAMES = _FIRST_SLOT is not None


def read_slots(frame: FrameType, slots: Iterable[int]) -> list[Any]:
    """What these slots hold. The frame must be stopped in a tracing event."""
    first = (_MEMORY[(id(frame) >> _SHIFT) + _DATA] >> _SHIFT) + _FIRST_SLOT
    values = []
    for slot in slots:
        word = _MEMORY[first + slot]
        values.append(_OBJECTS[first + slot] if word and not word & 3 else _tagged(word))
    return values


def read_slot(frame: FrameType, slot: int) -> Any:
    """`read_slots` for one. A watched run spends more time here than anywhere else."""
    at = (_MEMORY[(id(frame) >> _SHIFT) + _DATA] >> _SHIFT) + (_FIRST_SLOT + slot)
    word = _MEMORY[at]
    return _OBJECTS[at] if word and not word & 3 else _tagged(word)


def _tagged(word: int) -> object:
    return EMPTY if word < 4 or word & _NO_OBJECT else _object_at(word & ~_BORROWED)


def without_proxy(value: object) -> Any:
    """The referent of a `weakref.proxy`, which is None once it has died. Or else `value` itself."""
    return _OBJECTS[id(value) // _WORD + _DATA - 1] if type(value) in ProxyTypes else value


def variable_slots(code: CodeType) -> list[str]:
    """The names of the slots that lie below the stack."""
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    return [*code.co_varnames, *cells, *code.co_freevars]


def stack_effect(instruction: dis.Instruction, jump: bool = False) -> int:
    if sys.version_info < (3, 12) and instruction.opname in ("PRECALL", "CALL"):
        # The compiler counts the arguments off at PRECALL, but they stay until CALL.
        return 0 if instruction.opname == "PRECALL" else -1 - instruction.argval
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)


def stack_depths(code: CodeType, instructions: Sequence[dis.Instruction]) -> dict[int, int]:
    """The depth of the stack before each instruction that can be reached, by its offset."""
    index = {each.offset: at for at, each in enumerate(instructions)}
    # Before 3.13 the value that starts a generator is not in any instruction's effect.
    pending = [(0, int(sys.version_info < (3, 13) and bool(code.co_flags & _SUSPENDS)))]
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    pending += [(each.target, each.depth + each.lasti + 1) for each in handlers]
    depths: dict[int, int] = {}
    while pending:
        offset, depth = pending.pop()
        for at in range(index[offset], len(instructions)):
            each = instructions[at]
            if depths.get(each.offset) == depth:
                break
            if each.offset in depths or not 0 <= depth <= code.co_stacksize:
                raise UnreadableCode(f"the stack of {code.co_qualname} does not add up")
            depths[each.offset] = depth
            # The target of END_ASYNC_FOR is a note for coverage tools, and no jump.
            if each.opcode in _JUMPS and each.opname != "END_ASYNC_FOR":
                pending.append((each.argval, depth + stack_effect(each, jump=True)))
            if each.opname in _NO_SUCCESSOR:
                break
            depth += stack_effect(each)
    return depths
