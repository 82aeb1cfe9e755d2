"""A greedy list scheduler, from the bottom of a block up, that tries to keep few values live."""

import heapq

from repro.compiler._ir import Block, Operation, Value
from repro.compiler._pressure import Liveness, is_recomputable

# Stands where a moved operation stood. It reads nothing, defines nothing and has no effect.
PLACEHOLDER = "remat.placeholder"


def schedule(block: Block, liveness: Liveness) -> list[Operation]:
    """A new order for the block, in O(n log n). It is a heuristic, and may be worse than the old.

    Definitions stay above their uses, operations with effects keep their order, and the last
    operation stays last. Of the rest, the one that adds the least to the live set goes in next.
    """
    ops = block.operations
    last = len(ops) - 1
    definer = {value: index for index, op in enumerate(ops) for value in op.results}
    reads = [dict.fromkeys(liveness.reads(op)) for op in ops]
    readers: dict[Value, list[int]] = {}
    # For each operation: those that must be above it, and how many are still to go below it.
    above: list[list[int]] = []
    below = [0] * len(ops)
    effect = None
    for index, op in enumerate(ops):
        above.append([definer[value] for value in reads[index] if value in definer])
        if op.name != PLACEHOLDER and not is_recomputable(op):
            if effect is not None:
                above[index].append(effect)
            effect = index
        for value in reads[index]:
            readers.setdefault(value, []).append(index)
        for other in above[index]:
            below[other] += 1

    live = set(liveness.live_out[block])
    growth = [
        liveness.total(value for value in reads[index] if value not in live)
        - liveness.total(value for value in op.results if value in live or value in readers)
        for index, op in enumerate(ops)
    ]
    # An entry is pushed again when its growth falls; the stale one comes out later and is skipped.
    ready = [(growth[index], -index) for index in range(last) if not below[index]]
    heapq.heapify(ready)
    placed: dict[int, Operation] = {}

    def place(index: int) -> None:
        placed[index] = ops[index]
        for value in reads[index]:
            if value not in live:
                live.add(value)
                for other in readers[value]:
                    growth[other] -= liveness.width[value]
                    if not below[other]:
                        heapq.heappush(ready, (growth[other], -other))
        for other in above[index]:
            below[other] -= 1
            if not below[other]:
                heapq.heappush(ready, (growth[other], -other))

    place(last)
    while ready:
        index = -heapq.heappop(ready)[1]
        if index not in placed:
            place(index)
    return list(reversed(placed.values()))
