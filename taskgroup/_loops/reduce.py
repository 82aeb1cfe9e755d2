"""Combining results as they come, in groups that depend on their indexes alone."""

from collections.abc import Callable
from typing import Any

Fail = Callable[[int, BaseException], object]


class Reduction:
    """A binary tree over the indexes: 0 with 1, 2 with 3, then those two pairs, and so on.

    Whichever thread finishes a node's second half combines it, so no thread waits for another,
    and only about log2(n) partial results per running item are alive.
    """

    def __init__(self, combine: Callable[[Any, Any], Any]) -> None:
        self._combine = combine
        # The half that came first, under the index where the node's right half starts, which no
        # other node shares. `setdefault` is atomic, so just one of the two halves finds the other.
        self._halves: dict[int, list[Any]] = {}

    def __setitem__(self, index: int, value: Any) -> None:
        self._add(index, 1, value)

    def add_run(self, start: int, values: list[Any], fail: Fail) -> None:
        """Take consecutive results. It makes the same nodes as one by one, but level by level.

        What `combine` raises goes to `fail`, with the index at which it would have come.
        """
        runs = [(start, 1, values)]  # the first index, the items under each value, and the values
        while runs:
            start, size, values = runs.pop()
            end = start + len(values) * size
            edges = []
            if values and start & size:  # the first is a right half
                edges.append((start, values[0]))
                start, values = start + size, values[1:]
            if len(values) % 2:  # the last is a left half
                edges.append((end - size, values[-1]))
            for index, value in edges:
                try:
                    self._add(index, size, value)
                except BaseException as error:
                    fail(index + size - 1, error)
            pairs, count = iter(values), len(values) // 2
            while count:
                combined: list[Any] = []
                try:
                    combined.extend(map(self._combine, pairs, pairs))
                    if len(combined) < count:  # `map` took it for the end of the values
                        raise StopIteration("raised by combine")
                    used = count
                except BaseException as error:
                    used = len(combined) + 1
                    fail(start + 2 * size * used - 1, error)
                runs.append((start, 2 * size, combined))
                start, count = start + 2 * size * used, count - used

    def _add(self, index: int, size: int, value: Any) -> None:
        """Take the value of the node that covers `size` items from `index`."""
        while True:
            middle, mine = index | size, [value]
            other = self._halves.setdefault(middle, mine)
            if other is mine:
                return
            del self._halves[middle]
            if index == middle:
                value = self._combine(other[0], value)
            else:
                value = self._combine(value, other[0])
            index = middle - size
            size *= 2

    def total(self, initial: Any) -> Any:
        """Fold in, from the left, the nodes whose right halves lie past the input's end."""
        for middle in sorted(self._halves):
            initial = self._combine(initial, self._halves.pop(middle)[0])
        return initial
