"""The verifier: one isolated operation at a time, and those inside it in a nested parallel loop.

Each isolated operation gets at most one error: the one that mlir-opt would stop at.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeVar

from repro._catalog import Loop
from repro.compiler._dominators import dominator_spans
from repro.compiler._invariants import (
    Symbols,
    check_contents,
    check_isolation,
    check_operation,
    check_reference,
    check_returned,
    collect_symbols,
    refusal,
)
from repro.compiler._ir import Block, Operation, Value, blocks_within, values_of
from repro.compiler._printer import quote
from repro.compiler._source import Diagnostic
from repro.compiler._traits import DEFINED, GRAPH, ISOLATED, RETURN_LIKE, SYMBOL_TABLE, TERMINATOR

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
    op: Operation,
    loop: Loop,
    parent: Operation | None = None,
    symbols: Symbols | None = None,
    depth: int = 0,
) -> list[Diagnostic]:
    """The errors in and under an isolated operation, in input order. The IR is only read.

    `symbols` are those of the nearest module around `op`, or None to leave references unchecked.
    `depth` counts the isolated operations around it. Blocks until `loop` returns: for ever, if it
    is one that can hang when nested.
    """
    chunk = _Chunk(op)
    own = chunk.check(parent, symbols)
    isolated, parents, tables = chunk.isolated, chunk.parents, chunk.tables
    del chunk  # Its tables need not wait for the loop.
    errors = gather(
        loop,
        depth,
        len(isolated),
        lambda i: verify(isolated[i], loop, parents[i], tables[i], depth + 1),
    )
    if own is not None:
        errors.insert(0, own)
        errors.sort(key=attrgetter("offset"))
    return errors


class _BlockInfo:
    """A block, as the dominance check sees it."""

    __slots__ = ("first", "last", "region")

    def __init__(self, region: "_RegionInfo") -> None:
        self.region = region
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
        self.tables: list[Symbols | None] = []
        self._fault: Diagnostic | None = None
        self._bad_reference: Diagnostic | None = None
        self._blocks: dict[Block, _BlockInfo] = {}
        # The values whose definition the dominance check has passed.
        self._passed: dict[Value, _BlockInfo] = {}
        # All values, listed only if one is used ahead. Without the GIL, each touch of an object
        # that another thread made is an atomic operation, so the usual path makes few.
        self._homes: dict[Value, _BlockInfo] | None = None
        # Whether some operand is defined outside the chunk.
        self._uses_outer_value = False

    def check(self, parent: Operation | None, symbols: Symbols | None) -> Diagnostic | None:
        root, redefinition = self._root, None
        self._fault = check_operation(root, parent)
        if root.traits & SYMBOL_TABLE:
            symbols = None
            if self._fault is None:
                redefinition = collect_symbols(root, symbols := {})
        self._structure(root, symbols)
        # Dominance comes second: a malformed graph has no dominator tree.
        if self._fault is not None:
            return self._fault
        misuse = self._dominance(root)
        return (
            (check_isolation(root) if self._uses_outer_value else None)
            or redefinition
            or (_explain(root, *misuse) if misuse else None)
            or self._bad_reference
        )

    def _note(self, fault: Diagnostic | None) -> None:
        # The walk goes on, to collect the isolated operations.
        self._fault = self._fault or fault

    def _refuse(self, op: Operation, message: str) -> None:
        self._note(Diagnostic(op.offset, message))

    def _structure(self, owner: Operation, symbols: Symbols | None) -> None:
        for region in owner.regions:
            for block in region:
                if region[0] in block.successors:
                    self._refuse(owner, "entry block of region may not have predecessors")
        may_be_graph = not owner.traits or bool(owner.traits & GRAPH)
        for region in owner.regions:
            info = _RegionInfo(is_graph=may_be_graph and len(region) == 1)
            for block in region:
                self._blocks[block] = _BlockInfo(info)
                if block.operations:
                    self._operations(owner, block.operations, info.is_graph, symbols)
                elif not info.is_graph:
                    self._refuse(owner, "empty block: expect at least a terminator")
        if owner.traits & DEFINED:
            self._note(check_contents(owner))

    def _operations(
        self, owner: Operation, operations: list[Operation], is_graph: bool, symbols: Symbols | None
    ) -> None:
        last = operations[-1]
        notable = []
        for op in operations:
            if op.successors and op is not last:
                self._refuse(op, "operation with block successors must terminate its parent block")
            if op.regions or op.traits & DEFINED:
                notable.append(op)
        for op in notable:
            if op.traits & ISOLATED:
                self.isolated.append(op)
                self.parents.append(owner)
                self.tables.append(symbols)
                continue
            if op.traits:
                self._note(check_operation(op, owner))
            if op.traits & TERMINATOR and op is not last:
                self._note(refusal(op, "must be the last operation in the parent block"))
            if op.traits & RETURN_LIKE:
                self._note(check_returned(op, owner))
            if op.traits & DEFINED and symbols is not None:
                self._bad_reference = self._bad_reference or check_reference(op, symbols)
            # An unregistered operation may be a module of another dialect, with its own symbols.
            self._structure(op, symbols if op.traits else None)
        if last.traits and not last.traits & TERMINATOR and not is_graph:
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
                here.region.at = here
                for value in block.arguments:
                    passed[value] = here
                for op in block.operations:
                    for value in op.operands:
                        home = passed.get(value) or self._home_ahead(value)
                        if home is None:
                            self._uses_outer_value = True
                        elif (at := home.region.at) is home:
                            if value in passed or home.region.is_graph:
                                continue
                        elif at and (home.first <= at.first < home.last or at.first < 0):
                            continue
                        if own is None and here.first >= 0:
                            own = op, value
                    if op.regions and not op.traits & ISOLATED:
                        inner = self._dominance(op) or inner
                    for value in op.results:
                        passed[value] = here
            here.region.at = None
        return own or inner

    def _home_ahead(self, value: Value) -> _BlockInfo | None:
        if self._homes is None:
            blocks = self._blocks.items()
            self._homes = {each: home for block, home in blocks for each in values_of(block)}
        return self._homes.get(value)


def _explain(root: Operation, user: Operation, value: Value) -> Diagnostic:
    regions = {block: region for region in root.regions for block in region}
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
