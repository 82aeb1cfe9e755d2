"""What the drop-in executor costs beside the standard class, how nesting scales, and what
`rescue_pools` costs while nothing stalls.
"""

import concurrent.futures
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack
from functools import partial

import taskgroup
from stress._bench.harness import Row, Target, race

_WORKERS = 4
_OURS, _STANDARD = "taskgroup", "stdlib"
_EXECUTORS = {
    _OURS: taskgroup.ThreadPoolExecutor,
    _STANDARD: concurrent.futures.ThreadPoolExecutor,
}
_FLAT_BOUND = 1.25
# Four times the work may take this much longer per task. Quadratic cost would make it 4.
_SCALING_BOUND = 2.0
_WATCHED_POOLS = 50
_WATCH_BOUND = 1.0  # per cent of a core


def _batch(pool: Executor, n: int) -> int:
    futures = [pool.submit(abs, i) for i in range(n)]
    return sum(future.result() for future in futures)


def _one_by_one(pool: Executor, n: int) -> int:
    return sum(pool.submit(abs, i).result() for i in range(n))


def _mapped(pool: Executor, n: int) -> int:
    return sum(pool.map(abs, range(n)))


def _completed(pool: Executor, n: int) -> int:
    return sum(f.result() for f in as_completed([pool.submit(abs, i) for i in range(n)]))


def _chain(pool: Executor, n: int) -> int:
    return n - 1 + pool.submit(_chain, pool, n - 1).result() if n else 0


def _fan_out(pool: Executor, n: int) -> int:
    return pool.submit(_completed, pool, n).result()


def _on_new_pool(
    executor: Callable[[int], Executor], workers: int, work: Callable[[Executor, int], int], n: int
) -> bool:
    # A hand-over costs two or three times as much between cores as on one, and threads tend to
    # stay where they start. New threads for each round give both classes the same luck.
    with executor(workers) as pool:
        return work(pool, n) == sum(range(n))


def _watch_cost(busy: bool, seconds: float) -> float:
    """The per cent of a core that the process uses while its pools sleep and are watched.

    Busy workers read a socket, with work queued behind them. That costs the watch the most, since
    it must read their frames, and it leaves the watch as the only user of the CPU.
    """
    with ExitStack() as stack:
        near, far = map(stack.enter_context, socket.socketpair())
        for number in range(_WATCHED_POOLS):
            pool = stack.enter_context([*_EXECUTORS.values()][number % 2](_WORKERS))
            for _ in range(_WORKERS + 1):
                pool.submit(near.recv, 1)
        stack.callback(far.close)
        if not busy:
            far.close()
        stack.enter_context(taskgroup.rescue_pools())
        time.sleep(1.2)  # The first two looks find the pools and read each thread once.
        cpu, began = time.process_time(), time.perf_counter()
        time.sleep(seconds)
        return 100 * (time.process_time() - cpu) / (time.perf_counter() - began)


def run(quick: bool) -> Iterator[Row]:
    n, rounds = (400, 3) if quick else (4_000, 41)
    flat = {
        "submit all, then each result": (_batch, n),
        "submit and result, one by one": (_one_by_one, n // 8),
        "map": (_mapped, n),
        "as_completed": (_completed, n),
    }
    for name, (work, count) in flat.items():
        contenders = {
            who: partial(_on_new_pool, executor, _WORKERS, work, count)
            for who, executor in _EXECUTORS.items()
        }
        seconds = race(contenders, expected=True, rounds=rounds)
        ratio = seconds[_OURS] / seconds[_STANDARD]
        target = Target(f"{_OURS} / {_STANDARD}", ratio, "<=", _FLAT_BOUND)
        yield Row(f"{name}: {count:,} empty tasks, {_WORKERS} workers", seconds, [target])

    for name, work, small in [
        ("a chain of nested tasks", _chain, n // 16),
        ("as_completed inside a task", _fan_out, n),
    ]:
        sizes = {f"{count:,} tasks": count for count in (small, 4 * small)}
        by_size = {
            label: partial(_on_new_pool, _EXECUTORS[_OURS], 2, work, size)
            for label, size in sizes.items()
        }
        seconds = race(by_size, expected=True, rounds=3)
        few, many = seconds.values()
        target = Target("time per task, many / few", many / few / 4, "<=", _SCALING_BOUND)
        yield Row(f"{name}, 2 workers", seconds, [target], note="taskgroup alone")

    for state in ("idle", "busy"):
        cost = _watch_cost(state == "busy", 1.0 if quick else 4.0)
        target = Target("per cent of a core", cost, "<=", _WATCH_BOUND)
        label = f"rescue_pools watching {_WATCHED_POOLS} {state} pools of {_WORKERS} workers"
        yield Row(label, targets=[target], note="half of the standard class, half taskgroup's")
