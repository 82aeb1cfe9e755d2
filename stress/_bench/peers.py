"""The contenders in the loop benchmarks, each behind one signature: `map(fn, items) -> list`."""

import concurrent.futures
import importlib.util
import multiprocessing.pool
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import taskgroup
from taskgroup import llvm

Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

OURS = "taskgroup"
PLAIN = "plain loop"
PORT = "fixed port"
HAVE_JOBLIB = importlib.util.find_spec("joblib") is not None
HAVE_FASTITER = importlib.util.find_spec("fastiter") is not None


def _plain(fn: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [fn(item) for item in items]


def _port(fn: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    results: list[Any] = [None] * len(items)

    def store(index: int) -> None:
        results[index] = fn(items[index])

    llvm.parallel_for_each_n(0, len(items), store)
    return results


@contextmanager
def contenders(workers: int) -> Iterator[dict[str, Map]]:
    """Every contender with its default settings, on a pool that outlives the timed calls."""
    with ExitStack() as stack:
        context = stack.enter_context(taskgroup.Context(workers))
        executor = stack.enter_context(concurrent.futures.ThreadPoolExecutor(workers))
        pool = stack.enter_context(multiprocessing.pool.ThreadPool(workers))
        stack.enter_context(llvm.configure(workers=workers, guard="fixed"))
        maps: dict[str, Map] = {
            OURS: lambda fn, items: taskgroup.parallel_map(fn, items, context=context),
            PLAIN: _plain,
            "executor": lambda fn, items: list(executor.map(fn, items)),
            "ThreadPool": pool.map,
            PORT: _port,
        }
        if HAVE_JOBLIB:
            import joblib

            parallel = stack.enter_context(joblib.Parallel(workers, backend="threading"))
            maps["joblib"] = lambda fn, items: parallel(map(joblib.delayed(fn), items))
        if HAVE_FASTITER:
            maps["fastiter"] = lambda fn, items: fastiter_over(items, workers).map(fn).collect()
        yield maps


def fastiter_over(items: Sequence[Any], workers: int) -> Any:
    """A fastiter iterator. Its pool is global, and is replaced only when the size changes."""
    import fastiter

    if fastiter.get_num_threads() != workers:
        fastiter.set_num_threads(workers)
    return fastiter.into_par_iter(items)
