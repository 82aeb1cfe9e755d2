"""The verifier: one isolated operation at a time, and those inside it in a nested parallel loop.

Each isolated operation gets at most one error: the one that mlir-opt would stop at.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeVar

from repro._catalog import Loop
from repro.compiler._dominators import dominator_spans
from repro.compiler._invariants import check_isolation, check_known, check_symbols
from repro.compiler._ir import (
    FUNCTION,
    KNOWN,
    MODULE,
    Block,
    Operation,
    Value,
    blocks_within,
    values_of,
)
from repro.compiler._printer import quote
from repro.compiler._source import Diagnostic

_T = TypeVar("_T")
# An operation, and an operand that does not dominate it.
_Misuse = tuple[Operation, Value]
# Deeper down, loops are plain: a runtime's frames at every level would pass the recursion limit.
_MAX_PARALLEL_DEPTH = 16


def gather(loop: Loop, depth: int, count: int, item: Callable[[int], Sequence[_T]]) -> list[_T]:
    """Join what each item returns, in the items' order, whatever order `loop` runs them in."""
    if count <= 1 or depth >= _MAX_PARALLEL_DEPTH:
        return [each for index in range(count) for each in item(index)]
    # Each item writes only its own slot, and the slots are read after the loop has returned.
    slots: list[Sequence[_T]] = [()] * count

    def body(index: int) -> None:
        if found := item(index):
            slots[index] = found

    loop(count, body)
    return [each for slot in slots for each in slot]


def verify(
    op: Operation, loop: Loop, parent: Operation | None = None, depth: int = 0
) -> list[Diagnostic]:
    """The errors in and under a known operation, in input order. The IR is only read.

    `depth` counts the isolated operations around `op`. Blocks until `loop` returns: for ever, if
    it is one that can hang when nested.
    """
    chunk = _Chunk(op)
    own = chunk.check(parent)
    isolated, parents = chunk.isolated, chunk.parents
    del chunk  # Its tables need not wait for the loop.
    errors = gather(
        loop, depth, len(isolated), lambda i: verify(isolated[i], loop, parents[i], depth + 1)
    )
    if own is not None:
        errors.insert(0, own)
        errors.sort(key=attrgetter("offset"))
    return errors


class _BlockInfo:
    """A block, as the dominance check sees it."""

    __slots__ = ("first", "last", "walk")

    def __init__(self, walk: "_RegionInfo") -> None:
        self.walk = walk
        # The block's span in the dominator tree. An unreachable block's stays empty.
        self.first = self.last = -1


class _RegionInfo:
    """How far the dominance check has got in one region."""

    __slots__ = ("at", "is_graph")

    def __init__(self, is_graph: bool) -> None:
        self.is_graph = is_graph
        # The block that holds the operation being checked, at any depth. None outside the region.
        self.at: _BlockInfo | None = None


class _Chunk:
    """An isolated operation and all inside it, down to the next isolated operations."""

    def __init__(self, root: Operation) -> None:
        self._root = root
        self.isolated: list[Operation] = []
        self.parents: list[Operation] = []
        self._fault: Diagnostic | None = None
        self._blocks: dict[Block, _BlockInfo] = {}
        # The values whose definition the dominance check has passed.
        self._passed: dict[Value, _BlockInfo] = {}
        # All values, listed only if one is used ahead. Without the GIL, each touch of an object
        # that another thread made is an atomic operation, so the usual path makes few.
        self._homes: dict[Value, _BlockInfo] | None = None
        # Whether some operand is defined outside the chunk.
        self._uses_outer_value = False

    def check(self, parent: Operation | None) -> Diagnostic | None:
        root = self._root
        self._fault = check_known(root, parent)
        self._structure(root)
        # Dominance comes second: a malformed graph has no dominator tree.
        if self._fault is not None:
            return self._fault
        misuse = self._dominance(root)
        return (
            (check_isolation(root) if self._uses_outer_value else None)
            or (check_symbols(root) if root.name == MODULE else None)
            or (_explain(root, *misuse) if misuse else None)
        )

    def _refuse(self, op: Operation, message: str) -> None:
        # The walk goes on, to collect the isolated operations.
        if self._fault is None:
            self._fault = Diagnostic(op.offset, message)

    def _structure(self, owner: Operation) -> None:
        for region in owner.regions:
            for block in region:
                if region[0] in block.successors:
                    self._refuse(owner, "entry block of region may not have predecessors")
        for region in owner.regions:
            walk = _RegionInfo(is_graph=len(region) == 1 and owner.name != FUNCTION)
            for block in region:
                self._blocks[block] = _BlockInfo(walk)
                if not block.operations:
                    if not walk.is_graph:
                        self._refuse(owner, "empty block: expect at least a terminator")
                    continue
                last = block.operations[-1]
                holders = []
                for op in block.operations:
                    if op.successors and op is not last:
                        self._refuse(
                            op, "operation with block successors must terminate its parent block"
                        )
                    # Not `in KNOWN`: without the GIL, threads would fight over that tuple's
                    # reference count at every operation. The two strings are immortal.
                    if op.regions or op.name == FUNCTION or op.name == MODULE:
                        holders.append(op)
                for op in holders:
                    if op.name in KNOWN:
                        self.isolated.append(op)
                        self.parents.append(owner)
                    else:
                        self._structure(op)
                if holders and last.name in KNOWN and not walk.is_graph:
                    self._refuse(last, f"block with no terminator, has {quote(last.name)}")

    def _dominance(self, owner: Operation) -> _Misuse | None:
        """The first misuse in `owner`'s own regions, or else that of the last operation there."""
        passed, blocks = self._passed, self._blocks
        own = inner = None
        for region in owner.regions:
            if not region:
                continue
            spans = dominator_spans(region) if len(region) > 1 else {region[0]: (0, 1)}
            for block, span in spans.items():
                here = blocks[block]
                here.first, here.last = span
            for block in region:
                here = blocks[block]
                here.walk.at = here
                for value in block.arguments:
                    passed[value] = here
                for op in block.operations:
                    for value in op.operands:
                        home = passed.get(value) or self._home_ahead(value)
                        if home is None:
                            self._uses_outer_value = True
                        elif (at := home.walk.at) is home:
                            if value in passed or home.walk.is_graph:
                                continue
                        elif at and (home.first <= at.first < home.last or at.first < 0):
                            continue
                        if own is None and here.first >= 0:
                            own = op, value
                    if op.regions and op.name not in KNOWN:
                        inner = self._dominance(op) or inner
                    for value in op.results:
                        passed[value] = here
            here.walk.at = None
        return own or inner

    def _home_ahead(self, value: Value) -> _BlockInfo | None:
        if self._homes is None:
            blocks = self._blocks.items()
            self._homes = {each: home for block, home in blocks for each in values_of(block)}
        return self._homes.get(value)


def _explain(root: Operation, user: Operation, value: Value) -> Diagnostic:
    regions = dict.fromkeys(root.regions[0], root.regions[0])
    for block in blocks_within(root.regions):
        if user in block.operations:
            used_in = block
        if value in values_of(block):
            defined_in = block
        for op in block.operations:
            regions.update((inner, region) for region in op.regions for inner in region)
    if used_in is defined_in:
        place = "in the same block"
    elif regions[used_in] is regions[defined_in]:
        place = "in the same region"
    elif used_in in blocks_within([regions[defined_in]]):
        place = "in a parent region"
    elif defined_in in blocks_within([regions[used_in]]):
        place = "in a child region"
    else:
        place = "neither in a parent nor in a child region"
    kind = "block argument" if value in defined_in.arguments else "op"
    return Diagnostic(
        user.offset,
        f"operand #{user.operands.index(value)} does not dominate this use",
        Diagnostic(value.offset, f"operand defined here ({kind} {place})"),
    )
