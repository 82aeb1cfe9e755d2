"""The parallel loops."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from taskgroup._core import Context, check_count, check_function
from taskgroup._loops.imap import ResultIterator
from taskgroup._loops.indexed import IndexedLoop
from taskgroup._loops.loop import Loop, Plan, Store
from taskgroup._loops.progress import Progress
from taskgroup._loops.reduce import Reduction
from taskgroup._loops.stream import StreamLoop

T = TypeVar("T")
R = TypeVar("R")

# Small ones are copied, so that a slow item on the calling thread does not stop their reading.
_COLLECTIONS = {set, frozenset, deque, dict, type({}.keys()), type({}.values()), type({}.items())}
_MOST_COPIED = 16_384

_Raising = Literal["raise", "collect"]
_Errors = Literal["raise", "collect", "return"]


class _Options(TypedDict, total=False):
    context: Context | None
    limit: int | None
    timeout: float | None
    progress: Progress | None


@overload
def parallel_for(
    fn: Callable[[T], object], items: Iterable[T], *, errors: _Raising = ..., **_: Unpack[_Options]
) -> None: ...
@overload
def parallel_for(
    fn: Callable[[T], object],
    items: Iterable[T],
    *,
    errors: Literal["return"],
    **_: Unpack[_Options],
) -> list[Exception | None]: ...
def parallel_for(
    fn: Callable[[T], object],
    items: Iterable[T],
    *,
    context: Context | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> list[Exception | None] | None:
    """Call `fn(item)` for each item, in parallel, and return when all have finished.

    The calling thread runs items too, so loops nest to any depth. Only that thread reads an
    iterator, a bounded way ahead. Nothing is still running when this returns or raises.

    context:  the pool to use; by default the nearest one around the call.
    limit:    the most items of this loop that run at once.
    errors:   "raise" starts no higher item after a failure, and raises the lowest failing item's
              exception. "collect" runs everything and raises an ExceptionGroup. "return" runs
              everything and returns a list with None or the exception for each item.
    timeout:  seconds after which nothing new starts and `cancelled()` is true. TimeoutError comes
              once the running items have ended.
    progress: a tqdm bar, or anything with `update(n)`; called by one thread at a time.
    """
    plan = Plan(fn, items, context, limit, errors, timeout, progress)
    if errors != "return":
        _loop(plan, items).run()
        return None
    outcomes: dict[int, Exception | None] = {}
    loop = _loop(plan, items, outcomes.__setitem__)
    loop.discards = True
    loop.run()
    return _in_order(outcomes)


@overload
def parallel_map(
    fn: Callable[[T], R], items: Iterable[T], *, errors: _Raising = ..., **_: Unpack[_Options]
) -> list[R]: ...
@overload
def parallel_map(
    fn: Callable[[T], R], items: Iterable[T], *, errors: Literal["return"], **_: Unpack[_Options]
) -> list[R | Exception]: ...
def parallel_map(
    fn: Callable[[T], R],
    items: Iterable[T],
    *,
    context: Context | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> list[R] | list[R | Exception]:
    """`[fn(item) for item in items]`, in parallel. It blocks, with `parallel_for`'s options.

    With `errors="return"`, an item's exception takes the place of its result.
    """
    plan = Plan(fn, items, context, limit, errors, timeout, progress)
    if errors == "return" or progress is not None or (sequence := _indexable(items)) is None:
        by_index: dict[int, R] = {}
        _loop(plan, items, by_index.__setitem__).run()
        return _in_order(by_index)
    results: list[R] = []
    IndexedLoop(plan, items, sequence, None, results).run()
    return results


@overload
def parallel_imap(
    fn: Callable[[T], R],
    items: Iterable[T],
    *,
    ordered: bool = ...,
    buffersize: int | None = ...,
    errors: _Raising = ...,
    **_: Unpack[_Options],
) -> ResultIterator[R]: ...
@overload
def parallel_imap(
    fn: Callable[[T], R],
    items: Iterable[T],
    *,
    ordered: bool = ...,
    buffersize: int | None = ...,
    errors: Literal["return"],
    **_: Unpack[_Options],
) -> ResultIterator[R | Exception]: ...
def parallel_imap(
    fn: Callable[[T], R],
    items: Iterable[T],
    *,
    ordered: bool = True,
    buffersize: int | None = None,
    context: Context | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> ResultIterator[R | Exception]:
    """`map(fn, items)`, in parallel, with `parallel_for`'s options. The input may be endless.

    Work starts at the first `next`, and keeps at most `buffersize` items ahead of the consumer: by
    default four for each worker. With `ordered=False`, results come as they are ready. `timeout`
    counts from this call, and covers the whole iteration.

    Closing the iterator, or leaving its `with` block, cancels its items and waits for them.
    Dropping it cancels them and does not wait.
    """
    plan = Plan(fn, items, context, limit, errors, timeout, progress)
    size = None if buffersize is None else check_count("buffersize", buffersize)
    return ResultIterator(plan, _iterate(items), ordered, size)


def parallel_reduce(
    fn: Callable[[T], R],
    items: Iterable[T],
    *,
    combine: Callable[[R, R], R],
    initial: R,
    context: Context | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> R:
    """`functools.reduce(combine, map(fn, items), initial)`, in parallel. It blocks.

    `combine` must be associative, and need not commute. It runs on any thread. `initial` is used
    once, on the far left. The grouping depends on the items' indexes alone, so a sum of floats has
    the same bits for any number of workers, though not the plain loop's.

    The options are `parallel_for`'s. With `errors="return"`, `combine` is given the exceptions.
    """
    plan = Plan(fn, items, context, limit, errors, timeout, progress)
    check_function(combine, "combine")
    reduction = Reduction(combine)
    _loop(plan, items, reduction.add).run()
    total: R = reduction.total(initial)
    return total


def _loop(plan: Plan, items: Any, store: Store | None = None) -> Loop:
    """The loop for this kind of input. The caller runs it, as a frame here would cost depth."""
    if (sequence := _indexable(items)) is not None:
        return IndexedLoop(plan, items, sequence, store)
    return StreamLoop(plan, _iterate(items), store)


def _indexable(items: Any) -> Sequence[Any] | None:
    kind = type(items)  # a subclass may iterate in a way of its own
    if kind is list or kind is tuple or (kind is range and not items[sys.maxsize - 1 :]):
        return items  # type: ignore[no-any-return]
    if kind in _COLLECTIONS and len(items) <= _MOST_COPIED:
        return list(items)
    return None


def _in_order(results: dict[int, R]) -> list[R]:
    return [results.pop(index) for index in range(len(results))]


def _iterate(items: Iterable[T]) -> Iterator[T]:
    if not hasattr(items, "__iter__") and not hasattr(items, "__getitem__"):
        hint = f". For a count, pass range({items})" if isinstance(items, int) else ""
        raise TypeError(f"items must be iterable, not {type(items).__name__}{hint}")
    return iter(items)
