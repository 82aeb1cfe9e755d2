"""Dealing seeds to jobs."""


class Seeds:
    """`first`, `first + 1`, ... in batches. Who runs a seed, and beside which, changes nothing."""

    def __init__(self, first: int, count: int | None) -> None:
        self._next = first
        self._end = None if count is None else first + count
        self._size = 1

    def take(self, jobs: int) -> range:
        """The next batch, or an empty one. They shrink near the end, so that jobs end together."""
        size = self._size
        if self._end is not None:
            size = min(size, -((self._next - self._end) // jobs))
        self._next += size
        return range(self._next - size, self._next)

    def pace(self, batch: range, share: float) -> None:
        """`batch` took this share of the time that a batch should take."""
        self._size = max(1, int(len(batch) / max(share, 1 / 16)))
