"""The parallel loops and task groups beside their peers."""

import concurrent.futures
import hashlib
import multiprocessing.pool
import operator
import random
import sys
import tempfile
import time
import tracemalloc
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import taskgroup
from stress._bench.harness import Row, Target, race
from stress._bench.peers import (
    HAVE_FASTITER,
    HAVE_JOBLIB,
    OURS,
    PLAIN,
    PORT,
    Map,
    contenders,
    fastiter_over,
)

NAP = 0.02
HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


def run(quick: bool) -> Iterator[Row]:
    rounds, scale = (1, 20) if quick else (9, 1)
    yield _trivial(30_000 // scale, 5 * rounds)
    yield from _other_ways_in(30_000 // scale, 3 * rounds)
    yield _short_loops(300 // scale, 5 * rounds)
    yield from _recursion(10 if quick else 17, 3 * rounds)
    yield _cpu_bound("even", [20_000 // scale] * 200, 2 * rounds + 1)
    yield _cpu_bound("clumped", [200] * 900 + [100_000 // scale] * 40 + [200] * 60, 2 * rounds + 1)
    yield _sparse_sleeps(rounds)
    yield _slow_requests(50 if quick else 2500, min(rounds, 3))
    yield _nested_sleeps(64 // (8 if quick else 1), min(rounds, 3))
    yield from _spawning(50_000 // scale, min(rounds, 5))
    yield _growth(100_000 // scale, rounds)
    yield _depth(10 if quick else 200, rounds)
    yield _files(8 if quick else 256, min(rounds, 5))


def _race_maps(
    workers: int,
    work: Callable[[Map], object],
    rounds: int,
    expected: object = None,
    only: Collection[str] = (),
) -> dict[str, float]:
    with contenders(workers) as maps:
        calls = {name: partial(work, m) for name, m in maps.items() if not only or name in only}
        if expected is None:
            expected = work(maps[PLAIN])
        return race(calls, expected=expected, rounds=rounds)


def _lead(seconds: Mapping[str, float]) -> float:
    """How many times faster than the best peer we are."""
    return min(t for name, t in seconds.items() if name not in (OURS, PLAIN)) / seconds[OURS]


def _increment(x: int) -> int:
    return x + 1


def _trivial(count: int, rounds: int) -> Row:
    items = list(range(count))
    seconds = _race_maps(2, lambda map_: map_(_increment, items), rounds)
    targets = [
        Target("time / plain loop", seconds[OURS] / seconds[PLAIN], "<=", 3),
        Target("best peer / ours", _lead(seconds), ">=", 1),
    ]
    absent = ["joblib"] * (not HAVE_JOBLIB) + ["fastiter (Python 3.14+)"] * (not HAVE_FASTITER)
    note = f"left out, and in the `bench` extra: {', '.join(absent)}" if absent else ""
    return Row(f"{count:,} trivial items, 2 workers", seconds, targets, note)


class _Bar:
    n = 0

    def update(self, n: int) -> None:
        self.n += n


def _other_ways_in(count: int, rounds: int) -> Iterator[Row]:
    """The trivial items again, with each other kind of input, kind of loop and option."""
    items, fn = list(range(count)), _increment

    def generated() -> Iterator[int]:
        return (item for item in items)

    def row(work: str, bound: float, calls: Mapping[str, Callable[[], object]]) -> Row:
        seconds = race(calls, expected=calls[PLAIN](), rounds=rounds)
        target = Target("time / plain loop", seconds[OURS] / seconds[PLAIN], "<=", bound)
        return Row(f"{count:,} trivial items, {work}, 2 workers", seconds, [target])

    with taskgroup.Context(2) as context, multiprocessing.pool.ThreadPool(2) as pool:
        ours = partial(taskgroup.parallel_map, fn, context=context)
        calls: dict[str, Callable[[], object]] = {
            OURS: lambda: ours(generated()),
            PLAIN: lambda: [fn(item) for item in generated()],
            "ThreadPool": lambda: pool.map(fn, generated()),
        }
        yield row("from a generator", 4, calls)
        calls = {
            OURS: lambda: list(taskgroup.parallel_imap(fn, range(count), context=context)),
            PLAIN: lambda: [fn(item) for item in range(count)],
            "ThreadPool": lambda: list(pool.imap(fn, range(count))),
            "ThreadPool, chunks of 256": lambda: list(pool.imap(fn, range(count), 256)),
        }
        yield row("parallel_imap", 10, calls)
        calls = {
            OURS: lambda: taskgroup.parallel_reduce(
                fn, items, combine=operator.add, initial=0, context=context
            ),
            PLAIN: lambda: sum([fn(item) for item in items]),
            "ThreadPool": lambda: sum(pool.map(fn, items)),
        }
        if HAVE_FASTITER:
            calls["fastiter"] = lambda: fastiter_over(items, 2).map(fn).sum()
        yield row("parallel_reduce", 3, calls)
        options: list[tuple[str, float, dict[str, Any]]] = [
            ("progress=", 4, {"progress": _Bar()}),
            ("timeout=", 3, {"timeout": 600}),
            ('errors="return"', 2.5, {"errors": "return"}),
        ]
        for name, bound, option in options:
            calls = {OURS: partial(ours, items, **option), PLAIN: lambda: [fn(x) for x in items]}
            yield row(name, bound, calls)


def _short_loops(count: int, rounds: int) -> Row:
    items = list(range(8))
    seconds = _race_maps(2, lambda map_: [map_(_increment, items) for _ in range(count)], rounds)
    # fastiter runs so short a loop on its caller, however slow the items are.
    pools = {name: each for name, each in seconds.items() if name != "fastiter"}
    targets = [
        Target("time / plain loop", seconds[OURS] / seconds[PLAIN], "<=", 8 if HAS_GIL else 15),
        Target("best peer that shares them / ours", _lead(pools), ">=", 5),
    ]
    return Row(f"{count} loops of 8 trivial items, 2 workers", seconds, targets)


def _fib(n: int) -> int:
    return n if n < 2 else _fib(n - 1) + _fib(n - 2)


def _fib_by_groups(n: int) -> int:
    if n < 2:
        return n
    with taskgroup.TaskGroup() as group:
        left, right = group.spawn(_fib_by_groups, n - 1), _fib_by_groups(n - 2)
    return left.result() + right


def _fib_by_loops(n: int) -> int:
    return n if n < 2 else sum(taskgroup.parallel_map(_fib_by_loops, (n - 1, n - 2)))


def _recursion(n: int, rounds: int) -> Iterator[Row]:
    for name, fib in [("TaskGroup", _fib_by_groups), ("parallel_map", _fib_by_loops)]:
        with taskgroup.Context(2):
            calls = {OURS: partial(fib, n), PLAIN: partial(_fib, n)}
            seconds = race(calls, expected=_fib(n), rounds=rounds)
        target = Target("time / plain loop", seconds[OURS] / seconds[PLAIN], "<=", 50)
        yield Row(f"fib({n}), a {name} for each call, 2 workers", seconds, [target])


def _spin(steps: int) -> int:
    total = 0
    for step in range(steps):
        total += step * step % 7
    return total


def _cpu_bound(kind: str, items: Sequence[int], rounds: int) -> Row:
    seconds = _race_maps(2, lambda map_: map_(_spin, items), rounds)
    if HAS_GIL:
        targets = [Target("ours / best peer", 1 / _lead(seconds), "<=", 1.1)]
    else:
        targets = [
            Target("plain loop / ours", seconds[PLAIN] / seconds[OURS], ">=", 1.8),
            Target("best peer / ours", _lead(seconds), ">=", 1),
        ]
    return Row(f"CPU-bound items, {kind}, 2 workers", seconds, targets)


def _nap(seconds: float) -> float:
    if seconds:
        time.sleep(seconds)
    return seconds


def _sparse_sleeps(rounds: int) -> Row:
    items = [0.0] * 2000 + [NAP] * 16 + [0.0] * 2000
    seconds = _race_maps(16, lambda map_: map_(_nap, items), rounds, items)
    target = Target("time / ideal", seconds[OURS] / NAP, "<=", 1.25)
    return Row("16 sleeps of 20 ms amid 4,000 no-ops, 16 workers", seconds, [target])


def _slow_requests(count: int, rounds: int) -> Row:
    items = [NAP if index % 25 == 12 else NAP / 20 for index in range(count)]
    with taskgroup.Context(16), concurrent.futures.ThreadPoolExecutor(16) as executor:

        def ours(**options: Any) -> list[float]:
            return sorted(taskgroup.parallel_imap(_nap, items, **options))

        calls: dict[str, Callable[[], object]] = {
            "default window": ours,
            "buffersize=256": partial(ours, buffersize=256),
            "ordered=False": partial(ours, ordered=False),
            "executor": lambda: sorted(executor.map(_nap, items)),
        }
        seconds = race(calls, expected=sorted(items), rounds=rounds)
    targets = [
        Target(f"{name} / executor", seconds[name] / seconds["executor"], "<=", 1.15)
        for name in ("buffersize=256", "ordered=False")
    ]
    return Row(f"parallel_imap, {count:,} sleeps, one in 25 slow, 16 workers", seconds, targets)


def _nested_sleeps(inner: int, rounds: int) -> Row:
    outer = [[NAP] * inner] * 2

    def work(map_: Map) -> object:
        return map_(partial(map_, _nap), outer)

    seconds = _race_maps(16, work, rounds, outer, only=(OURS, "executor", "ThreadPool", PORT))
    target = Target("time / ideal", seconds[OURS] / (2 * inner * NAP / 16), "<=", 1.25)
    note = "one joblib.Parallel cannot be nested in itself"
    return Row(f"2 outer items of {inner} sleeps each, 16 workers", seconds, [target], note)


def _spawn_all(context: taskgroup.Context, count: int) -> int:
    with taskgroup.TaskGroup(context=context) as group:
        return _sum_of_tasks(group.spawn, count)


def _sum_of_tasks(start: Callable[..., Any], count: int) -> int:
    tasks = [start(_increment, n) for n in range(count)]
    return sum(task.result() for task in tasks)


def _spawning(count: int, rounds: int) -> Iterator[Row]:
    with taskgroup.Context(2) as context, concurrent.futures.ThreadPoolExecutor(2) as executor:
        calls = {
            OURS: partial(_spawn_all, context, count),
            "executor": partial(_sum_of_tasks, executor.submit, count),
        }
        seconds = race(calls, expected=count * (count + 1) // 2, rounds=rounds)
    target = Target("executor / ours", _lead(seconds), ">=", 2)
    yield Row(f"spawn and result, {count:,} tasks, 2 workers", seconds, [target])


def _growth(count: int, rounds: int) -> Row:
    with taskgroup.Context(2) as context:

        def listed(n: int) -> bool:
            return taskgroup.parallel_map(_increment, range(n))[-1] == n

        def streamed(n: int) -> bool:
            items = iter(range(n))
            return taskgroup.parallel_reduce(_increment, items, combine=max, initial=0) == n

        def spawned(n: int) -> bool:
            return _spawn_all(context, n) == n * (n + 1) // 2

        seconds: dict[str, float] = {}
        targets = []
        kinds = [("items", listed, count), ("streamed items", streamed, count // 5)]
        for name, work, n in [*kinds, ("tasks", spawned, count // 10)]:
            calls = {f"{size:,} {name}": partial(work, size) for size in (n, 10 * n)}
            pair = race(calls, expected=True, rounds=rounds)
            small, large = pair.values()
            seconds |= pair
            targets.append(Target(f"time, {name}", large / small, "<=", 12))
        # The read-ahead grows only in a quick spell, so both sides get as many items to meet one.
        few = max(_peak_bytes(partial(streamed, count // 2)) for _ in range(10))
        many = _peak_bytes(partial(streamed, 5 * count))
        targets.append(Target("peak memory, streamed items", many / few, "<=", 2))
    return Row("ten times the items or tasks, 2 workers", seconds, targets)


def _descend_by_loops(depth: int) -> int:
    return depth and 1 + sum(taskgroup.parallel_map(_descend_by_loops, (depth - 1, 0)))


def _descend_by_groups(depth: int) -> int:
    if not depth:
        return 0
    with taskgroup.TaskGroup() as group:
        task = group.spawn(_descend_by_groups, depth - 1)
    return 1 + task.result()


def _depth(depth: int, rounds: int) -> Row:
    def reaches(descend: Callable[[int], int], levels: int) -> bool:
        return descend(levels) == levels

    seconds: dict[str, float] = {}
    targets = []
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 100 * depth)
    try:
        for name, descend in [("loops", _descend_by_loops), ("groups", _descend_by_groups)]:
            calls = {f"{n:,} {name}": partial(reaches, descend, n) for n in (depth // 2, 5 * depth)}
            with taskgroup.Context(2):
                pair = race(calls, expected=True, rounds=rounds)
            shallow, deep = pair.values()
            seconds |= pair
            targets.append(Target(f"time, {name}", deep / shallow, "<=", 20))
    finally:
        sys.setrecursionlimit(limit)
    return Row("ten times the depth of nesting, 2 workers", seconds, targets)


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _pack(path: Path) -> str:
    return hashlib.sha256(zlib.compress(path.read_bytes())).hexdigest()


def _files(kilobytes: int, rounds: int) -> Row:
    def walk(map_: Map, path: Path) -> object:
        return map_(partial(walk, map_), sorted(path.iterdir())) if path.is_dir() else _pack(path)

    with tempfile.TemporaryDirectory() as folder:
        root, rng = Path(folder), random.Random(0)
        # Lopsided, as real trees are: one top folder holds most of the files.
        for index, parent in enumerate(["a/x"] * 24 + ["a/y"] * 16 + ["b"] * 8):
            (root / parent).mkdir(parents=True, exist_ok=True)
            (root / parent / str(index)).write_text(rng.randbytes(512 * kilobytes).hex())
        seconds = _race_maps(2, lambda map_: walk(map_, root), rounds, only=(OURS, PLAIN, PORT))
    note = "nested like this, the executor and ThreadPool would hang"
    return Row("compress and hash a nested tree of 48 files, 2 workers", seconds, [], note)
