"""Putting the controlled objects in the place of the real ones, and taking them out again.

Every replacement behaves as the real thing on a thread that is not controlled.
"""

import _queue
import _thread
import concurrent.futures._base
import concurrent.futures.thread
import importlib
import itertools
import logging
import sys
import threading
import weakref
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from repro.explorer._runtime import CONTROLLED, PACKAGE
from repro.explorer._sync import conditions, locks, queues, threads

_futures: Any = concurrent.futures._base
_pools: Any = concurrent.futures.thread
_importer: Any = importlib._bootstrap
_MISSING = object()
# These keep the real things: the interpreter's own machinery, and this package.
_UNTOUCHED = ("_thread", "_queue", "_frozen_importlib", "importlib._bootstrap", f"{PACKAGE}.")


class Patches:
    """The replacements of one session. `undo` receives what takes each of them back."""

    def __init__(self, undo: ExitStack, more: list[tuple[object, object]]) -> None:
        self._undo = undo
        pairs: list[tuple[object, object]] = [
            *more,
            (threading.Lock, locks.Lock),
            (_thread.allocate_lock, locks.Lock),
            (threading.RLock, locks.RLock),
            (_thread.RLock, locks.RLock),
            (_queue.SimpleQueue, queues.SimpleQueue),
            *((threads.REAL[name], new) for name, new in threads.FUNCTIONS.items()),
        ]
        self._pairs = pairs  # keeps alive the objects whose ids are keys
        self.replacements = {id(real): new for real, new in pairs}

    def install(self) -> None:
        self._undo.callback(self._remove_copies)
        for space, name in _aliases(self.replacements):
            # Condition.wait is replaced whole, and the real one needs real locks to park on.
            if space is not vars(threading) or name not in ("_allocate_lock", "_LockType"):
                self.put(space, name, self.replacements[id(space[name])])
        for name, method in threads.METHODS.items():
            self.set(threading.Thread, name, method)
        self.set(_thread, "start_new_thread", threads.FUNCTIONS["start_new_thread"])
        self.set(threading.Condition, "wait", conditions.condition_wait)
        self.set(threading.Event, "is_set", conditions.event_is_set)
        # Most imports happen in one run only, so they must take no steps.
        self.set(_importer, "_find_and_load", atomically(_importer._find_and_load))

        # Sets of these iterate in order of address, and `futures.wait` locks in that order.
        for cls in (threading.Thread, _futures.Future):
            self.set(cls, "__init__", _numbering(cls.__init__))
            self.set(cls, "__hash__", _number)
        for cls in _futures.Future.__subclasses__():
            if "__init__" in vars(cls):  # which may not call its base's
                self.set(cls, "__init__", _numbering(cls.__init__))
        self.set(_futures, "id", _number)

        lock = locks.Lock.standing_in_for(_pools._global_shutdown_lock, "for shutdown")
        self.set(_pools, "_global_shutdown_lock", lock)
        _futures.LOGGER.addFilter(_unless_unwinding)
        self._undo.callback(_futures.LOGGER.removeFilter, _unless_unwinding)
        self.set(threading, "_counter", _per_run(vars(threading)["_counter"], 1))
        pool = _pools.ThreadPoolExecutor
        self.set(pool, "_counter", staticmethod(_per_run(pool._counter, 0)))

    def set(self, owner: object, name: str, value: object) -> None:
        set_attribute(self._undo, owner, name, value)

    def put(self, space: dict[str, Any], name: str, value: object) -> None:
        old = space[name]

        def restore() -> None:
            if space.get(name) is value:
                space[name] = old

        self._undo.callback(restore)
        space[name] = value

    def _remove_copies(self) -> None:
        """An import during the session, also a lazy one, bound a replacement to a new name."""
        originals = {id(new): real for real, new in reversed(self._pairs)}
        for space, name in _aliases(originals):
            space[name] = originals[id(space[name])]


def set_attribute(undo: ExitStack, owner: object, name: str, value: object) -> None:
    old = vars(owner).get(name, _MISSING)
    if old is _MISSING:
        undo.callback(delattr, owner, name)
    else:
        undo.callback(setattr, owner, name, old)
    setattr(owner, name, value)


def _aliases(wanted: dict[int, object]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each module's globals and name that refer to an object whose id is in `wanted`."""
    for module_name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType) and not module_name.startswith(_UNTOUCHED):
            space = object.__getattribute__(module, "__dict__")  # does not wake a lazy module
            if not wanted.keys().isdisjoint(map(id, list(space.values()))):
                yield from ((space, k) for k, value in list(space.items()) if id(value) in wanted)


def atomically(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, taking no steps unless it has to wait."""

    def call(*args: object, **kwargs: object) -> object:
        me = CONTROLLED.get(get_ident())
        if me is None:
            return function(*args, **kwargs)
        me.atomic += 1
        try:
            return function(*args, **kwargs)
        finally:
            me.atomic -= 1

    return call


def _numbering(init: Callable[..., None]) -> Callable[..., None]:
    def __init__(self: Any, *args: object, **kwargs: object) -> None:
        me = CONTROLLED.get(get_ident())
        if me is not None and not me.atomic and "_explored_number" not in vars(self):
            me.made += 1
            self._explored_number = hash((me.lineage, me.made))
        init(self, *args, **kwargs)

    return __init__


def _number(self: object) -> int:
    return getattr(self, "_explored_number", None) or object.__hash__(self)


def _per_run(real: Callable[[], int], first: int) -> Callable[[], int]:
    """A counter for default names that starts again in each run."""
    counters: weakref.WeakKeyDictionary[object, Iterator[int]] = weakref.WeakKeyDictionary()

    def count() -> int:
        me = CONTROLLED.get(get_ident())
        return real() if me is None else next(counters.setdefault(me.run, itertools.count(first)))

    return count


def _unless_unwinding(record: logging.LogRecord) -> bool:
    me = CONTROLLED.get(get_ident())
    return me is None or me.run.outcome is None
