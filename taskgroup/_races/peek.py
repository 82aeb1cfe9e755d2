"""Looks at live objects without running any of their code.

`getattr`, `isinstance`, `==`, `hash` and `repr` can each reach a user's property, `__getattr__` or
metaclass, so nothing in this package applies them to a user's object or class. Other threads may
be changing the objects meanwhile: every look is one operation on a built-in container.
"""

import functools
import itertools
import os
from collections import deque
from types import (
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
)
from typing import Any

MISSING: Any = object()

_mro = type.__dict__["__mro__"].__get__
_namespace = type.__dict__["__dict__"].__get__
_name = type.__dict__["__name__"].__get__
_PARTIAL_CALL = functools.partial.__dict__["__call__"]
_STANDARD_LIBRARY = (os.path.dirname(functools.__file__) + os.sep, "<frozen ")
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_a(thing: object, *classes: type) -> bool:
    """`isinstance`, without asking for `__class__`. No abstract base classes."""
    return issubclass(type(thing), classes)


def class_name(cls: type) -> str:
    return str.__str__(_name(cls))


def module_of_class(cls: type) -> str:
    name = type.__dict__["__module__"].__get__(cls)
    return name if type(name) is str else ""


def derives(cls: type, base: type) -> bool:
    """`issubclass`, without asking the metaclass of `base`."""
    return type.__subclasscheck__(base, cls)


def class_names(cls: type) -> list[str]:
    return [class_name(base) for base in _mro(cls)]


def inherited(cls: type, name: str, after: object = None) -> Any:
    """What `cls` or a base defines as `name`, unbound. `after` starts where `super` would."""
    for base in _mro(cls):
        if after is None:
            found = _namespace(base).get(name, MISSING)
            if found is not MISSING:
                return found
        elif base is after:
            after = None
    return MISSING


def method_names(cls: type) -> list[str]:
    members = [member for base in _mro(cls) for member in _namespace(base).copy().items()]
    return [name for name, member in members if type(name) is str and type(member) is FunctionType]


def defines(cls: type, name: str) -> bool:
    return inherited(cls, name) is not MISSING


def attributes(thing: object) -> dict[str, Any]:
    """The instance's own dictionary. It may be a subclass: use `dict`'s methods on it."""
    descriptor = inherited(type(thing), "__dict__")
    if is_a(descriptor, GetSetDescriptorType, MemberDescriptorType):
        found: dict[str, Any] = _read(descriptor, thing)
        if is_a(found, dict):
            return found
    return {}


def stored(thing: object, name: str) -> Any:
    """An attribute that the instance itself holds, in a slot or in its dictionary."""
    descriptor = inherited(type(thing), name)
    if type(descriptor) is MemberDescriptorType:
        return _read(descriptor, thing)
    return dict.get(attributes(thing), name, MISSING)


def _read(descriptor: Any, thing: object) -> Any:
    try:
        return descriptor.__get__(thing)
    except (AttributeError, TypeError):  # an empty slot, or a descriptor taken from another class
        return MISSING


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def entries(container: Any, limit: int) -> list[tuple[Any, Any]]:
    """The first keys and elements of a built-in container, and nothing for any other object."""
    try:
        if is_a(container, dict):
            return list(itertools.islice(dict.items(container), limit))
        for cls in (list, tuple, deque):
            if is_a(container, cls):
                return list(enumerate(itertools.islice(cls.__iter__(container), limit)))
    except RuntimeError:  # another thread resized it
        pass
    return []


def is_partial(thing: object) -> bool:
    return is_a(thing, functools.partial) and inherited(type(thing), "__call__") is _PARTIAL_CALL


def innermost(body: Any) -> FunctionType | None:
    """The Python function beneath a body's partials, bound methods and `functools.wraps`."""
    function = None
    for _ in range(32):  # `__wrapped__` can form a cycle
        if type(body) is FunctionType:
            function, body = body, stored(body, "__wrapped__")
        elif type(body) is MethodType:
            body = body.__func__
        elif is_partial(body):
            body = stored(body, "func")
        elif is_a(body, type):
            body = inherited(body, "__init__")
        elif (wrapped := stored(body, "__wrapped__")) is not MISSING:
            body = wrapped
        elif not is_a(body := inherited(type(body), "__call__"), FunctionType, staticmethod):
            break
    return function


def module_name(namespace: dict[str, Any]) -> str:
    name = dict.get(namespace, "__name__")
    return name if type(name) is str else "<unknown>"


def package(function: FunctionType) -> str:
    """The top-level package or, in the standard library, just the module."""
    name = module_name(function.__globals__)
    return name if is_standard(function.__code__.co_filename) else name.partition(".")[0]


def is_ours(filename: str) -> bool:
    return filename.startswith(_OURS)


def is_standard(filename: str) -> bool:
    return filename.startswith(_STANDARD_LIBRARY) and "-packages" not in filename


def is_library(filename: str) -> bool:
    """Whether the file is in the standard library, in an installed package, or in this one."""
    installed = "site-packages" in filename or "dist-packages" in filename
    return installed or is_standard(filename) or is_ours(filename)
