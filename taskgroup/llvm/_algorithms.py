"""The five algorithms. Each opens one group, and blocks until all its work is done.

Whether that group is parallel is up to the guard. Errors follow `TaskGroup`'s rule.
"""

import functools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from taskgroup.llvm._chunks import SharedChunks
from taskgroup.llvm._globals import current
from taskgroup.llvm._group import TaskGroup

T = TypeVar("T")
R = TypeVar("R")

MAX_TASKS = 1024
MIN_PARALLEL_SORT = 1024


def parallel_for_each_n(begin: int, end: int, fn: Callable[[int], object]) -> None:
    """Call `fn(i)` for each i in `range(begin, end)`, and block until all have returned.

    A task is a chunk of `max(1, n // 1024)` items. An item that raises ends its own chunk only,
    and the caller gets the error of the lowest such item.
    """
    items = range(begin, end)
    guard = current().guard
    if guard.claims_chunks:
        SharedChunks(items, fn, current().executor.workers).run()
        return
    if len(items) <= 1 and guard.calls_single_item:
        _run_chunk(fn, items)
        return
    size = max(1, len(items) // MAX_TASKS)
    with TaskGroup() as group:
        while len(items) > size:
            group.spawn(partial(_run_chunk, fn, items[:size]))
            items = items[size:]
        if not guard.spawns_last_chunk:
            _run_chunk(fn, items)
        elif items:
            group.spawn(partial(_run_chunk, fn, items))


def _run_chunk(fn: Callable[[int], object], chunk: range) -> None:
    for index in chunk:
        fn(index)


def parallel_for_each(items: Iterable[T], fn: Callable[[T], object]) -> None:
    """Call `fn(item)` for each item, as `parallel_for_each_n` does. Reads all of `items` first."""
    values = list(items)
    parallel_for_each_n(0, len(values), lambda index: fn(values[index]))


def parallel_transform_reduce(
    items: Iterable[T], initial: R, reduce: Callable[[R, R], R], transform: Callable[[T], R]
) -> R:
    """Fold `transform(item)` with `reduce`, in input order, and block until done.

    Each of up to 1,024 tasks starts from `initial`. So it must be the identity of `reduce`, which
    must be associative and must not change its arguments. Reads all of `items` first.
    """
    values = list(items)
    if not values:
        return initial
    tasks = 1 if current().executor.workers == 1 else min(MAX_TASKS, len(values))
    size, longer = divmod(len(values), tasks)
    results = [initial] * tasks  # each task writes its own slot; read after the group's sync

    def fold(task: int) -> None:
        start = task * size + min(task, longer)
        result = initial
        for value in values[start : start + size + (task < longer)]:
            result = reduce(result, transform(value))
        results[task] = result

    with TaskGroup() as group:
        for task in range(tasks):
            group.spawn(partial(fold, task))
    return functools.reduce(reduce, results)


def parallel_for_each_error(items: Iterable[T], fn: Callable[[T], object]) -> None:
    """Call `fn` on every item, whichever fail, and block until done.

    An item fails by raising an `Exception` or, as in LLVM, by returning one. The errors are raised
    together as an `ExceptionGroup`, in input order.
    """

    def attempt(item: T) -> list[Exception]:
        try:
            outcome = fn(item)
        except Exception as error:
            return [error]
        return [outcome] if isinstance(outcome, Exception) else []

    def join(left: list[Exception], right: list[Exception]) -> list[Exception]:
        return left + right if right else left

    none: list[Exception] = []
    errors = parallel_transform_reduce(items, none, join, attempt)
    if errors:
        raise ExceptionGroup("parallel_for_each_error: items failed", errors)


def parallel_sort(items: list[T], *, key: Callable[[T], Any] | None = None) -> None:
    """Sort a list in place, and block until done. Not stable; `key` may see an item many times.

    Quicksort, which hands ranges under 1,024 items to `list.sort`. If a comparison raises, the
    list still holds all its items.
    """
    if not isinstance(items, list):
        raise TypeError(f"parallel_sort sorts a list in place, not a {type(items).__name__}")
    rank: Callable[[T], Any] = key or (lambda item: item)

    # Tasks work on ranges that do not overlap, and never change the list's length.
    def quicksort(start: int, end: int, depth: int) -> None:
        part = items[start:end]
        if len(part) < MIN_PARALLEL_SORT or depth == 0:
            items[start:end] = sorted(part, key=rank)
            return
        three = sorted([0, len(part) // 2, len(part) - 1], key=lambda index: rank(part[index]))
        pivot = part.pop(three[1])
        limit = rank(pivot)
        left: list[T] = []
        right: list[T] = []
        for item in part:
            (left if rank(item) < limit else right).append(item)
        items[start:end] = [*left, pivot, *right]
        middle = start + len(left)
        group.spawn(partial(quicksort, start, middle, depth - 1))
        quicksort(middle + 1, end, depth - 1)

    with TaskGroup() as group:
        quicksort(0, len(items), len(items).bit_length())  # floor(log2(n)) + 1
