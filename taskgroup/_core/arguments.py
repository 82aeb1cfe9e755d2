"""Checks of arguments, made before any work starts."""

import functools
import math
import numbers
import operator
from types import FunctionType, MethodType
from typing import Any

from taskgroup._base import describe

ASYNC_FLAGS = 0x80 | 0x200  # inspect.CO_COROUTINE, inspect.CO_ASYNC_GENERATOR


def check_function(fn: object, name: str = "fn", items: object = None) -> None:
    """Require something to call that does its work when called. `items` may reveal a swap."""
    inner: Any = fn
    if type(inner) is not FunctionType:
        if not callable(fn):
            hint = ". The function comes first, then the items" if callable(items) else ""
            raise TypeError(f"{name} must be callable, not {type(fn).__name__}{hint}")
        while isinstance(inner, functools.partial | MethodType):
            inner = inner.func if isinstance(inner, functools.partial) else inner.__func__
        if type(inner) is not FunctionType:
            inner = type(inner).__call__
            if type(inner) is not FunctionType:
                return
    if inner.__code__.co_flags & ASYNC_FLAGS:
        raise TypeError(
            f"{describe(fn)} is an `async def` function, and a thread would never await it. "
            "Pass a plain function, or use asyncio.TaskGroup."
        )


def check_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number or None, not {type(value).__name__}")
    count = operator.index(value)
    if count < 1:
        raise ValueError(f"{name} must be at least 1, not {count}")
    return count


def check_seconds(name: str, value: Any) -> float:
    if type(value) not in (int, float) and (
        isinstance(value, bool) or not isinstance(value, numbers.Real)
    ):
        raise TypeError(f"{name} must be seconds, as a number, not {type(value).__name__}")
    if math.isnan(value):
        raise ValueError(f"{name} must be seconds, as a number, not NaN")
    return value  # type: ignore[no-any-return]
