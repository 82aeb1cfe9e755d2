"""Decides which of a body's writes can race, from all its reads and writes together."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from taskgroup._races import indexes, peek
from taskgroup._races.finding import LocatedFinding, Where, not_analysed, race
from taskgroup._races.indexes import EVERY, FIXED, FOLDED, OWN, PART, THREAD, VARIES
from taskgroup._races.values import (
    ITEM,
    UNKNOWN,
    Key,
    Literal,
    Live,
    Place,
    Spread,
    Term,
    place,
    within,
)


class Action(Enum):
    """The kind of an access."""

    READ = auto()
    PROBE = auto()  # `key in table`, `table.get(key)`
    RANK = auto()  # `table[key] < value`
    SEARCH = auto()  # `names[j] == item`: a counter may stop where the item says
    GROW = auto()  # `append` and its like, which are safe
    ASSIGN = auto()  # a variable
    SET = auto()  # an attribute
    STORE = auto()  # a slot
    MUTATE = auto()  # a whole object, in place


class Written(Enum):
    """What a write stores, where that matters."""

    OTHER = auto()
    MODULE = auto()
    NONE = auto()
    EMPTY = auto()  # a new, empty container
    COUNT = auto()  # the slot's old value and a literal


@dataclass(frozen=True)
class Access:
    """One read or write of a shared place: what `keys` lead to from the object `base`."""

    action: Action
    name: str
    base: Hashable
    keys: tuple[Key, ...]
    where: Where
    container: Live = UNKNOWN
    written: Written = Written.OTHER
    sources: frozenset[Place] = frozenset()
    locked: bool = False
    in_loop: bool = False

    @cached_property
    def place(self) -> Place:
        return place(self.base, self.keys)

    @cached_property
    def slot(self) -> Place:
        return indexes.exact_place(self.base, self.keys)

    @property
    def writes(self) -> bool:
        return self.action in (Action.ASSIGN, Action.SET, Action.STORE, Action.MUTATE)

    @property
    def updates(self) -> bool:
        """Whether what it stores was computed from the same place."""
        own = self.place
        return self.action is Action.MUTATE or any(within(each, own) for each in self.sources)


_MAX_PAIRS = 40_000
_COMBINE = "Return a value from each item and combine them with parallel_reduce"
_COLLECT = "Return a value from each item and collect them with parallel_map"
_OR_LOCK = ", or hold a lock that all items share."


def judge(effects: Iterable[Access | LocatedFinding]) -> list[LocatedFinding]:
    """One report for each name and line, in line order."""
    effects = list(effects)
    accesses = _widen_indexes([effect for effect in effects if isinstance(effect, Access)])
    by_base: dict[Hashable, list[Access]] = {}
    for access in accesses:
        by_base.setdefault(access.base, []).append(access)
    reports = []
    for others in by_base.values():
        writes = [access for access in others if access.writes and not access.locked]
        affordable = _MAX_PAIRS // len(others)
        for write in writes[:affordable]:
            if message := _race(write, others):
                reports.append(race(_short(write.name), message, write.where))
        for write in writes[affordable:][:1]:
            reason = "from this line on, it has more reads and writes than the check compares"
            reports.append(not_analysed(_short(write.name), reason, write.where))
    unique: dict[tuple[str, int, str], LocatedFinding] = {}
    for report in reports + [effect for effect in effects if isinstance(effect, LocatedFinding)]:
        unique.setdefault((report.where.filename, report.where.line, report.finding.name), report)
    return [unique[key] for key in sorted(unique)]


def _short(name: str) -> str:
    return name.partition("[")[0]


def _widen_indexes(accesses: list[Access]) -> list[Access]:
    """Some indexes only look fixed: a ticket drawn under a lock, or where a search stopped."""
    tickets = {a.place for a in accesses if a.locked and (a.writes or a.action is Action.GROW)}
    searches = {a.where.code_id for a in accesses if a.action is Action.SEARCH}

    def loosen(key: Key, access: Access) -> Key:
        if isinstance(key, Term) and key.spread <= EVERY:
            if key.sources & tickets:
                return key._replace(spread=OWN)
            if key.spread == EVERY and access.where.code_id in searches:
                return key._replace(spread=VARIES)
        return key

    return [replace(a, keys=tuple(loosen(key, a) for key in a.keys)) for a in accesses]


def _race(write: Access, others: list[Access]) -> str | None:
    name, spread = f"`{_short(write.name)}`", indexes.spread_of(write.keys)
    alike = [other for other in others if other.place == write.place]
    if write.written is Written.MODULE or (
        write.written is Written.NONE and any(o.written is Written.MODULE for o in alike)
    ):
        return None  # the second is `except ImportError: np = None`
    if spread <= FOLDED:
        return _fixed_message(write, name)
    checks_first = _checks_first(write, alike)
    if not checks_first and _is_memo(write, alike):
        return None
    may_share = _may_share(write, spread, alike) and not _owns_slot(write, others)
    if may_share and (write.updates or checks_first):
        return (
            f"items that arrive at the same slot of {name} can lose each other's updates. "
            f"{_COMBINE}{_OR_LOCK}"
        )
    for other in others:
        if (other.action is Action.READ or other.writes) and _conflicts(write, other, others):
            verb = "writes" if other.writes else "reads"
            return (
                f"each item writes its own slot of {name}, and on line {other.where.line} {verb} "
                "one that another item writes, so the result depends on their order. Leave the "
                "input as it is and build a new list with parallel_map, or use parallel_reduce "
                "for a running total. A lock does not restore the order."
            )
    return None


def _fixed_message(write: Access, name: str) -> str:
    if "[" in write.name or write.action is Action.STORE:
        what = f"the same slot of {name}"
    else:
        what = f"the {'variable' if write.action is Action.ASSIGN else 'attribute'} {name}"
        what = f"{name} in place" if write.action is Action.MUTATE else f"{what}, which they share"
    if write.updates:
        return f"items update {what}, so an update can be lost. {_COMBINE}{_OR_LOCK}"
    return f"items write {what}, so one can overwrite another. {_COLLECT}{_OR_LOCK}"


def _may_share(write: Access, spread: Spread, alike: list[Access]) -> bool:
    cls = write.container.object
    if any(isinstance(key, Term) and key.spread == OWN for key in write.keys):
        # Adding once to a slot that starts from nothing makes sense only if items repeat.
        tally = cls is not peek.MISSING and issubclass(cls, (Counter, defaultdict))
        tally |= write.written is Written.COUNT and any(o.action is Action.PROBE for o in alike)
        tally &= not any(isinstance(k, Term) and indexes.same(k, THREAD) for k in write.keys)
        return tally and write.action is Action.STORE and write.updates and not write.in_loop
    if spread == OWN and any(isinstance(key, Term) and key.spread == FOLDED for key in write.keys):
        return False  # `grid[i // width][i % width]`
    if spread >= PART and cls is not peek.MISSING and not issubclass(cls, dict):
        # `i, x = item` and `out[i] += x`, as over `enumerate`; or `grid[i][j] *= 2`, over cells.
        first = any(
            isinstance(k, Term) and k.symbol == indexes.FIRST_PART.symbol for k in write.keys
        )
        return not (first or spread == OWN) or write.written is Written.COUNT
    return True


def _is_memo(write: Access, alike: list[Access]) -> bool:
    """`if k not in cache: cache[k] = f(k)`. At worst two items compute the same thing."""
    probed = any(other.action is Action.PROBE and other.slot == write.slot for other in alike)
    return probed and not any(within(each, write.slot) for each in write.sources)


def _owns_slot(write: Access, others: list[Access]) -> bool:
    """Whether the body shows that it takes the slot for its own."""
    first = next(
        (other for other in others if other.keys and within(write.slot, other.slot)), write
    )
    if first is not write and first.action is Action.STORE and not first.updates:
        return indexes.spread_of(first.keys) >= VARIES  # `report[job.name] = 0`, and then `+=`
    if write.container == UNKNOWN or issubclass(write.container.object, dict):
        return False
    # It works on a range of the same list, as a partition does, so other indexes lie in there too.
    ranges = (key for other in others if other.place == write.place for key in other.keys)
    return any(isinstance(k, Term) and k.spread == OWN and k.symbol != ITEM.symbol for k in ranges)


def _checks_first(write: Access, alike: list[Access]) -> bool:
    """`if v > best[k]: best[k] = v`, or `if k not in groups: groups[k] = []`."""
    actions = {other.action for other in alike}
    return Action.RANK in actions or (Action.PROBE in actions and write.written is Written.EMPTY)


def _conflicts(write: Access, other: Access, others: list[Access]) -> bool:
    """Whether `other` touches the slot that `write` writes for a different item."""
    if len(other.keys) < len(write.keys) and not other.writes:
        return False
    pairs = list(zip(write.keys, other.keys, strict=False))
    if any(_apart(a, b) for a, b in pairs):
        return False
    own = [(a, b) for a, b in _terms(pairs) if a.spread >= PART]
    if any(indexes.same(a, b) for a, b in own) and not all(a.spread == PART for a, _ in own):
        return False
    if any(_neighbours(a, b) for a, b in own):
        # On a diagonal, `table[i - 1][d - i - 1]` is no item's slot.
        return len({a.scale > 0 for a, _ in own}) == 1
    # Any other index may be a neighbour's. That matters if what is read goes into the write.
    if not any(within(other.place, each) for each in write.sources):
        return False
    if any(_includes(a, b) for a, b in pairs):
        return True  # `a[i] += a[0]`
    if any(isinstance(key, Term) and indexes.same(key, ITEM) for key in other.keys[1:]):
        return False  # `m[i][j] = m[j][i]`
    if not any(a.symbol == ITEM.symbol and b.spread != FIXED for a, b in own):
        return False
    return not any(each.slot == other.slot and each.writes for each in others)  # or it is a swap


def _terms(pairs: list[tuple[Key, Key]]) -> Iterator[tuple[Term, Term]]:
    return ((a, b) for a, b in pairs if isinstance(a, Term) and isinstance(b, Term))


def _includes(own: Key, fixed: Key) -> bool:
    """Whether some item's index `own` is the literal `fixed`, if the items count from 0."""
    if not (isinstance(own, Term) and own.symbol in (ITEM.symbol, indexes.FIRST_PART.symbol)):
        return False
    if not (isinstance(fixed, Literal) and type(fixed.value) is int):
        return False
    item, remainder = divmod(fixed.value - own.offset, own.scale)
    return not remainder and (item >= 0 or fixed.value < 0)


def _neighbours(a: Term, b: Term) -> bool:
    if a.symbol != b.symbol:
        return False
    if a.scale != b.scale:
        return a.scale * b.scale > 0  # `a[2 * i + 1]` and `a[i]`
    return a.shift != b.shift or (a.offset != b.offset and a.scale != 0)


def _apart(a: Key, b: Key) -> bool:
    """Whether two keys at one level differ whatever the items: `.x` and `.y`, `t` and `t - 1`."""
    if isinstance(a, Literal) or isinstance(b, Literal):
        return isinstance(a, Literal) and isinstance(b, Literal) and a != b
    if a.spread == b.spread == FIXED:
        return not indexes.same(a, b)
    if (a.symbol, a.shift) != (b.symbol, b.shift) or a.spread < PART:
        return False
    gap, stride = a.offset - b.offset, math.gcd(a.scale, b.scale)
    return bool(gap % stride if stride else gap)  # `out[2 * i]` and `out[4 * i + 1]`
