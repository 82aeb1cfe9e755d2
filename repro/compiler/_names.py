"""What %value and ^block names stand for while a file is read. Either may be used ahead."""

from dataclasses import dataclass, field
from typing import NamedTuple

from repro.compiler._ir import Block, Type, Value
from repro.compiler._scanner import fail
from repro.compiler._source import Diagnostic, InvalidIR


class Use(NamedTuple):
    """`%name#number`, where it is written."""

    name: str
    number: int
    offset: int


@dataclass
class _RegionNames:
    values: list[tuple[str, int]] = field(default_factory=list)
    blocks: dict[str, Block] = field(default_factory=dict)
    # Each block that is used and not yet defined, with its first use.
    awaited: dict[str, int] = field(default_factory=dict)


class NameResolver:
    """Labels belong to one region. A value's name is seen in every region inside its own too."""

    def __init__(self) -> None:
        self._scopes = [_RegionNames()]
        self._defined: dict[tuple[str, int], Value] = {}
        # Values used ahead. Until one is defined, its offset is that of its first use.
        self._awaited: dict[tuple[str, int], Value] = {}

    def enter_region(self) -> None:
        self._scopes.append(_RegionNames())

    def leave_region(self) -> None:
        scope = self._scopes.pop()
        _refuse(list(scope.awaited.values()), "reference to an undefined block")
        for key in scope.values:
            del self._defined[key]

    def finish(self) -> None:
        _refuse([v.offset for v in self._awaited.values()], "use of undeclared SSA value name")
        self.leave_region()

    def use_value(self, use: Use, type: Type) -> Value:
        name, number, offset = use
        value = self._defined.get((name, number)) or self._awaited.get((name, number))
        if value is None:
            if (name, 0) in self._defined:
                fail(offset, "reference to invalid result number")
            value = self._awaited[name, number] = Value(name, type, offset)
        elif value.type.key != type.key:
            fail(
                offset,
                f"use of value '{name}' expects different type than prior uses: "
                f"'{type.text}' vs '{value.type.text}'",
                Diagnostic(value.offset, "prior use here"),
            )
        return value

    def define_value(self, name: str, number: int, offset: int, type: Type) -> Value:
        key = name, number
        if key in self._defined:
            note = Diagnostic(self._defined[key].offset, "previously defined here")
            fail(offset, f"redefinition of SSA value '{name}'", note)
        value = self._awaited.pop(key, None)
        if value is None:
            value = Value(name, type, offset)
        elif value.type.key != type.key:
            note = Diagnostic(value.offset, f"previously used here with type '{value.type.text}'")
            fail(offset, f"definition of SSA value '{name}#{number}' has type '{type.text}'", note)
        value.type, value.offset = type, offset
        self._defined[key] = value
        self._scopes[-1].values.append(key)
        return value

    def use_block(self, name: str, offset: int) -> Block:
        scope = self._scopes[-1]
        if name not in scope.blocks:
            scope.blocks[name] = Block(name)
            scope.awaited[name] = offset
        return scope.blocks[name]

    def define_block(self, name: str, offset: int) -> Block:
        block = self.use_block(name, offset)
        if self._scopes[-1].awaited.pop(name, None) is None:
            fail(offset, f"redefinition of block '{name}'")
        return block


def _refuse(offsets: list[int], message: str) -> None:
    if offsets:
        raise InvalidIR(*(Diagnostic(offset, message) for offset in sorted(offsets)))
