"""Taking control of locks that were made before the session, such as at the top of a module.

A real lock cannot be changed, so the references to it are. `adopt` starts at the program and
follows closures, globals, attributes and containers. It does not enter the standard library's
modules, and in an installed package it looks only at the top of a module that the program names.
That reach is part of version 1 of the schedule's format. `adopt_in_copies` covers the rest.
"""

import functools
import queue
import sys
import threading
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from repro.explorer._runtime import PACKAGE, is_explorers, is_installed, is_standard, names_in
from repro.explorer._state import Reachable, Saved, save_container
from repro.explorer._sync.primitive import Primitive
from repro.explorer._sync.process_locks import SemLock
from repro.explorer._sync.queues import SimpleQueue
from repro.explorer._sync.uncontrolled import STAND_INS, UncontrolledPool

_MAX_OBJECTS = 50_000
_PLAIN = (str, bytes, int, float, bool, complex, type(None))
# Objects whose state is put back before each run.
_STATEFUL = (
    threading.Event,
    threading.Semaphore,
    threading.Barrier,
    queue.Queue,
    ThreadPoolExecutor,
)

# A reference: its name, what it refers to, and how to make it refer to something else.
_Slot = tuple[str, object, Callable[[object], object] | None]


class Substitutes:
    """What to put in the place of each real lock, queue, pool and patched function.

    An executor that has threads, or one of `pools`, cannot be reset. It is kept out of reach.
    """

    def __init__(
        self, replacements: Mapping[int, object], pools: tuple[type, ...], process_locks: bool
    ) -> None:
        self.replacements = replacements
        self._pools = pools
        self._classes = dict(STAND_INS)
        if process_locks:
            self._classes[SemLock.real_type] = SemLock
        self._made: dict[int, object] = {}  # by the id of the real object, which they keep alive

    def applies_to(self, value: Any) -> bool:
        kind = type(value)
        if kind is types.BuiltinMethodType and type(value.__self__) in self._classes:
            return True
        if kind is tuple or _is_named_tuple(kind):
            return len(value) < 1000 and any(map(self.applies_to, value))
        return id(value) in self.replacements or kind in self._classes or self._is_pool(value)

    def _is_pool(self, value: Any) -> bool:
        kind = type(value)
        is_executor = type.__subclasscheck__(ThreadPoolExecutor, kind)
        return issubclass(kind, self._pools) or (is_executor and bool(value._threads))

    def get(self, name: str, value: Any) -> object:
        """The substitute for `value`, which reports will call `name`, or else `value` itself."""
        kind = type(value)
        if not self.applies_to(value):
            return value
        if id(value) in self.replacements:
            return self.replacements[id(value)]
        if kind is types.BuiltinMethodType:
            return getattr(self.get(name, value.__self__), value.__name__, value)
        if issubclass(kind, tuple):
            items = [self.get(f"{name}[{i}]", item) for i, item in enumerate(value)]
            return getattr(kind, "_make", kind)(items)
        if id(value) not in self._made:
            cls = self._classes.get(kind)
            new = UncontrolledPool(value) if cls is None else cls.standing_in_for(value, name)
            self._made[id(value)] = new
        return self._made[id(value)]


def adopt_in_copies(
    reachable: Reachable,
    found: list[object],
    copies: list[Saved],
    substitutes: Substitutes,
    undo: ExitStack,
) -> bool:
    """Swap in stand-ins wherever one of `copies` holds a real object. `found` are the objects that
    were found with them. True if one of those is a lock that had to be left real."""
    real = {id(each): each for each in found if substitutes.applies_to(each)}
    new = {key: substitutes.get(reachable.name_of(each), each) for key, each in real.items()}
    left_real = False
    for saved in copies:
        if real.keys().isdisjoint(map(id, saved.contents)):
            continue
        if saved.is_writable():
            undo.callback(
                _give_back, saved, [each for each in saved.contents if id(each) in real], new
            )
            _rewrite(saved, lambda value: new.get(id(value), value))
        else:
            left_real = True
    return left_real


def _give_back(saved: Saved, originals: list[object], new: Mapping[int, object]) -> None:
    def original_of(value: object) -> object:
        # In their order, since two real functions may have the same substitute.
        at = next((i for i, each in enumerate(originals) if new[id(each)] is value), None)
        return value if at is None else originals.pop(at)

    _rewrite(saved, original_of)


def _rewrite(saved: Saved, change: Callable[[object], object]) -> None:
    saved.contents = tuple(map(change, saved.read()))
    saved.write(saved.contents)


def adopt(program: object, substitutes: Substitutes, undo: ExitStack) -> list[Callable[[], object]]:
    """Swap in stand-ins, and return what resets the events, queues and unused executors found."""
    stateful: list[object] = []
    # A replacement must keep the real thing that it calls.
    seen = {id(each): each for each in (program, *substitutes.replacements.values())}
    pending = deque([("", program)])
    while pending and len(seen) < _MAX_OBJECTS:
        path, holder = pending.popleft()
        if issubclass(type(holder), _STATEFUL):
            stateful += vars(holder), *vars(holder).values()
        elif type(holder) is SimpleQueue.real_type:
            stateful.append(holder)
        for name, value, assign in _slots(path, holder):
            if type(value) in _PLAIN:
                continue
            new = substitutes.get(name, value)
            if new is not value and assign is not None:
                with suppress(AttributeError, TypeError):
                    assign(new)
                    undo.callback(_restore, holder, name, path, new, value)
            if id(value) not in seen and type(new) is not UncontrolledPool:
                seen[id(value)] = value
                pending.append((name, value))
    resets: list[Callable[[], object]] = [
        saved.restore for saved in map(save_container, stateful) if saved is not None
    ]
    for reset in resets:
        undo.callback(reset)
    return resets


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_make")


def _restore(holder: object, name: str, path: str, new: object, old: object) -> None:
    """Put `old` back wherever `holder` still refers to `new`."""
    for _, value, assign in _slots(path, holder):
        if value is new and assign is not None:
            assign(old)


def _entries(space: Any, name: Callable[[Any], str], keys: Any = None) -> Iterator[_Slot]:
    for key, value in list(space.items()):
        if keys is None or key in keys:
            yield name(key), value, functools.partial(space.__setitem__, key)


def _attribute(holder: object, attribute: str, name: str) -> Iterator[_Slot]:
    with suppress(AttributeError, ValueError):  # an empty slot or cell
        assign = functools.partial(object.__setattr__, holder, attribute)
        yield name, object.__getattribute__(holder, attribute), assign


def _slots(path: str, holder: Any) -> Iterator[_Slot]:
    kind = type(holder)
    if kind is types.FunctionType:
        yield from _function_slots(holder)
    elif kind is types.MethodType:
        yield from ((path, holder.__func__, None), ("self", holder.__self__, None))
    elif kind in (staticmethod, classmethod):
        yield path, holder.__func__, None
    elif kind is property:
        yield from ((path, each, None) for each in (holder.fget, holder.fset, holder.fdel))
    elif kind is functools.partial:
        func, args, keywords = holder.func, holder.args, holder.keywords
        state = vars(holder)
        yield path, func, lambda new: holder.__setstate__((new, holder.args, keywords, state))
        yield "args", args, lambda new: holder.__setstate__((holder.func, new, keywords, state))
        yield from _entries(keywords, str)
    elif issubclass(kind, types.ModuleType):
        space = object.__getattribute__(holder, "__dict__")
        if not _is_library(space.get("__name__"), installed_too=False):
            deep = not _is_library(space.get("__name__"))
            found = _entries(space, str, [k for k in space if not str(k).startswith("__")])
            yield from (slot for slot in found if deep or type(slot[1]) in STAND_INS)
    elif issubclass(kind, type):
        if not _is_library(vars(holder).get("__module__")):
            for key, value in list(vars(holder).items()):
                yield key, value, functools.partial(type.__setattr__, holder, key)
            yield from ((path, base, None) for base in holder.__bases__)
    elif issubclass(kind, dict):
        if len(holder) < _MAX_OBJECTS:
            yield from _entries(holder, lambda k: f"{path}[{k if type(k) in _PLAIN else '...'}]")
        if kind is defaultdict:
            yield from _attribute(holder, "default_factory", path)
    elif kind in (list, deque, tuple, set, frozenset) or _is_named_tuple(kind):
        for i, item in enumerate(list(holder) if len(holder) < _MAX_OBJECTS else ()):
            assign = functools.partial(holder.__setitem__, i) if kind in (list, deque) else None
            yield f"{path}[{i}]", item, assign
    elif not issubclass(kind, threading.Thread | Primitive):
        yield from _instance_slots(path, holder)


def _function_slots(function: types.FunctionType) -> Iterator[_Slot]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield from _attribute(cell, "cell_contents", name)
    # The explorer's globals hold the real functions that its replacements call.
    if not (is_standard(code.co_filename) or is_explorers(code.co_filename)):
        yield from _attribute(function, "__defaults__", function.__name__)
        yield from _entries(function.__kwdefaults__ or {}, str)
        if not _is_library(function.__module__) or not is_installed(code.co_filename):
            names = names_in(code)
            yield from _entries(function.__globals__, str, names)
            # It may import them when it is called.
            yield from ((name, sys.modules.get(name), None) for name in sorted(names))


def _instance_slots(path: str, holder: object) -> Iterator[_Slot]:
    kind = type(holder)
    module = str(kind.__module__).partition(".")[0]
    if module in ("logging", "_pytest", "unittest"):
        return  # Each leads to the whole process.
    # The parts of a standard object go by the name of the whole.
    whole = module in sys.stdlib_module_names and kind is not types.SimpleNamespace
    yield path, kind, None
    with suppress(AttributeError):
        space = object.__getattribute__(holder, "__dict__")
        yield from _entries(space, lambda key: path if whole else f"{path}.{key}")
    for base in kind.__mro__:
        if "__slots__" in vars(base):
            for key, member in vars(base).items():
                if type(member) is types.MemberDescriptorType:
                    yield from _attribute(holder, key, f"{path}.{key}")


def _is_library(module: object, installed_too: bool = True) -> bool:
    name = str(module)
    if name.partition(".")[0] in sys.stdlib_module_names or name.startswith(PACKAGE):
        return True
    return installed_too and is_installed(str(getattr(sys.modules.get(name), "__file__", "")))
