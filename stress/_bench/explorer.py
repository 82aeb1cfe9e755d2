"""How fast the explorer runs schedules, exhausts the fix, and finds hangs of many threads."""

import importlib.util
import queue
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import repro
from repro._cli import workload_target
from repro.explorer import STRATEGIES
from stress._bench.harness import Row, Target, WrongResult, race

_OURS, _PEER = "repro.explore", "interleave-test"
_RATE_BOUND = 2.0
_EXHAUST_SECONDS = 50.0


def _together(*functions: Callable[[], object]) -> None:
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _philosophers() -> None:
    forks = [threading.Lock() for _ in range(3)]

    def eat(first: int, second: int) -> None:
        with forks[first], forks[second]:
            pass

    _together(partial(eat, 0, 1), partial(eat, 1, 2), partial(eat, 0, 2))


def _dine(seats: int) -> None:
    """Each takes the fork on the left first, so all of them can end up holding one."""
    forks = [threading.Lock() for _ in range(seats)]

    def eat(seat: int) -> None:
        with forks[seat], forks[(seat + 1) % seats]:
            pass

    _together(*(partial(eat, seat) for seat in range(seats)))


def _pipeline() -> None:
    items: queue.Queue[int] = queue.Queue(1)

    def produce() -> None:
        for item in range(4):
            items.put(item)

    def consume() -> None:
        for _ in range(4):
            items.get()

    _together(produce, consume)


def _ours(program: Callable[[], None], schedules: int) -> int | None:
    # Between lines too, since the peer has no coarser setting.
    result = repro.explore(
        program,
        strategy="random",
        max_schedules=schedules,
        timeout=None,
        lines=[__name__],
        races=False,
    )
    return result.schedules if result.schedule is None else None


def _peer(program: Callable[[], None], schedules: int) -> int | None:
    import interleave_test

    result = interleave_test.explore(
        program, iterations=schedules, seed=0, granularity="line", include=[__file__]
    )
    return int(result.schedules_run) if result.ok else None


def _rates(schedules: int, rounds: int) -> Iterator[Row]:
    explorers = {_OURS: _ours}
    if importlib.util.find_spec("interleave_test") is not None:
        explorers[_PEER] = _peer
    for name, program in [("three philosophers", _philosophers), ("a bounded queue", _pipeline)]:
        contenders = {who: partial(each, program, schedules) for who, each in explorers.items()}
        seconds = race(contenders, expected=schedules, rounds=rounds)
        note = ", ".join(f"{who} {schedules / each:,.0f}" for who, each in seconds.items())
        note = f"schedules a second: {note}"
        targets = []
        if _PEER in seconds:
            ratio = seconds[_PEER] / seconds[_OURS]
            targets.append(Target(f"rate, {_OURS} / {_PEER}", ratio, ">=", _RATE_BOUND))
        else:
            note += f"; {_PEER} is not installed (it needs Python 3.12)"
        yield Row(f"{schedules:,} random schedules of {name}, by lines", seconds, targets, note)


def _exhaust(shape: tuple[int, ...], name: str) -> Row:
    target = workload_target(0, True, "fixed", 2, shape)
    began = time.perf_counter()
    result = repro.explore(target.program, None, prune=target.race_free, timeout=None, races=False)
    seconds = time.perf_counter() - began
    if result.verdict != "exhausted":
        raise WrongResult(f"the search of fixed ended in {result.verdict}: {result.reason}")
    return Row(
        f"fixed, 2 workers, {name}, any number of preemptions",
        {"exhausted": seconds},
        [Target("seconds", seconds, "<=", _EXHAUST_SECONDS)],
        f"{result.schedules:,} schedules",
    )


def _table_of(seats: int) -> Row:
    began = time.perf_counter()
    result = repro.explore(partial(_dine, seats))
    seconds = time.perf_counter() - began
    if result.verdict != "deadlock":
        raise WrongResult(f"the philosophers' search ended in {result.verdict}: {result.reason}")
    note = f"{result.schedules:,} schedules"
    return Row(f"{seats} philosophers, default options", {"found and shrunk": seconds}, note=note)


def _hunt(strategy: str, seeds: int, budget: int) -> Row:
    target = workload_target(0, False, "buggy", 4, (5, 2))
    found: list[tuple[int, float]] = []
    for seed in range(seeds):
        began = time.perf_counter()
        result = repro.explore(
            target.program,
            3,  # the fewest that this hang takes
            strategy=strategy,
            seed=seed,
            max_schedules=budget,
            timeout=None,
            prune=target.race_free,
            races=False,
        )
        if result.verdict == "deadlock":
            found.append((result.schedules, time.perf_counter() - began))
        elif result.schedules < budget:
            raise WrongResult(f"the search of buggy ended in {result.verdict}: {result.reason}")
    note = f"found within {budget:,} schedules for {len(found)} of {seeds} seeds"
    seconds = {}
    if found:
        note += f", after a median of {statistics.median_low(runs for runs, _ in found):,}"
        seconds["found and shrunk"] = statistics.median(each for _, each in found)
    return Row(f"buggy, 4 workers, 5x2, strategy {strategy}", seconds, note=note)


def run(quick: bool) -> Iterator[Row]:
    yield from _rates(*((10, 1) if quick else (500, 5)))
    yield _exhaust((2,), "2") if quick else _exhaust((3, 2), "3x2")
    yield _table_of(2 if quick else 7)
    for strategy in STRATEGIES:
        yield _hunt(strategy, *((1, 10) if quick else (3, 5_000)))
