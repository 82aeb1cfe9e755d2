"""Waits that can never end by themselves: cycles of tasks, and cycles of pools.

Both are found the same way. Explore what a wait depends on, cross out whatever can move and
whatever that would release, and see what is left.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from taskgroup._executor.state import ExecutorPool, FutureWait, blocked_wait, waiting_task

Node = FutureWait | ExecutorPool


class Needs(NamedTuple):
    """A node can move once `enough` of `nodes` can."""

    enough: int
    nodes: list[Node]


_NOTHING = Needs(0, [])


def find_task_cycle(wait: FutureWait) -> list[FutureWait]:
    """Waits that no schedule can end, each for the next one's task; empty if `wait` can end."""
    if not waiting_task(wait).waits or not any(map(blocked_wait, wait.started)):
        return []
    stuck = _stuck([wait], _needs_of_tasks)
    path: dict[Node, None] = {}
    node: Node = wait
    while node in stuck and node not in path:
        path[node] = None
        node = stuck[node][0]
    waits = [each for each in path if isinstance(each, FutureWait)]
    return waits[waits.index(node) :] if isinstance(node, FutureWait) and waits else []


def find_pool_cycles(pools: Iterable[ExecutorPool]) -> list[tuple[FutureWait, ExecutorPool]]:
    """Each (wait, pool) where the wait needs a slot of the pool, which that very wait holds up.

    A pool counts only if every one of its slots is stuck: while one task runs, it may yet make
    room, and a program that worked with the standard class may rely on the limit meanwhile.
    """
    stuck = _stuck(pools, _needs_of_pools)
    found = []
    for pool in stuck:
        if isinstance(pool, ExecutorPool):
            reached: list[Node] = [pool]
            seen = set(reached)
            for node in reached:
                if isinstance(node, FutureWait) and pool in node.queued:
                    found.append((node, pool))
                reached += [each for each in stuck[node] if each not in seen]
                seen.update(stuck[node])
    return found


def _needs_of_tasks(node: Node) -> Needs:
    assert isinstance(node, FutureWait)
    # A queued task can always start, or be cancelled.
    if node.timeout is not None or (node.any_member and (node.foreign or node.queued)):
        return _NOTHING
    return _members(node, [])


def _needs_of_pools(node: Node) -> Needs:
    if isinstance(node, FutureWait):
        # A timeout or a foreign future may end the wait, but it should not have to.
        return _members(node, [*node.queued])
    if node.running or node.searching or not node.lendable:
        return _NOTHING
    return Needs(1, [*node.lendable])


def _members(wait: FutureWait, nodes: list[Node]) -> Needs:
    if wait.satisfied:
        return _NOTHING
    for task in wait.started:
        if onward := blocked_wait(task):
            nodes.append(onward)
        elif wait.any_member:
            return _NOTHING
    return Needs(min(1, len(nodes)) if wait.any_member else len(nodes), nodes)


def _stuck(roots: Iterable[Node], needs_of: Callable[[Node], Needs]) -> dict[Node, list[Node]]:
    """The nodes within reach that can never move, each with those of them that it needs."""
    needs: dict[Node, Needs] = {}
    needed_by: dict[Node, list[Node]] = {}
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in needs:
            needs[node] = needs_of(node)
            for other in needs[node].nodes:
                needed_by.setdefault(other, []).append(node)
                pending.append(other)

    missing = {node: need.enough for node, need in needs.items()}
    moving = [node for node, count in missing.items() if count == 0]
    for node in moving:
        for other in needed_by.get(node, ()):
            missing[other] -= 1
            if missing[other] == 0:
                moving.append(other)
    return {
        node: [other for other in need.nodes if missing[other] > 0]
        for node, need in needs.items()
        if missing[node] > 0
    }
