"""Operations hold regions, regions hold blocks, and blocks hold operations.

Nothing points at its parent or its users, and nothing is cached. So any number of threads can read
one module, and a pass that changes one function touches no object of another.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MODULE = "builtin.module"
FUNCTION = "func.func"


class Type(NamedTuple):
    text: str
    # The text with aliases expanded and without spaces. Types with equal keys are equal.
    key: str


class Signature(NamedTuple):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


class SymbolRef(NamedTuple):
    """`@name`, without nested references."""

    name: str


# Only these kinds of attribute are understood. Any other is None.
Attribute = str | int | Signature | SymbolRef | None


@dataclass(frozen=True, slots=True)
class Attributes:
    """An operation's `<properties>` and `{attributes}`. Operations share these."""

    properties: str = ""
    dictionary: str = ""
    named: Mapping[str, Attribute] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Value:
    name: str
    type: Type
    # Where it is defined. Here and below, an offset counts characters of the source text.
    offset: int
    # A block argument's `loc(...)`.
    location: str = ""


@dataclass(eq=False, slots=True)
class Operation:
    name: str
    offset: int
    operands: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    successors: tuple[Block, ...] = ()
    regions: tuple[Region, ...] = ()
    attributes: Attributes = field(default_factory=Attributes)
    location: str = ""
    # Its `sym_name`. A module reads these before its loop starts, so they are kept close at hand.
    symbol: str | None = None
    # The flags of `_traits`, or 0 if it is unregistered.
    traits: int = 0


@dataclass(eq=False, slots=True)
class Block:
    name: str = ""
    arguments: tuple[Value, ...] = ()
    operations: list[Operation] = field(default_factory=list)

    @property
    def successors(self) -> tuple[Block, ...]:
        return self.operations[-1].successors if self.operations else ()


Region = list[Block]


@dataclass(slots=True)
class File:
    module: Operation
    # Alias definitions and `{-# ... #-}` sections, as they were written.
    aliases: list[str]
    metadata: list[str]


def blocks_within(regions: Sequence[Region]) -> Iterator[Block]:
    """Every block at any depth, each before the blocks inside it."""
    pending = [block for region in reversed(regions) for block in reversed(region)]
    while pending:
        block = pending.pop()
        yield block
        for op in reversed(block.operations):
            for region in reversed(op.regions):
                pending += reversed(region)


def values_of(block: Block) -> list[Value]:
    """What the block itself defines."""
    return [*block.arguments, *(value for op in block.operations for value in op.results)]
