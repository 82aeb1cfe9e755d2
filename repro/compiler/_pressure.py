"""Liveness, register pressure and occupancy, as on AMD's gfx900. A register holds 32 bits."""

import math
import re
from collections.abc import Iterable, Sequence

from repro.compiler._dominators import dominator_spans
from repro.compiler._ir import Block, Operation, Region, Type, Value, blocks_within, values_of

REGISTERS = 256
MAX_WAVES = 10


def occupancy(registers: int) -> int:
    """How many waves fit at once. None does past REGISTERS: the function must spill first."""
    return min(MAX_WAVES, REGISTERS // (4 * max(1, math.ceil(registers / 4))))


def budget(waves: int) -> int:
    """The most registers that let `waves` fit."""
    return REGISTERS // waves // 4 * 4


def width(type: Type) -> int:
    """The registers that a number or a vector of numbers takes. Any other type counts as one."""
    found = re.fullmatch(
        r"(?:vector<((?:[0-9]{1,9}x){0,9}))?(?:(?:[su]?i|[bt]?f)([0-9]{1,8})(?:E\w+)?|index)>?",
        type.key,
    )
    if found is None:
        return 1
    lanes = math.prod(map(int, (found[1] or "").split("x")[:-1]))
    return max(1, (lanes * int(found[2] or 64) + 31) // 32)


def is_recomputable(op: Operation) -> bool:
    """Whether `op` is cheap and has no effect: arithmetic with one result, except division."""
    return (
        op.name.startswith("arith.")
        and "div" not in op.name
        and "rem" not in op.name
        and len(op.results) == 1
        and not (op.regions or op.successors)
    )


class Liveness:
    """What is live at the ends of each block of a function's body, which must be valid.

    An operation with regions counts as one instruction that reads whatever they take from the
    body. Costs the sum of the sizes of the live sets.
    """

    def __init__(self, body: Region) -> None:
        reachable = dominator_spans(body)
        self.blocks = [block for block in body if block in reachable]
        self.home = {value: block for block in body for value in values_of(block)}
        widths = {type: width(type) for type in {value.type for value in self.home}}
        self.width = {value: widths[value.type] for value in self.home}
        self._captures = self._find_captures(body, reachable)
        self.live_in: dict[Block, set[Value]] = {block: set() for block in self.blocks}
        self.live_out: dict[Block, set[Value]] = {block: set() for block in self.blocks}
        predecessors: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for successor in block.successors:
                predecessors[successor].append(block)
        for block in self.blocks:
            for op in block.operations:
                for value in self.reads(op):
                    self._extend(value, block, predecessors)

    def _find_captures(
        self, body: Region, spans: dict[Block, tuple[int, int]]
    ) -> dict[Operation, tuple[Value, ...]]:
        def reaches(value: Value, block: Block) -> bool:
            # Dead code inside a region may name a value that does not dominate it. That is no use.
            home = self.home.get(value)
            if home is None or home is block:
                return value in passed
            first, last = spans.get(home, (0, 0))
            return block not in spans or first <= spans[block][0] < last

        captures = {}
        passed: set[Value] = set()
        for block in body:
            passed.update(block.arguments)
            for op in block.operations:
                if op.regions:
                    inner = (each for b in blocks_within(op.regions) for each in b.operations)
                    named = (value for each in inner for value in each.operands)
                    captures[op] = tuple(value for value in named if reaches(value, block))
                passed.update(op.results)
        return captures

    def _extend(self, value: Value, user: Block, predecessors: dict[Block, list[Block]]) -> None:
        """Make `value` live on every path from its definition to `user`."""
        pending = [user]
        while pending:
            block = pending.pop()
            if block is not self.home[value] and value not in self.live_in[block]:
                self.live_in[block].add(value)
                for before in predecessors[block]:
                    self.live_out[before].add(value)
                    pending.append(before)

    def reads(self, op: Operation) -> tuple[Value, ...]:
        return op.operands + self._captures[op] if op.regions else op.operands

    def total(self, values: Iterable[Value]) -> int:
        return sum(map(self.width.__getitem__, values))

    def pressure(self, block: Block, order: Sequence[Operation] | None = None) -> int:
        """The most registers in use at once in `block`, with its operations in `order` if given.

        A result may take the register of an operand that dies there. An unused one counts too.
        """
        live = set(self.live_out[block])
        peak = now = self.total(live)
        for op in reversed(block.operations if order is None else order):
            peak = max(peak, now + self.total(v for v in op.results if v not in live))
            for value in op.results:
                if value in live:
                    live.remove(value)
                    now -= self.width[value]
            for value in self.reads(op):
                if value not in live:
                    live.add(value)
                    now += self.width[value]
        return max(peak, now + self.total(v for v in block.arguments if v not in live))

    def registers(self) -> int:
        return max(map(self.pressure, self.blocks))
