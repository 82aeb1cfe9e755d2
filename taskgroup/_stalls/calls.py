"""Whether an instruction is a call into C that waits for another thread.

A lock and a `SimpleQueue` are written in C, so a thread that waits for one shows only the frame of
its caller. Reading that frame's variables is unsafe without the GIL, so the call is judged by how
it is spelled.
"""

import dis
from functools import lru_cache
from types import CodeType

_CALLS = {"PRECALL", "CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_METHOD_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}


@lru_cache(maxsize=1024)
def is_waiting_call(code: CodeType, offset: int, module: str) -> bool:
    """Whether the instruction at `offset` enters a `with` block, takes a lock or reads a queue."""
    *before, call = [each for each in dis.get_instructions(code) if each.offset <= offset]
    if call.opname == "BEFORE_WITH":
        return True
    if call.opname not in _CALLS:
        return False
    if before[-1].opname == "LOAD_SPECIAL":  # From 3.14, `with` is an ordinary call.
        return before[-1].argrepr == "__enter__"
    method, arguments = _split_call(before, call)
    if method == "get":
        # Clients for databases and HTTP have a `get` too, but theirs needs a key.
        return not call.arg or _has_queue_arguments(code, arguments, call.arg)
    return method == "acquire" or (method == "join" and module == "threading")


def _split_call(
    before: list[dis.Instruction], call: dis.Instruction
) -> tuple[str | None, list[dis.Instruction]]:
    """The name of the method that is called, and the instructions that make its arguments."""
    # Walk back until the stack is as deep as it was before the arguments were pushed.
    missing = (call.arg or 0) + (call.opname == "CALL_KW")
    for place in reversed(range(len(before))):
        each = before[place]
        if each.opname in ("KW_NAMES", "PUSH_NULL") or (
            each.opname == "PRECALL" and place == len(before) - 1
        ):
            continue
        if missing <= 0:
            return (each.argval if each.opname in _METHOD_LOADS else None), before[place + 1 :]
        missing -= dis.stack_effect(each.opcode, each.arg)
    return None, []


def _has_queue_arguments(code: CodeType, arguments: list[dis.Instruction], count: int) -> bool:
    """Whether a call begins with `True` or `block`, or names `block` and `timeout` only."""
    if arguments and (arguments[0].argval is True or arguments[0].argval == "block"):
        return True
    constants = [code.co_consts[each.arg or 0] for each in arguments if each.opcode in dis.hasconst]
    names = constants[-1] if constants else None
    return isinstance(names, tuple) and len(names) == count and set(names) <= {"block", "timeout"}
