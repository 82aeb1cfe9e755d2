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
def is_waiting_call(code: CodeType, offset: int, module: str) -> bool | None:
    """Whether the instruction at `offset` enters a `with` block, takes a lock or reads a queue.

    None if the spelling does not show what is called, as with an alias or `iter(jobs.get, None)`.
    """
    *before, call = [each for each in dis.get_instructions(code) if each.offset <= offset]
    if call.opname == "CALL" and before[-1].opname == "PRECALL":  # 3.11 may call from either.
        call = before.pop()
    if call.opname == "BEFORE_WITH":
        return True
    if call.opname not in _CALLS:
        return None if call.opname == "FOR_ITER" else False
    if before[-1].opname == "LOAD_SPECIAL":  # From 3.14, `with` is an ordinary call.
        return before[-1].argrepr == "__enter__"
    method, arguments = _split_call(before, call)
    if method == "get" and call.opname != "CALL_FUNCTION_EX":
        # Clients for databases and HTTP have a `get` too, but theirs needs a key.
        return not call.arg or _has_queue_arguments(code, arguments, call.arg)
    if method == "acquire" or (method == "join" and module == "threading"):
        return True
    return None if method is None or call.opname == "CALL_FUNCTION_EX" else False


def _split_call(
    before: list[dis.Instruction], call: dis.Instruction
) -> tuple[str | None, list[dis.Instruction]]:
    """The name of the method that is called, and the instructions that make its arguments."""
    # An argument may branch, so the way back from the target of a jump is along that jump.
    sources = {
        each.argval: place
        for place, each in reversed(list(enumerate(before)))
        if each.opcode in dis.hasjrel and each.argval > each.offset
    }
    # Walk back until the stack is as deep as it was before the arguments were pushed.
    # A call leaves its result in place of its arguments and two entries for what it calls.
    missing = -dis.stack_effect(call.opcode, call.arg) - (call.opname != "PRECALL")
    place, offset = len(before), call.offset
    while place > 0:
        jumps = offset in sources
        place = sources[offset] if jumps else place - 1
        each, offset = before[place], before[place].offset
        if each.opname in _METHOD_LOADS and missing == 0:
            return each.argval, before[place + 1 :]
        in_branch = each.opcode in dis.hasjrel or each.opname in ("POP_TOP", "NOT_TAKEN")
        if missing <= 0 and not in_branch and each.opname not in ("EXTENDED_ARG", "PUSH_NULL"):
            break
        if each.opname != "PUSH_NULL" or missing > 0:
            missing -= dis.stack_effect(each.opcode, each.arg, jump=jumps)
    return None, []


def _has_queue_arguments(code: CodeType, arguments: list[dis.Instruction], count: int) -> bool:
    """Whether a call begins with `True` or `block`, or names `block` and `timeout` only."""
    if arguments and (arguments[0].argval is True or arguments[0].argval == "block"):
        return True
    constants = [code.co_consts[each.arg or 0] for each in arguments if each.opcode in dis.hasconst]
    names = constants[-1] if constants else None
    return isinstance(names, tuple) and len(names) == count and set(names) <= {"block", "timeout"}
