"""The workloads that are nothing but nested loops."""

import random
import threading
from collections import Counter
from collections.abc import Callable

from repro._catalog import MAX_ITEMS, Loop, Shape, run_shape

# `job(loop)` runs the workload once. It raises AssertionError if the result is wrong or an item
# did not run exactly once. A job keeps no state between calls and imports nothing.
Job = Callable[[Loop], None]


def shape_job(shape: Shape, seed: int, file: str | None) -> Job:
    return lambda loop: run_shape(loop, shape)


def locked_job(shape: Shape, seed: int, file: str | None) -> Job:
    def job(loop: Loop) -> None:
        lock = threading.Lock()
        ran: list[int] = []  # guarded by lock

        def outer_item(index: int) -> None:
            with lock:
                ran.append(index)
                if shape[1:]:
                    run_shape(loop, shape[1:])

        loop(shape[0], outer_item)
        counts = Counter(ran)
        for index in range(shape[0]):
            if counts[index] != 1:
                raise AssertionError(f"item {index} ran {counts[index]} times")

    return job


def _random_tree(shape: Shape, seed: int) -> list[range]:
    """For each node, its children. Node 0 is the outermost loop, and every other one is an item.

    A loop has from none to twice the items that `shape` gives its level. A quarter of the items
    stop above the innermost level, and a quarter of those on it open one loop more.
    """
    rng = random.Random(seed)
    depths = [0]
    children = []
    for depth in depths:  # Grows as it is read: breadth first.
        if depth == 0:
            size = rng.randint(1, 2 * shape[0])
        elif depth <= len(shape) and rng.random() < (0.75 if depth < len(shape) else 0.25):
            size = rng.randint(0, 2 * shape[min(depth, len(shape) - 1)])
        else:
            children.append(_LEAF)
            continue
        size = min(size, MAX_ITEMS + 1 - len(depths))
        children.append(range(len(depths), len(depths) + size))
        depths += [depth + 1] * size
    return children


# Told by identity from a loop of no items, which is opened.
_LEAF = range(0)


def tree_job(shape: Shape, seed: int, file: str | None) -> Job:
    children = _random_tree(shape, seed)

    def job(loop: Loop) -> None:
        finished: list[int] = []

        def run(node: int) -> None:
            below = children[node]
            if below is not _LEAF:
                loop(len(below), lambda index: run(below[index]))
            finished.append(node)

        run(0)
        counts = Counter(finished)
        position = {node: at for at, node in enumerate(finished)}
        for node in range(len(children)):
            if counts[node] != 1:
                raise AssertionError(f"item {node} ran {counts[node]} times")
        for node, below in enumerate(children):
            if any(position[child] > position[node] for child in below):
                raise AssertionError(f"the loop in item {node} returned before its items finished")

    return job
