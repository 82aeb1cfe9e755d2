"""The parallel loops."""

from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from taskgroup._core import ASYNC_FLAGS, Context, check_count, check_function, resolve
from taskgroup._loops.imap import ResultIterator
from taskgroup._loops.indexed import IndexedLoop
from taskgroup._loops.loop import Loop
from taskgroup._loops.plan import Plan, Zipped, indexable, iterate
from taskgroup._loops.progress import Progress
from taskgroup._loops.reduce import Reduction
from taskgroup._loops.short import MOST_ITEMS, ShortLoop
from taskgroup._loops.stream import StreamLoop

T = TypeVar("T")
R = TypeVar("R")

_Any = Iterable[Any]
_Raising = Literal["raise", "collect"]
_Errors = Literal["raise", "collect", "return"]


class _Options(TypedDict, total=False):
    context: Context | None
    workers: int | None
    limit: int | None
    timeout: float | None
    progress: Progress | None


class _StreamOptions(_Options, total=False):
    ordered: bool
    buffersize: int | None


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
@overload
def parallel_for(
    fn: Callable[..., object],
    items: _Any,
    second: _Any,
    /,
    *more: _Any,
    errors: _Raising = ...,
    **_: Unpack[_Options],
) -> None: ...
@overload
def parallel_for(
    fn: Callable[..., object],
    items: _Any,
    second: _Any,
    /,
    *more: _Any,
    errors: Literal["return"],
    **_: Unpack[_Options],
) -> list[Exception | None]: ...
def parallel_for(
    fn: Callable[..., object],
    items: Iterable[Any],
    *more: Iterable[Any],
    context: Context | None = None,
    workers: int | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Any:
    """Call `fn(item)` for each item, in parallel, and return None when all have finished.

    The calling thread runs items too, so loops nest to any depth. Only that thread reads an
    iterator, a bounded way ahead. Nothing is still running when this returns or raises.

    more:       further iterables. As with `map`, `fn` gets an item of each, until one ends.
    context:    the Context to run on; by default the nearest one around the call.
    workers:    run this loop, and those nested in it, on a context of its own with this many
                threads, the caller included. They end with the loop. Use it for I/O.
    limit:      the most items of this loop that run at once. It adds no threads: see `workers`.
    errors:     "raise" starts no higher item after a failure, and raises the lowest failing item's
                exception. "collect" runs everything and raises an ExceptionGroup. "return" runs
                everything and returns a list with None or the exception for each item.
    timeout:    seconds after which nothing new starts and `cancelled()` is true. TimeoutError comes
                once the running items have ended.
    progress:   a tqdm bar, or anything whose `update(n)` adds n. One thread at a time tells it of
                finished items, in batches while they take microseconds.

    Raises TypeError or ValueError for a bad argument, before any item runs, and CancelledError if
    a loop or group around this one is stopped.

        parallel_for(shutil.copy, sources, targets, workers=8)
    """
    if workers is limit is timeout is None and progress is None and errors == "raise" and not more:
        return _plain_loop(fn, items, context, False).run()
    plan = Plan(fn, items, more, context, workers, limit, errors, timeout, progress)
    return _loop(plan, items, more, [] if errors == "return" else None, False).run()


@overload
def parallel_map(
    fn: Callable[[T], R], items: Iterable[T], *, errors: _Raising = ..., **_: Unpack[_Options]
) -> list[R]: ...
@overload
def parallel_map(
    fn: Callable[[T], R], items: Iterable[T], *, errors: Literal["return"], **_: Unpack[_Options]
) -> list[R | Exception]: ...
@overload
def parallel_map(
    fn: Callable[..., R],
    items: _Any,
    second: _Any,
    /,
    *more: _Any,
    errors: _Raising = ...,
    **_: Unpack[_Options],
) -> list[R]: ...
@overload
def parallel_map(
    fn: Callable[..., R],
    items: _Any,
    second: _Any,
    /,
    *more: _Any,
    errors: Literal["return"],
    **_: Unpack[_Options],
) -> list[R | Exception]: ...
def parallel_map(
    fn: Callable[..., Any],
    items: Iterable[Any],
    *more: Iterable[Any],
    context: Context | None = None,
    workers: int | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Any:
    """Return `[fn(item) for item in items]`, computed in parallel.

    The calling thread runs items too, so loops nest to any depth. Only that thread reads an
    iterator, a bounded way ahead. Nothing is still running when this returns or raises.

    more:       further iterables. As with `map`, `fn` gets an item of each, until one ends.
    context:    the Context to run on; by default the nearest one around the call.
    workers:    run this loop, and those nested in it, on a context of its own with this many
                threads, the caller included. They end with the loop. Use it for I/O.
    limit:      the most items of this loop that run at once. It adds no threads: see `workers`.
    errors:     "raise" starts no higher item after a failure, and raises the lowest failing item's
                exception. "collect" runs everything and raises an ExceptionGroup. "return" runs
                everything and puts each exception in its result's place.
    timeout:    seconds after which nothing new starts and `cancelled()` is true. TimeoutError comes
                once the running items have ended. Its `results` is a dict, by index, of the items
                that finished in time.
    progress:   a tqdm bar, or anything whose `update(n)` adds n. One thread at a time tells it of
                finished items, in batches while they take microseconds.

    Raises TypeError or ValueError for a bad argument, before any item runs, and CancelledError if
    a loop or group around this one is stopped.

        pages = parallel_map(fetch, urls, workers=32, timeout=60)
    """
    if workers is limit is timeout is None and progress is None and errors == "raise" and not more:
        return _plain_loop(fn, items, context, True).run()
    plan = Plan(fn, items, more, context, workers, limit, errors, timeout, progress)
    return _loop(plan, items, more, [], True).run()


@overload
def parallel_imap(
    fn: Callable[[T], R], items: Iterable[T], *, errors: _Raising = ..., **_: Unpack[_StreamOptions]
) -> ResultIterator[R]: ...
@overload
def parallel_imap(
    fn: Callable[[T], R],
    items: Iterable[T],
    *,
    errors: Literal["return"],
    **_: Unpack[_StreamOptions],
) -> ResultIterator[R | Exception]: ...
@overload
def parallel_imap(
    fn: Callable[..., R],
    items: _Any,
    second: _Any,
    /,
    *more: _Any,
    errors: _Raising = ...,
    **_: Unpack[_StreamOptions],
) -> ResultIterator[R]: ...
@overload
def parallel_imap(
    fn: Callable[..., R],
    items: _Any,
    second: _Any,
    /,
    *more: _Any,
    errors: Literal["return"],
    **_: Unpack[_StreamOptions],
) -> ResultIterator[R | Exception]: ...
def parallel_imap(
    fn: Callable[..., Any],
    items: Iterable[Any],
    *more: Iterable[Any],
    ordered: bool = True,
    buffersize: int | None = None,
    context: Context | None = None,
    workers: int | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> ResultIterator[Any]:
    """Return an iterator over `map(fn, items)`, computed in parallel. The input may be endless.

    Work starts at the first `next`. Closing the iterator, or leaving its `with` block, cancels its
    items and waits for them. Dropping it cancels them and does not wait.

    ordered:    if false, results come as they are ready, and a returned exception has a note that
                names its item.
    buffersize: the most items that are read ahead of the consumer; by default four for each
                worker. In order, a slow item stops the others once they are this far ahead of it,
                so raise it if a few items take far longer than the rest.
    more:       further iterables. As with `map`, `fn` gets an item of each, until one ends.
    context:    the Context to run on; by default the nearest one around the call.
    workers:    run this loop, and those nested in it, on a context of its own with this many
                threads, the caller included. They end with the loop. Use it for I/O.
    limit:      the most items of this loop that run at once. It adds no threads: see `workers`.
    errors:     "raise" starts no higher item after a failure, and raises the lowest failing item's
                exception. "collect" runs everything and raises an ExceptionGroup. "return" runs
                everything and yields each exception in its result's place.
    timeout:    seconds after which nothing new starts and `cancelled()` is true. TimeoutError comes
                once the running items have ended. It counts from this call, and covers the whole
                iteration.
    progress:   a tqdm bar, or anything whose `update(n)` adds n. One thread at a time tells it of
                finished items, in batches while they take microseconds.

    Raises TypeError or ValueError for a bad argument, before any item runs, and CancelledError if
    a loop or group around this one is stopped.

        with parallel_imap(parse, log_file, workers=4) as records:
            for record in records:
                store(record)
    """
    plan = Plan(fn, items, more, context, workers, limit, errors, timeout, progress)
    size = None if buffersize is None else check_count("buffersize", buffersize)
    return ResultIterator(plan, iterate(items, more), ordered, size)


@overload
def parallel_reduce(
    fn: Callable[[T], R],
    items: Iterable[T],
    *,
    combine: Callable[[R, R], R],
    initial: R,
    errors: _Errors = ...,
    **_: Unpack[_Options],
) -> R: ...
@overload
def parallel_reduce(
    fn: Callable[..., R],
    items: _Any,
    second: _Any,
    /,
    *more: _Any,
    combine: Callable[[R, R], R],
    initial: R,
    errors: _Errors = ...,
    **_: Unpack[_Options],
) -> R: ...
def parallel_reduce(
    fn: Callable[..., Any],
    items: Iterable[Any],
    *more: Iterable[Any],
    combine: Callable[[Any, Any], Any],
    initial: Any,
    context: Context | None = None,
    workers: int | None = None,
    limit: int | None = None,
    errors: _Errors = "raise",
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Any:
    """Return `functools.reduce(combine, map(fn, items), initial)`, computed in parallel.

    The grouping depends on the items' indexes alone, so a sum of floats has the same bits for any
    number of workers, though not the plain loop's. Nothing is still running when this returns or
    raises.

    combine:    joins two results, on any thread. It must be associative, and need not commute.
    initial:    used once, on the far left.
    more:       further iterables. As with `map`, `fn` gets an item of each, until one ends.
    context:    the Context to run on; by default the nearest one around the call.
    workers:    run this loop, and those nested in it, on a context of its own with this many
                threads, the caller included. They end with the loop. Use it for I/O.
    limit:      the most items of this loop that run at once. It adds no threads: see `workers`.
    errors:     "raise" starts no higher item after a failure, and raises the lowest failing item's
                exception. "collect" runs everything and raises an ExceptionGroup. "return" runs
                everything and gives the exceptions to `combine`.
    timeout:    seconds after which nothing new starts and `cancelled()` is true. TimeoutError comes
                once the running items have ended.
    progress:   a tqdm bar, or anything whose `update(n)` adds n. One thread at a time tells it of
                finished items, in batches while they take microseconds.

    Raises TypeError or ValueError for a bad argument, before any item runs, and CancelledError if
    a loop or group around this one is stopped.

        total = parallel_reduce(os.path.getsize, paths, combine=operator.add, initial=0)
    """
    plan = Plan(fn, items, more, context, workers, limit, errors, timeout, progress)
    check_function(combine, "combine")
    return _loop(plan, items, more, Reduction(combine), True).run().total(initial)


def _plain_loop(fn: Any, items: Any, context: Context | None, keeps: bool) -> Loop:
    """The loop for a call with no options."""
    kind = type(items)
    if ((kind is list or kind is tuple) and len(items) <= MOST_ITEMS) or (
        kind is range and not items[MOST_ITEMS:]  # `len` fails on a vast one
    ):
        if type(fn) is not FunctionType or fn.__code__.co_flags & ASYNC_FLAGS:
            check_function(fn, "fn", items)
        if type(context) is not Context or context._pool.closed:
            context = resolve(context)
        if not context._check_races:
            return ShortLoop(fn, items, context, keeps)
    plan = Plan(fn, items, (), context, None, None, "raise", None, None)
    return _loop(plan, items, (), [] if keeps else None, keeps)


def _loop(plan: Plan, items: Any, more: Sequence[Any], results: Any, keeps: bool) -> Loop:
    """The loop for this kind of input. The caller runs it, as a frame here would cost depth."""
    if (sequence := indexable(items, more)) is None:
        return StreamLoop(plan, iterate(items, more), results, keeps)
    return IndexedLoop(plan, Zipped((items, *more)) if more else items, sequence, results, keeps)
