"""A loop's arguments, checked before any work starts."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from taskgroup._core import (
    Context,
    Deadline,
    check_count,
    check_function,
    check_seconds,
    races_are_checked,
    resolve,
)
from taskgroup._loops.progress import Progress

# Small ones are copied, so that a slow item on the calling thread does not stop their reading.
_COLLECTIONS = {set, frozenset, deque, dict, type({}.keys()), type({}.values()), type({}.items())}
_MOST_COPIED = 16_384


class Plan:
    """What a loop calls, on which context, and under which options."""

    __slots__ = (
        "body", "context", "deadline", "errors", "fn", "limited", "owns_context", "progress",
        "width",
    )  # fmt: skip

    def __init__(
        self,
        fn: Callable[..., Any],
        items: object,
        more: Sequence[object],
        context: Context | None,
        workers: int | None,
        limit: int | None,
        errors: str,
        timeout: float | None,
        progress: Progress | None,
    ) -> None:
        check_function(fn, "fn", items)
        if errors != "raise" and errors not in ("collect", "return"):
            raise ValueError(f"errors must be 'raise', 'collect' or 'return', not {errors!r}")
        if progress is not None and not callable(getattr(progress, "update", None)):
            raise TypeError(
                "progress must have an update(n) method, as a tqdm bar has; "
                f"{type(progress).__name__} has none"
            )
        self.fn, self.errors, self.progress = fn, errors, progress
        self.body = _spreading(fn) if more else fn  # takes one item
        self.deadline = None if timeout is None else Deadline(check_seconds("timeout", timeout))
        self.owns_context = workers is not None
        if workers is not None:
            if context is not None:
                raise TypeError("pass workers or context, not both: workers makes a new context")
            context = Context(workers, check_races=races_are_checked())
        elif type(context) is not Context or context._pool.closed:
            context = resolve(context)
        self.context = context
        self.width = context._pool.size  # how many of its items can run at once
        if limit is not None:
            self.width = min(self.width, check_count("limit", limit))
        # Outside threads that wait above a loop help with it too, so the pool's size is no limit.
        self.limited = limit is not None or self.width == 1
        if context._check_races:
            from taskgroup._races import warn_about_races

            warn_about_races(fn, 1 + len(more))


def _spreading(fn: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda arguments: fn(*arguments)


class Zipped:
    """Several collections side by side, as long as the shortest. A slice is a list of tuples."""

    def __init__(self, columns: Sequence[Any]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return min(map(len, self._columns))

    def __getitem__(self, part: slice) -> list[tuple[Any, ...]]:
        return list(zip(*[column[part] for column in self._columns], strict=False))


def indexable(items: Any, more: Sequence[Any] = ()) -> Sequence[Any] | Zipped | None:
    """The input as something that any thread may slice, or None if it has to be iterated."""
    if more:
        columns = [indexable(each) for each in (items, *more)]
        return None if any(column is None for column in columns) else Zipped(columns)
    kind = type(items)  # a subclass may iterate in a way of its own
    if kind is list or kind is tuple or (kind is range and not items[sys.maxsize - 1 :]):
        return items  # type: ignore[no-any-return]
    if kind in _COLLECTIONS and len(items) <= _MOST_COPIED:
        return list(items)
    return None


def iterate(items: Iterable[Any], more: Sequence[Iterable[Any]]) -> Iterator[Any]:
    for each in (items, *more):
        if not hasattr(each, "__iter__") and not hasattr(each, "__getitem__"):
            hint = ""
            if each is not items:
                hint = ". Pass options by keyword, and a constant as itertools.repeat(value)"
            elif isinstance(each, int):
                hint = f". For a count, pass range({each})"
            raise TypeError(f"items must be iterable, not {type(each).__name__}{hint}")
    return zip(items, *more, strict=False) if more else iter(items)
