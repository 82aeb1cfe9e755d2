"""The wait-for graph: which waits can never end, and which of them are the cause.

The graph knows nothing of threads. A node is any hashable value: a thread, a pool, a process.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

Node = TypeVar("Node", bound=Hashable)


class WaitGraph(Generic[Node]):
    """Who waits for whom, with AND waits and OR waits.

    A node that was given no wait can move. A node that waits can move once all of its providers
    can (an AND wait), or once any of them can (an OR wait). So an OR wait with no provider never
    ends. Results keep the order in which the waits were added.
    """

    def __init__(self) -> None:
        self._providers: dict[Node, tuple[Node, ...]] = {}
        self._needs_all: dict[Node, bool] = {}

    def wait_for_all(self, node: Node, providers: Iterable[Node]) -> None:
        """Set the wait of `node`: it needs something from each of `providers`."""
        self._providers[node], self._needs_all[node] = tuple(dict.fromkeys(providers)), True

    def wait_for_any(self, node: Node, providers: Iterable[Node]) -> None:
        """Set the wait of `node`: any one of `providers` could end it."""
        self._providers[node], self._needs_all[node] = tuple(dict.fromkeys(providers)), False

    def providers(self, node: Node) -> tuple[Node, ...]:
        """The nodes that `node` waits for."""
        return self._providers.get(node, ())

    def stuck(self) -> frozenset[Node]:
        """The nodes that can never move. Takes time in proportion to the number of edges."""
        return frozenset(self._stuck_among(self._providers))

    def deadlocks(self) -> list[tuple[Node, ...]]:
        """The sets of nodes that would be stuck even if every other node could move.

        Each is a set whose members wait for each other, or one node with no provider. Every other
        stuck node merely waits, directly or not, for one of these sets.
        """
        found = []
        pending = [list(self._providers)]
        while pending:
            nodes = pending.pop()
            stuck = self._stuck_among(nodes)
            components = list(_strong_components({n: self._providers[n] for n in stuck}))
            if len(components) == 1 and len(stuck) == len(nodes):
                found.append(stuck)
            else:
                pending += components
        order = {node: index for index, node in enumerate(self._providers)}
        ordered = (tuple(sorted(nodes, key=order.__getitem__)) for nodes in found)
        return sorted(ordered, key=lambda nodes: order[nodes[0]])

    def cycle(self, start: Node, within: Iterable[Node] | None = None) -> tuple[Node, ...]:
        """A shortest cycle that begins at `start` and stays `within` these nodes; () if none.

        Each node in it waits for the next, and the last for `start`.
        """
        allowed = set(self._providers if within is None else within)
        paths: deque[tuple[Node, ...]] = deque([(start,)])
        while paths:
            path = paths.popleft()
            for provider in self.providers(path[-1]):
                if provider == start:
                    return path
                if provider in allowed:
                    allowed.remove(provider)
                    paths.append((*path, provider))
        return ()

    def reachable(self, starts: Iterable[Node]) -> frozenset[Node]:
        """`starts`, and every node that they wait for, directly or not."""
        seen = set(starts)
        pending = list(seen)
        while pending:
            new = set(self.providers(pending.pop())) - seen
            seen |= new
            pending += new
        return frozenset(seen)

    def _stuck_among(self, nodes: Iterable[Node]) -> list[Node]:
        """Those of `nodes` that are stuck, if every other node can move."""
        # For each node, how many more of its providers must turn out to be able to move.
        missing = dict.fromkeys(nodes, 0)
        waiters = defaultdict(list)
        for node in missing:
            providers = self._providers[node]
            inside = [provider for provider in providers if provider in missing]
            for provider in inside:
                waiters[provider].append(node)
            needed = len(providers) if self._needs_all[node] else 1
            missing[node] = needed - (len(providers) - len(inside))
        free = [node for node, count in missing.items() if count <= 0]
        while free:
            for waiter in waiters[free.pop()]:
                missing[waiter] -= 1
                if missing[waiter] == 0:
                    free.append(waiter)
        return [node for node, count in missing.items() if count > 0]


def _strong_components(edges: Mapping[Node, Iterable[Node]]) -> Iterator[list[Node]]:
    """Tarjan's algorithm, without recursion. Edges that leave the mapping's keys are ignored."""
    index: dict[Node, int] = {}
    lowest: dict[Node, int] = {}  # holds exactly the nodes that are on `stack`
    stack: list[Node] = []
    for root in edges:
        path = [] if root in index else [(root, iter(edges[root]))]
        while path:
            node, targets = path[-1]
            if node not in index:
                index[node] = lowest[node] = len(index)
                stack.append(node)
            for target in targets:
                if target in edges and target not in index:
                    path.append((target, iter(edges[target])))
                    break
                if target in lowest:
                    lowest[node] = min(lowest[node], index[target])
            else:
                path.pop()
                if lowest[node] < index[node]:
                    parent = path[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[node])
                    continue
                component = []
                while node in lowest:
                    component.append(stack.pop())
                    del lowest[component[-1]]
                yield component
