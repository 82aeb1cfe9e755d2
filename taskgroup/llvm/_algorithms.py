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

    Items run in chunks of `max(1, n // 1024)`, each a task. Under "helping" there is a task for
    each worker instead, and they claim chunks of `max(1, n // (4 * tasks))`.

    Args:
        begin: The first index.
        end: One past the last index.
        fn: The loop's body. What it returns is ignored.

    Raises:
        BaseException: What the lowest failing item raised, once the loop has ended. An item that
            raises ends its own chunk only.

    Example:
        >>> squares = [0] * 4
        >>> parallel_for_each_n(0, 4, lambda i: squares.__setitem__(i, i * i))
        >>> squares
        [0, 1, 4, 9]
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
    """Call `fn(item)` for each item, as `parallel_for_each_n` does, and block until done.

    Args:
        items: Any finite iterable. All of it is read first.
        fn: The loop's body. What it returns is ignored.

    Raises:
        BaseException: What the earliest failing item raised, once the loop has ended.

    Example:
        >>> lists = [[2, 1], [4, 3]]
        >>> parallel_for_each(lists, list.sort)
        >>> lists
        [[1, 2], [3, 4]]
    """
    values = list(items)
    parallel_for_each_n(0, len(values), lambda index: fn(values[index]))


def parallel_transform_reduce(
    items: Iterable[T], initial: R, reduce: Callable[[R, R], R], transform: Callable[[T], R]
) -> R:
    """Fold `transform(item)` with `reduce`, in input order, and block until done.

    Args:
        items: Any finite iterable. All of it is read first.
        initial: The identity of `reduce`, since each of up to 1,024 tasks starts from it.
        reduce: Joins two results. It must be associative, and must not change its arguments.
        transform: Makes one item's result.

    Returns:
        The folded result, or `initial` if there are no items.

    Raises:
        BaseException: What the earliest failing task raised, once all tasks have ended.

    Example:
        >>> import operator
        >>> parallel_transform_reduce(["latch", "group"], 0, operator.add, len)
        10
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

    Args:
        items: Any finite iterable. All of it is read first.
        fn: Fails an item by raising an `Exception` or, as in LLVM, by returning one.

    Raises:
        ExceptionGroup: The errors of all the items that failed, in input order.

    Example:
        >>> try:
        ...     parallel_for_each_error(["1", "x", "y"], int)
        ... except ExceptionGroup as group:
        ...     len(group.exceptions)
        2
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
    """Sort a list in place, and block until done. The sort is not stable.

    It is a quicksort, which hands ranges under 1,024 items to `sorted`.

    Args:
        items: The list.
        key: Gives what to compare for an item. It may be called many times on each.

    Raises:
        TypeError: `items` is not a list.
        BaseException: What `key` or a comparison raised. The list still holds all its items.

    Example:
        >>> words = ["worker", "task", "latch"]
        >>> parallel_sort(words, key=len)
        >>> words
        ['task', 'latch', 'worker']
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
