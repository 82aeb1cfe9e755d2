"""Who holds the lock, permit or connection that a thread asks for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from stress._diagnosis.model import LockUse
from stress._diagnosis.status import IMPORT_LOCK, FrameLock, ThreadStatus

_SOUNDS_LIKE_A_LOCK = re.compile(r"(?i)lock|mutex|cond|sem|guard|monitor")


class Holding(NamedTuple):
    holder: ThreadStatus
    lock: FrameLock


class Match(NamedTuple):
    wanted: FrameLock | None
    holdings: tuple[Holding, ...] = ()
    exact: bool = False  # if not, the holders only hold something that may be the same object


class Holders:
    """All that some threads hold, and the search for one lock among it."""

    def __init__(self, statuses: Iterable[ThreadStatus]) -> None:
        self._all = [Holding(s, lock) for s in statuses for lock in s.holds]
        self._by_key: dict[str, list[Holding]] = defaultdict(list)
        self._by_name: dict[str, list[Holding]] = defaultdict(list)
        for holding in self._all:
            self._by_key[holding.lock.use.key].append(holding)
            self._by_name[_last_part(holding.lock.use)].append(holding)

    def find(self, s: ThreadStatus, *, guess: bool = True) -> Match:
        """The holders of what `s` asks for.

        A dump shows the way to an object, and seldom the object. Two ways can lead to one lock, so
        with `guess`, where no key is equal, a lock of the same name will do, and then any lock.
        """
        frames = [list(group) for _, group in groupby(s.wants, lambda lock: id(lock.frame))]
        for search in (self._same_key, self._same_name, self._any_lock)[: 3 if guess else 1]:
            for wanted in frames:
                found = [
                    (lock, holding)
                    for lock in wanted
                    if lock.use.owner != 0
                    for holding in search(lock.use)
                    if holding.holder is not s or self._blocks_itself(lock.use, holding, search)
                ]
                if found:
                    holdings = tuple(holding for _, holding in found)
                    exact = search == self._same_key and any(h.lock.use.certain for h in holdings)
                    return Match(found[0][0], holdings, exact)
        named = (lock for lock in reversed(s.wants) if lock.frame.code)
        return Match(next(named, s.wants[0] if s.wants else None))

    def _blocks_itself(self, wanted: LockUse, holding: Holding, search: object) -> bool:
        is_reentrant = (wanted.type or "").endswith(("RLock", IMPORT_LOCK))
        return holding.lock.use.certain and not is_reentrant and search != self._any_lock

    def _same_key(self, wanted: LockUse) -> list[Holding]:
        return self._by_key.get(wanted.key, []) if wanted.key else []

    def _same_name(self, wanted: LockUse) -> list[Holding]:
        named = self._by_name.get(_last_part(wanted), [])
        return [holding for holding in named if _may_be_same(wanted, holding.lock.use)]

    def _any_lock(self, wanted: LockUse) -> list[Holding]:
        return [
            holding
            for holding in self._all
            if _is_lock(holding.lock.use) and _may_be_same(wanted, holding.lock.use)
        ]


def _last_part(use: LockUse) -> str:
    return use.name.partition("(")[0].rpartition(".")[2]


def _is_lock(use: LockUse) -> bool:
    if use.type or use.name.endswith(")"):
        return bool(_SOUNDS_LIKE_A_LOCK.search(use.type or use.name))
    return True


def _may_be_same(one: LockUse, other: LockUse) -> bool:
    if IMPORT_LOCK in (one.type, other.type):
        return one.type == other.type and not (one.key and other.key)
    if not (one.key and other.key):
        return True
    # Two addresses differ, and so, as a rule, do two attributes of one object or module.
    return one.key.rpartition(".")[0] != other.key.rpartition(".")[0]
