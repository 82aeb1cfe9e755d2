"""The stack's depth is known before every instruction, so that no stale slot is ever read."""

import contextlib
import dis
import inspect
import types
from asyncio import streams, taskgroups

import pytest

from repro.explorer._access import operands

STATEMENTS = """
async def every_kind(a, *b, c=1, **d):
    async with a as (x, *y), b:
        async for z in [v async for v in a if await v]:
            yield {k: f"{z!r:>{c}}" for k in d}, a[1:c], (lambda: z)(*b, **d)
    match a:
        case [1, *rest] | {"k": rest} | int(real=rest) if rest < c < 3:
            del a[rest], a.b
    try:
        assert a and b or c, d
    except* OSError as error:
        raise error from None
    finally:
        a += b
"""


def codes_in(code):
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from codes_in(each)


@pytest.mark.parametrize("module", [None, contextlib, streams, taskgroups])
def test_the_depths_agree_with_the_compilers(module):
    source = inspect.getsource(module) if module else STATEMENTS
    for code in codes_in(compile(source, "sample.py", "exec")):
        depths = operands.stack_depths(code, list(dis.get_instructions(code)))
        # The compiler also counts code that it then drops, and a slot for a generator's start.
        assert code.co_stacksize - 4 <= max(depths.values()) <= code.co_stacksize, code


def test_code_whose_stack_does_not_add_up_is_refused():
    code = compile("f(a, b, c)", "sample.py", "eval").replace(co_stacksize=1)
    with pytest.raises(operands.UnreadableCode):
        operands.stack_depths(code, list(dis.get_instructions(code)))
