"""The reader of MLIR's generic syntax."""

import sys

from repro._support import InputError
from repro.compiler._ir import (
    MODULE,
    Attribute,
    Attributes,
    Block,
    File,
    Operation,
    Region,
    Signature,
    Value,
)
from repro.compiler._names import NameResolver, Use
from repro.compiler._scanner import STRING, SUFFIX, WORD, Scanner, fail, token, unquote
from repro.compiler._source import Source
from repro.compiler._traits import TERMINATOR, traits_of

# Regions within regions. Each level costs five frames of Python's thousand.
MAX_DEPTH = 100

_VALUE = token(f"%{SUFFIX}")
_LABEL = token(rf"\^{SUFFIX}")
_COUNT = token(r"[0-9]{1,9}(?![0-9])")
# Operations that the custom syntax lets go without their dialect.
_BARE_NAMES = (
    "module",
    "return",
    "call",
    "call_indirect",
    "constant",
    "unrealized_conversion_cast",
)
_MAX_REMEMBERED = 400

_Tail = tuple[tuple[Region, ...], Attributes, Signature, int]


def read(source: Source) -> File:
    """Parse a file, on this thread, in time linear in its length.

    Raises InvalidIR for bad text, and InputError for custom syntax or nesting past MAX_DEPTH.
    """
    return _Parser(source).file()


class _Parser(Scanner):
    def __init__(self, source: Source) -> None:
        super().__init__(source.text)
        self._source = source
        self._names = NameResolver()
        self._depth = 0
        self._tails: dict[str, _Tail] = {}

    def file(self) -> File:
        operations, aliases, metadata = [], [], []
        while self.at < len(self.text):
            if self.sees(("#", "!")):
                aliases.append(self.alias_definition())
            elif self.sees("{-#"):
                metadata.append(self.metadata())
            else:
                operations.append(self._operation())
        self._names.finish()
        if len(operations) == 1 and operations[0].name == MODULE:
            return File(operations[0], aliases, metadata)
        implicit = Operation(
            MODULE, 0, regions=([Block(operations=operations)],), traits=traits_of(MODULE)
        )
        return File(implicit, aliases, metadata)

    def _operation(self) -> Operation:
        start = self.at
        groups = self.listed(self._result_group, "=", "the results") if self.sees("%") else ()
        offset = self.at
        name = unquote(self.match(STRING) or self._not_generic())
        if not name:
            fail(offset, "empty operation name is invalid")
        traits = traits_of(name)
        self.expect("(", "to start operand list")
        uses = self.listed(self._use, ")", "operand list")
        successors: tuple[Block, ...] = ()
        if self.sees("["):
            if traits and not traits & TERMINATOR:
                fail(self.at, "successors in non-terminator")
            self.take("[")
            successors = self.listed(self._successor, "]", "successor list")
            if not successors:
                fail(self.end - 1, "expected block name")
        tail = self.at
        regions, attributes, (inputs, outputs), to_signature = self._remembered_tail()
        if len(inputs) != len(uses):
            wanted = f"{len(uses)} operand type{'s' * (len(uses) != 1)}"
            fail(tail + to_signature, f"expected {wanted} but had {len(inputs)}")
        # As in MLIR, names are looked up only now, after the regions, and results are defined last.
        operands = tuple(map(self._names.use_value, uses, inputs))
        if groups:
            bound = sum(group.number for group in groups)
            if not outputs:
                fail(start, "cannot name an operation with no results")
            if bound != len(outputs):
                count = len(outputs)
                fail(start, f"operation defines {count} results but was provided {bound} to bind")
            types = iter(outputs)
            results = [
                self._names.define_value(group, number, at, next(types))
                for group, count, at in groups
                for number in range(count)
            ]
        else:
            results = [Value("", type, offset) for type in outputs]
        # Without the GIL an interned string is immortal, so threads do not fight over its count.
        name = sys.intern(name)
        op = Operation(name, offset, operands, tuple(results), successors, regions, attributes)
        op.location, op.traits = self.location(), traits
        if isinstance(symbol := attributes.named.get("sym_name"), str):
            op.symbol = symbol
        return op

    def _not_generic(self) -> str:
        found = WORD.match(self.text, self.at)
        if found and ("." in found[1].strip(".") or found[1] in _BARE_NAMES):
            raise InputError(
                f"{self._source.where(self.at)}: '{found[1][:80]}' is in custom syntax. "
                + self._source.how_to_convert()
            )
        self.expected("operation name in quotes")

    def _result_group(self) -> Use:
        """`%name:count`, with the count as the number."""
        offset = self.at
        name = self.match(_VALUE) or self.expected("valid ssa identifier")
        count = 1
        if self.take(":"):
            count = int(self.match(_COUNT) or self.expected("integer number of results"))
            if count == 0:
                fail(offset, "expected named operation to have at least 1 result")
        return Use(name, count, offset)

    def _use(self) -> Use:
        offset = self.at
        name = self.match(_VALUE) or self.expected("SSA operand")
        if self.take("#"):
            return Use(name, int(self.match(_COUNT) or self.expected("a result number")), offset)
        return Use(name, 0, offset)

    def _successor(self) -> Block:
        offset = self.at
        return self._names.use_block(self.match(_LABEL) or self.expected("block name"), offset)

    def _remembered_tail(self) -> _Tail:
        """`_tail`, skipped if the rest of the line was seen before, as on most lines it was."""
        start = self.at
        line, newline, _ = self.text[start : start + _MAX_REMEMBERED].partition("\n")
        line = line.partition(" loc(")[0]
        if newline and line in self._tails:
            self.move_to(start + len(line))
            return self._tails[line]
        tail = self._tail()
        if newline and self.end == start + len(line) and not tail[0]:
            self._tails[line] = tail
        return tail

    def _tail(self) -> _Tail:
        """From the properties to the signature. The last field is the distance to the signature."""
        start = self.at
        properties = dictionary = ""
        named: dict[str, Attribute] = {}
        if self.take("<"):
            if self.sees("{"):
                named = self.dictionary()
            else:
                self.attribute()
            self.expect(">", "to close properties")
            properties = self.text[start : self.end]
        regions: tuple[Region, ...] = ()
        if self.take("("):
            regions = self.listed(self._region, ")", "region list")
            if not regions:
                fail(self.end - 1, "expected '{' to begin a region")
        if self.sees("{"):
            opened = self.at
            named = self.dictionary() | named
            dictionary = self.text[opened : self.end]
        self.expect(":", "followed by operation type")
        to_signature = self.at - start
        return regions, Attributes(properties, dictionary, named), self.signature(), to_signature

    def _region(self) -> Region:
        if self._depth == MAX_DEPTH:
            raise InputError(
                f"{self._source.where(self.at)}: regions are nested past the limit of {MAX_DEPTH}"
            )
        self.expect("{", "to begin a region")
        self._depth += 1
        self._names.enter_region()
        region: Region = []
        while not self.take("}"):
            if self.sees("^"):
                region.append(self._block_header())
            elif self.at == len(self.text):
                self.expected("'}' to end the region")
            else:
                if not region:
                    region.append(Block())
                region[-1].operations.append(self._operation())
        self._names.leave_region()
        self._depth -= 1
        return region

    def _block_header(self) -> Block:
        offset = self.at
        block = self._names.define_block(self.match(_LABEL) or self.expected("block name"), offset)
        if self.take("("):
            block.arguments = self.listed(self._argument, ")", "argument list")
        self.expect(":", "after block name")
        return block

    def _argument(self) -> Value:
        offset = self.at
        name = self.match(_VALUE) or self.expected("SSA operand")
        self.expect(":", "and type for SSA operand")
        value = self._names.define_value(name, 0, offset, self.type())
        value.location = self.location()
        return value
