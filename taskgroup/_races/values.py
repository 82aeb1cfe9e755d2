"""Descriptions of the values in a body. A `Value` lists the things that it may be.

They are named tuples, because the check spends much of its time making and hashing them. No two
kinds have fields of the same types, so descriptions of different kinds are never equal.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from enum import IntEnum
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from taskgroup._races.peek import MISSING


class Spread(IntEnum):
    """How a value differs from one item to the next."""

    FIXED = 0  # the same for all: `0`, `n - 1`
    EVERY = 1  # all go through the same few: `j` in `for j in range(n)`
    FOLDED = 2  # many items give one value: `i % 2`
    VARIES = 3  # two items may or may not agree: `key(x)`
    PART = 4  # the same, but two such values tell items apart: `row, column = item`
    OWN = 5  # no two items agree: `i`, `2 * i + 1`


class Live:
    """A real object, hashed and compared by identity so that none of its code runs."""

    __slots__ = ("object",)

    def __init__(self, thing: Any) -> None:
        self.object = thing

    def __hash__(self) -> int:
        return id(self.object)

    def __eq__(self, other: Any) -> bool:
        return type(other) is Live and other.object is self.object


UNKNOWN = Live(MISSING)

Place: TypeAlias = tuple[Hashable, tuple[Hashable, ...]]
"""A shared object, and the keys that lead on from it, with `None` for each that is no literal."""


class Literal(NamedTuple):
    value: int | str | None


class Term(NamedTuple):
    """Data, or an object that is the item's own: `scale * symbol + offset`."""

    spread: Spread
    symbol: int
    """A hash of the expression, so that two equal expressions are seen to be equal."""
    scale: int = 1
    """0 where the stride is not a literal."""
    offset: int = 0
    shift: int = 0
    """What was added before multiplying by such a stride: -1 in `(i - 1) * width`."""
    sources: frozenset[Place] = frozenset()
    """The shared places that it was computed from."""


Key: TypeAlias = Literal | Term
"""A subscript, or the name of an attribute."""


class SharedRef(NamedTuple):
    """Something that exists outside the body: what `keys` lead to from the object `base`."""

    name: str
    base: Hashable
    keys: tuple[Key, ...] = ()
    sample: Live = UNKNOWN
    """The object itself if there are no keys, and else one that the keys could lead to."""
    kind: Live = UNKNOWN
    """Its class, which may be known where the object is not."""
    origin: Place | None = None
    """Where `base` was read from."""
    imported: bool = False


class LocalRef(NamedTuple):
    """An object made in the body. What it holds, which may be shared, is in the heap."""

    site: int
    kind: Live = UNKNOWN


class Cell(NamedTuple):
    """A variable of the body that a nested function refers to. Its value is in the heap."""

    site: int
    name: str


class Tuple(NamedTuple):
    items: tuple[Value, ...]


class Slice(NamedTuple):
    key: Term


class Arguments(NamedTuple):
    positional: tuple[Value, ...] = ()
    keywords: tuple[tuple[str, Value], ...] = ()
    rest: Value = ()
    """A `*sequence` of unknown length, which follows the positional arguments."""
    open_ended: bool = False
    """Whether there is a `**mapping` with unknown keys."""

    def after(self, *first: Value) -> Arguments:
        return Arguments((*first, *self.positional), self.keywords, self.rest, self.open_ended)

    def values(self) -> list[Value]:
        return [*self.positional, *(value for _, value in self.keywords), self.rest]


class Closure(NamedTuple):
    code: Live
    namespace: Live
    cells: tuple[Value, ...] = ()
    defaults: tuple[Value, ...] = ()
    keyword_defaults: tuple[tuple[str, Value], ...] = ()

    @property
    def bytecode(self) -> CodeType:
        code: CodeType = self.code.object
        return code


class Bound(NamedTuple):
    """A callable with its first arguments: a partial, or a method written in Python."""

    callee: Value
    arguments: Arguments


class Method(NamedTuple):
    """A method whose code is not followed."""

    receiver: Atom
    name: str


class Super(NamedTuple):
    after: Live
    receiver: Value


class LockName(NamedTuple):
    name: str
    keyed: bool = False
    """Whether the item chooses it, as in `locks[key]`. It then guards no fixed place."""


class LockGuard(NamedTuple):
    """A context manager that takes `locks`; or, once `entered`, the `__exit__` that frees them.

    A `with` block keeps its `__exit__` on the stack, so the stack says which locks are held.
    """

    locks: frozenset[LockName] = frozenset()
    entered: bool = False


class Test(NamedTuple):
    """The result of a test such as `isinstance`: what its subject can be, for each answer."""

    subject: Value
    if_true: Value
    if_false: Value


Atom: TypeAlias = (
    Literal
    | Term
    | SharedRef
    | LocalRef
    | Cell
    | Tuple
    | Slice
    | Closure
    | Bound
    | Method
    | Super
    | LockGuard
    | Test
    | Live
)
Value: TypeAlias = tuple[Atom, ...]

NULL: Value = (Live(None),)
"""The filler that the interpreter puts beside a callable."""
NONE = Literal(None)
ITEM = Term(Spread.OWN, 1)
OPAQUE = Term(Spread.VARIES, 2)
UNNAMED = "<argument>"
"""The name of a bound argument until a call gives it a parameter's."""


def literal(thing: object) -> Literal | None:
    cls = type(thing)
    if thing is None or cls is int or cls is str or cls is bool:
        return Literal(thing)  # type: ignore[arg-type]
    return None


def share(name: str, thing: object, origin: Place | None = None) -> SharedRef:
    if thing is MISSING:
        return SharedRef(name, name, origin=origin)
    return SharedRef(name, id(thing), (), Live(thing), Live(type(thing)), origin)


ELLIPSIS = share("...", ...)


def root(name: str) -> str:
    """The variable that a shared name starts with."""
    return name.partition("[")[0].partition(".")[0]


def place(base: Hashable, keys: Iterable[Key]) -> Place:
    return base, tuple(key.value if isinstance(key, Literal) else None for key in keys)


def within(inner: Place, outer: Place) -> bool:
    return inner[0] == outer[0] and inner[1][: len(outer[1])] == outer[1]


def union(values: Iterable[Value]) -> Value:
    atoms = sum(values, ())
    return atoms if len(atoms) < 2 else tuple(dict.fromkeys(atoms))


def only(value: Value) -> Atom | None:
    return value[0] if len(value) == 1 else None
