"""Each operation by its name in `bytecode`."""

from collections.abc import Callable
from typing import Any, TypeVar

from taskgroup._races.frame import AbstractFrame

_Operation = TypeVar("_Operation", bound=Callable[[AbstractFrame, Any], None])
OPERATIONS: dict[str, Callable[[AbstractFrame, Any], None]] = {}


def operation(function: _Operation) -> _Operation:
    OPERATIONS[function.__name__.lstrip("_")] = function
    return function
