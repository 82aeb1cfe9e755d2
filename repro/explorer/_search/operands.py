"""Whether a frame that waits in a call holds operands, as `total += f()` holds the old total.

Those are on the interpreter's own stack, where no fingerprint can read them.
"""

import dis
import functools
from types import CodeType

_CONSUMERS = ("POP_TOP", "STORE_", "POP_JUMP")


@functools.lru_cache(maxsize=4096)
def holds_operands(code: CodeType, offset: int) -> bool:
    """Follow the result of the call at `offset`, and see if it meets an older value. If in doubt,
    it does. The iterator of a `for` statement does not count."""
    depth = 1
    for each in dis.get_instructions(code):
        if each.offset <= offset:
            continue
        if each.opname in ("RETURN_VALUE", "FOR_ITER", "RAISE_VARARGS"):
            return False
        if each.opname.startswith(("JUMP", "YIELD")):
            return True
        depth += dis.stack_effect(each.opcode, each.arg, jump=False)
        if depth <= 0:
            return depth < 0 or not each.opname.startswith(_CONSUMERS)
    return True
