"""Combining results as they come, in groups that depend on their indexes alone."""

from collections.abc import Callable
from typing import Any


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

    def add(self, index: int, value: Any) -> None:
        size = 1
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
