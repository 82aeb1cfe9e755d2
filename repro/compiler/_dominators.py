"""Which blocks of a region dominate which: Lengauer and Tarjan's algorithm, without recursion."""

from repro.compiler._ir import Block, Region


def dominator_spans(region: Region) -> dict[Block, tuple[int, int]]:
    """For each reachable block, the half-open span of numbers that its dominator subtree holds.

    A block's own number starts its span. So a dominates b when b's start is within a's span.
    Takes O(edges * log(blocks)) time on any graph, reducible or not.
    """
    # Number the blocks depth first. From here on a block is its number.
    numbers: dict[Block, int] = {}
    parent: list[int] = []
    predecessors: list[list[int]] = []
    edges = [(0, region[0])]
    while edges:
        source, block = edges.pop()
        number = numbers.setdefault(block, len(parent))
        if number == len(parent):
            parent.append(source)
            predecessors.append([])
            for successor in block.successors:
                edges.append((number, successor))
        predecessors[number].append(source)

    count = len(parent)
    semi = list(range(count))
    # A forest over the blocks done so far, with the block of least `semi` on the way to each root.
    ancestor, least = [-1] * count, list(range(count))
    dominator = [0] * count
    waiting: dict[int, list[int]] = {}
    for node in range(count - 1, 0, -1):
        for source in predecessors[node]:
            semi[node] = min(semi[node], semi[_compress(source, ancestor, least, semi)])
        waiting.setdefault(semi[node], []).append(node)
        ancestor[node] = parent[node]
        for other in waiting.pop(parent[node], ()):
            best = _compress(other, ancestor, least, semi)
            dominator[other] = best if semi[best] < semi[other] else parent[node]
    for node in range(1, count):
        if dominator[node] != semi[node]:
            dominator[node] = dominator[dominator[node]]

    # A dominator has a lower number than what it dominates, so two sweeps lay the tree out.
    size = [1] * count
    for node in range(count - 1, 0, -1):
        size[dominator[node]] += size[node]
    start, free = [0] * count, [1] * count
    for node in range(1, count):
        start[node] = free[dominator[node]]
        free[dominator[node]] += size[node]
        free[node] = start[node] + 1
    return {block: (start[node], start[node] + size[node]) for block, node in numbers.items()}


def _compress(node: int, ancestor: list[int], least: list[int], semi: list[int]) -> int:
    path = []
    top = node
    while ancestor[top] >= 0 and ancestor[ancestor[top]] >= 0:
        path.append(top)
        top = ancestor[top]
    for each in reversed(path):
        above = ancestor[each]
        if semi[least[above]] < semi[least[each]]:
            least[each] = least[above]
        ancestor[each] = ancestor[above]
    return least[node]
