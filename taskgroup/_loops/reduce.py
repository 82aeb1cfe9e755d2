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

    def __setitem__(self, place: int | slice, value: Any) -> None:
        """Take one item's result, or with a slice, a list of consecutive ones."""
        if isinstance(place, int):
            return self._add(place, 1, value)
        # Level by level, the same nodes as one by one, but with no dict between the two halves.
        combine, values, start, size = self._combine, value, place.start, 1
        while values:
            pairs = iter(values)
            end = start + len(values) * size
            if start & size:  # the first is a right half
                self._add(start, size, next(pairs))
                start += size
            if (end - start) & size:  # the last is a left half, which `map` leaves out
                self._add(end - size, size, values[-1])
            values, size = list(map(combine, pairs, pairs)), 2 * size
            if len(values) < (end - start) // size:  # `map` took it for the end of the values
                raise StopIteration("raised by combine")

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
