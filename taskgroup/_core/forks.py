"""Resetting the pools in a forked child.

Without the GIL each dict, list and set has a lock of its own, and a thread that the fork left
behind may own it. So the child only replaces the containers that it inherits, and reads none.
"""

import os
import weakref
from typing import Protocol


class Inherited(Protocol):
    def after_fork(self) -> None: ...

    def abandon(self) -> None: ...


class Registry:
    """The pools of this process."""

    def __init__(self) -> None:
        # No lock guards these. The references have no callbacks, which would swallow Ctrl-C.
        self._refs: dict[weakref.ref[Inherited], None] = {}
        self._prune_at = 16
        self._newest: object = None
        self._snapshot: tuple[object, list[weakref.ref[Inherited]]] = None, []

    def add(self, pool: Inherited) -> None:
        ref = weakref.ref(pool)
        self._refs[ref] = None
        self._newest = ref
        if len(self._refs) > self._prune_at:
            for each in self._refs.copy():
                if each() is None:
                    self._refs.pop(each, None)
            self._prune_at = 2 * len(self._refs) + 16

    def pools(self) -> list[Inherited]:
        return [pool for ref in self._refs.copy() if (pool := ref()) is not None]

    def before_fork(self) -> None:
        self._snapshot = self._newest, list(self._refs.copy())

    def after_fork(self) -> None:
        newest, refs = self._snapshot
        # Only a pool that was made during the fork itself forces a look at the inherited dict.
        self._refs = dict.fromkeys(refs if newest is self._newest else self._refs)
        for pool in self.pools():
            pool.after_fork()


registry = Registry()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=registry.before_fork, after_in_child=registry.after_fork)
