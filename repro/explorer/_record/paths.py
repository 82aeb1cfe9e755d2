"""The expressions by which a program can reach its locks, such as `accounts[1].lock`.

It reads frames' variables, which keeps their values alive, so it is for a run that has ended. It
calls none of the program's code.
"""

import inspect
import multiprocessing.synchronize
import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from types import FrameType, MemberDescriptorType, ModuleType
from typing import Any

from repro.explorer._runtime import Resource, names_in

_MAX_DEPTH = 4
_MAX_OBJECTS = 2000  # looked at from one variable

# The standard classes that stand for a lock inside them, and the attribute that leads to it.
_WRAPPERS: dict[type, str] = {
    threading.Condition: "_lock",
    threading.Event: "_cond",
    threading.Semaphore: "_cond",
    threading.Barrier: "_cond",
    queue.Queue: "mutex",
    Future: "_condition",
    multiprocessing.synchronize.SemLock: "_semlock",
}


def resource_in(value: Any) -> Resource | None:
    """The controlled object that steps on this lock, event, queue or future act on."""
    for wrapper, attribute in _WRAPPERS.items():
        if issubclass(type(value), wrapper):
            return resource_in(attributes_of(value).get(attribute))
    return value if issubclass(type(value), Resource) else None


def paths_to_resources(main: Sequence[FrameType], others: Sequence[FrameType]) -> dict[int, str]:
    """By a resource's `id`, an expression for it that means the same on every thread.

    `main` holds the program's frames on the main thread, outermost first. Of the `others`, only
    globals and closures are used, since a local variable there differs from thread to thread.
    """
    variables = [
        *(pair for frame in main for pair in _variables(frame, with_locals=True)),
        *(pair for frame in others for pair in _variables(frame, with_locals=False)),
    ]
    first = dict(reversed(variables))  # Of two variables with one name, the outermost counts.
    found = [dict(_reachable(name, first[name])) for name in dict(variables)]
    # A collection that holds them all names them alike, which a loop's variable would not.
    found.sort(key=lambda paths: (-len(paths), sum(map(len, paths.values()))))
    return {key: path for paths in reversed(found) for key, path in paths.items()}


def _variables(frame: FrameType, *, with_locals: bool) -> Iterator[tuple[str, object]]:
    code, values = frame.f_code, frame.f_locals
    arguments = inspect.getargs(code)
    # A parameter is the caller's object under another name.
    skipped = {*arguments.args, arguments.varargs, arguments.varkw, "self"}
    for name in values if with_locals else code.co_freevars:
        if name in values and name not in skipped and name.isidentifier():
            yield name, values[name]
    for name in sorted(names_in(code) & frame.f_globals.keys()):
        yield name, frame.f_globals[name]


def _reachable(name: str, root: object) -> Iterator[tuple[int, str]]:
    """Breadth first, so each resource gets its shortest path. A bare variable gives none."""
    seen = {id(root)}
    pending = deque([(name, root, 0)])
    while pending:
        path, value, depth = pending.popleft()
        if (resource := resource_in(value)) is not None:
            if depth:
                yield id(resource), path
        elif depth < _MAX_DEPTH:
            for suffix, part in islice(_parts(value), _MAX_OBJECTS - len(seen)):
                # What lies behind a private attribute is some library's own business.
                if id(part) not in seen and not ("._" in path and suffix.startswith(".")):
                    seen.add(id(part))
                    pending.append((path + suffix, part, depth + 1))


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    kind = type(value)
    items: list[tuple[object, object]] = []
    # A thread from before the search may be changing it. That only costs some names.
    with suppress(RuntimeError):
        for sequence in (list, tuple, deque):
            if issubclass(kind, sequence):
                items += islice(enumerate(sequence.__iter__(value)), _MAX_OBJECTS)
        if issubclass(kind, dict):
            items += islice(dict.items(value), _MAX_OBJECTS)
    yield from ((f"[{key!r}]", item) for key, item in items if type(key) in (str, int))
    # A plain Thread only holds its arguments, which have better names elsewhere.
    if kind is not threading.Thread and not issubclass(kind, type | ModuleType):
        yield from ((f".{name}", part) for name, part in attributes_of(value).items())


def attributes_of(value: object) -> dict[str, object]:
    """Its slots and its `__dict__`, read without a call of any method or property of its own."""
    found: dict[str, object] = {}
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
        if inspect.isgetsetdescriptor(attributes := vars(kind).get("__dict__")):
            found.update(attributes.__get__(value))
    return found
