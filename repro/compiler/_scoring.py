"""Which definitions may move down to their user, and in what order: candidates, scores, rounds."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field

from repro.compiler._ir import Block, Operation, Region, Value
from repro.compiler._pressure import Liveness, is_recomputable

Score = tuple[int, int, int]


@dataclass(eq=False)
class Candidate:
    op: Operation
    source: Block
    user: Operation
    destination: Block
    # The blocks that the value is live into or out of. True where the saving is certain.
    savings: dict[Block, bool] = field(default_factory=dict)

    @property
    def value(self) -> Value:
        return self.op.results[0]


def frequency(block: Block) -> int:
    given = block.operations[-1].attributes.named.get("frequency")
    return given if isinstance(given, int) else 1


def find_candidates(body: Region, liveness: Liveness) -> list[Candidate]:
    """In the order of their definitions."""
    users: dict[Value, dict[Operation, Block]] = {}
    position: dict[Operation, int] = {}
    last_read: dict[tuple[Value, Block], int] = {}
    for block in body:
        for index, op in enumerate(block.operations):
            position[op] = index
            for value in liveness.reads(op):
                users.setdefault(value, {})[op] = block
                last_read[value, block] = index

    def is_live_at(value: Value, user: Operation, block: Block) -> bool:
        return value in liveness.live_in[block] and (
            value in liveness.live_out[block] or last_read[value, block] >= position[user]
        )

    found: dict[Value, Candidate] = {}
    for block in liveness.blocks:
        for op in block.operations[:-1]:
            if not is_recomputable(op) or len(users.get(op.results[0], ())) != 1:
                continue
            ((user, destination),) = users[op.results[0]].items()
            if destination is block or destination not in liveness.live_in:
                continue
            if not found.keys().isdisjoint(op.operands + user.results[:1]):
                continue  # No chains.
            # In the using block: what is live in the defining one says nothing about there.
            if all(is_live_at(operand, user, destination) for operand in op.operands):
                found[op.results[0]] = Candidate(op, block, user, destination)

    for block in liveness.blocks:
        live_in, live_out = liveness.live_in[block], liveness.live_out[block]
        for value in live_in | live_out:
            if candidate := found.get(value):
                through = value in live_in and value in live_out
                candidate.savings[block] = through and block is not candidate.destination
    return list(found.values())


class Rounds:
    """Moves candidates until no block is over `budget`, or none helps. It keeps `liveness` true,
    and leaves the blocks alone: `order` gives what each would hold.
    """

    def __init__(
        self, candidates: list[Candidate], liveness: Liveness, budget: int, *, spilling: bool
    ) -> None:
        self._candidates = candidates
        self._liveness = liveness
        self._budget = budget
        self._spilling = spilling
        self._pressure = {block: liveness.pressure(block) for block in liveness.blocks}
        self._targets = {block for block, used in self._pressure.items() if used > budget}
        self.moved: dict[Operation, Candidate] = {}
        self.count = 0
        self._arrivals: dict[Operation, list[Operation]] = {}

    def score(self, candidate: Candidate) -> Score:
        """Highest first. The first field is doubled, so that half a frequency is a whole number."""
        hottest = weights = 0
        for block, certain in candidate.savings.items():
            if block in self._targets:
                weight = 2 if certain else 1
                hottest = max(hottest, weight * frequency(block))
                weights += weight
        return (
            hottest if self._spilling else 0,
            frequency(candidate.source) - frequency(candidate.destination),
            self._liveness.width[candidate.value] * weights,
        )

    def run(self) -> None:
        helpers: dict[Block, list[int]] = {block: [] for block in self._targets}
        for index, candidate in enumerate(self._candidates):
            for block in candidate.savings:
                if block in helpers:
                    helpers[block].append(index)
        # A score changes only when one of its blocks stops being a target. So a round scores just
        # those candidates again, and an entry of the heap that is not in `current` is stale.
        heap: list[tuple[int, int, int, int]] = []
        current: dict[int, tuple[int, int, int, int]] = {}
        outdated = set(range(len(self._candidates)))
        while self._targets:
            for index in outdated:
                current.pop(index, None)
                if self._candidates[index].op not in self.moved:
                    hottest, gain, saving = self.score(self._candidates[index])
                    if saving:
                        current[index] = (-hottest, -gain, -saving, index)
                        heapq.heappush(heap, current[index])
            if not current:
                return
            outdated = {index for block in self._round(heap, current) for index in helpers[block]}

    def _round(
        self, heap: list[tuple[int, int, int, int]], current: dict[int, tuple[int, int, int, int]]
    ) -> set[Block]:
        """Apply the best candidates, and return the targets that were met."""
        self.count += 1
        met: set[Block] = set()
        hoped_for: set[Block] = set()
        while heap and self._targets:
            index = heap[0][-1]
            if current.get(index) == heap[0]:
                candidate = self._candidates[index]
                if self._targets.isdisjoint(candidate.savings):
                    break
                del current[index]
                self._move(candidate)
                for block, certain in candidate.savings.items():
                    if block in self._targets or block in met:
                        self._pressure[block] -= self._liveness.width[candidate.value]
                        if not certain:
                            hoped_for.add(block)
                        if self._pressure[block] <= self._budget:
                            self._targets.discard(block)
                            met.add(block)
            heapq.heappop(heap)
        for block in hoped_for:
            self._pressure[block] = self._liveness.pressure(block, self.order(block, {}))
            if self._pressure[block] > self._budget:
                self._targets.add(block)
                met.discard(block)
        return met

    def _move(self, candidate: Candidate) -> None:
        # Its operands are live at the user already, so no other value's liveness changes.
        for block in candidate.savings:
            self._liveness.live_in[block].discard(candidate.value)
            self._liveness.live_out[block].discard(candidate.value)
        self.moved[candidate.op] = candidate
        self._arrivals.setdefault(candidate.user, []).append(candidate.op)

    def order(self, block: Block, placeholders: Mapping[Operation, Operation]) -> list[Operation]:
        """The block's operations after the moves, with a placeholder left where one is given."""
        order: list[Operation] = []
        for op in block.operations:
            order += self._arrivals.get(op, ())
            if op not in self.moved:
                order.append(op)
            elif op in placeholders:
                order.append(placeholders[op])
        return order
