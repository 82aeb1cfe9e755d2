"""The objects in a frame that say what its thread waits for and what it holds.

Only ids and types are reported, and none of the program's code is run. Which of a frame's locks it
holds is for the diagnosis to read from the source: here each goes by the expression that names it.
"""

from __future__ import annotations

from _thread import LockType, RLock  # type: ignore[attr-defined,unused-ignore]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

_MAX_STEPS = 4  # as in `self.accounts[name].lock`
_MAX_OBJECTS = 500
_OPTIMIZED = 1  # inspect.CO_OPTIMIZED
_SCALARS = (int, str, bool, float, bytes, type(None))


def where(frame: FrameType) -> tuple[object, str]:
    return frame.f_globals.get("__name__"), frame.f_code.co_name


def subjects(frame: FrameType) -> list[dict[str, Any]]:
    """The queue, semaphore or module on which one of the standard library's frames works."""
    module, function = where(frame)
    if module == "queue" or (module, function) == ("threading", "acquire"):
        return [_describe("self", frame.f_locals.get("self"))]
    if function in ("_find_and_load", "_lock_unlock_module") and "importlib" in str(module):
        return [{"name": "name", "value": str(frame.f_locals.get("name"))}]
    return []


def locks(frame: FrameType) -> list[dict[str, Any]]:
    """The objects in a frame's variables, and the context managers that its code can name."""
    code = frame.f_code
    may_lock = "acquire" in code.co_names or "__enter__" in code.co_names
    if not (may_lock or getattr(code, "co_exceptiontable", True)):  # it has no `with` either
        return []
    local = dict(frame.f_locals) if code.co_flags & _OPTIMIZED else {}
    namespace = frame.f_globals
    roots = {name: namespace.get(name) for name in code.co_names if name in namespace}
    roots.update(local)
    keys = [(name, value) for name, value in roots.items() if type(value) in (int, str)]
    keys += [(repr(value), value) for value in code.co_consts if type(value) in (int, str)]
    found = []
    pending = [(name, value, 1) for name, value in roots.items()]
    for index, (path, value, steps) in enumerate(pending):
        if type(value) in _SCALARS or index > _MAX_OBJECTS:
            continue
        if path in local or any("__enter__" in vars(kind) for kind in type(value).__mro__):
            found.append(_describe(path, value))
        if steps < _MAX_STEPS:
            parts = _parts(value, code.co_names, keys)
            pending += [(path + step, part, steps + 1) for step, part in parts]
    return found


def is_taken(described: dict[str, Any]) -> bool:
    """Whether one of the results of `locks` is a lock that some thread holds."""
    return described.get("type", "").startswith("_thread.") and described.get("owner") != 0


def _parts(
    value: Any, names: tuple[str, ...], keys: list[tuple[str, Any]]
) -> Iterator[tuple[str, Any]]:
    if issubclass(type(value), dict):
        for spelled, key in keys:
            yield f"[{spelled}]", dict.get(value, key)
    elif type(value) in (list, tuple):
        items = value[:_MAX_OBJECTS]
        for spelled, key in keys:
            if type(key) is int and -len(items) <= key < len(items):
                yield f"[{spelled}]", items[key]
    else:
        namespaces = [_namespace(value), *map(vars, type(value).__mro__)]
        for name in names:
            for namespace in namespaces:
                if name in namespace:
                    yield "." + name, _resolved(namespace.get(name), value)
                    break


def _namespace(value: Any) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def _resolved(attribute: Any, owner: Any) -> Any:
    if type(attribute).__name__ != "member_descriptor":  # one of `__slots__`
        return attribute
    try:
        return attribute.__get__(owner)
    except (AttributeError, TypeError):
        return None


def _describe(path: str, value: Any) -> dict[str, Any]:
    kind = type(value)
    if (kind.__module__, kind.__name__) == ("threading", "Condition"):
        value = _namespace(value).get("_lock", value)
        kind = type(value)
    described = {"name": path, "addr": id(value), "type": kind.__name__}
    if kind is RLock:
        owner = int(repr(value).split("owner=")[1].split()[0])
        described.update(type="_thread.RLock", owner=owner)
    elif kind is LockType:
        described.update(type="_thread.lock", owner=None if value.locked() else 0)
    return described
