"""The compiler workload: what a second core gains, and how cost grows with the input."""

import gc
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

from repro._catalog import RUNTIMES, Loop, Shape, format_shape, serial_loop
from repro.compiler import Source, generate, read, rematerialize, run_passes, verify
from stress._bench.harness import Row, Target, race
from taskgroup._base import usable_cpus

_SERIAL = "threading off"


def run(quick: bool) -> Iterator[Row]:
    functions = 20 if quick else 2000
    few, many = (1, 1) if quick else (5, 21)
    yield _verify((functions,), many, target=True)
    yield _verify((2, functions // 4), few, target=False)
    yield _compile(functions // 10, few)
    yield _growth("functions", functions // 10, lambda n: generate((n,), 0, steps=1), few)
    yield _growth(
        "diamonds and loops in one function",
        functions // 5,
        lambda n: generate((1,), 0, steps=n),
        few,
    )


def _on_two_cores(
    work: Callable[[Loop], object], expected: object, rounds: int
) -> dict[str, float]:
    with RUNTIMES["context"].open(2) as context, RUNTIMES["fixed"].open(2) as fixed:
        loops = {_SERIAL: serial_loop, "context": context, "fixed": fixed}
        contenders = {name: partial(work, loop) for name, loop in loops.items()}
        return race(contenders, expected=expected, rounds=rounds)


def _verify(shape: Shape, rounds: int, target: bool) -> Row:
    module = read(Source(generate(shape, 0, steps=6))).module
    seconds = _on_two_cores(partial(verify, module), [], rounds)
    work = f"verify {format_shape(shape)} functions, 2 workers"
    gain = seconds[_SERIAL] / seconds["context"]
    if getattr(sys, "_is_gil_enabled", lambda: True)() or usable_cpus() < 2:
        return Row(work, seconds, note="no gain is expected with the GIL or on one core")
    targets = [Target("threading off / context", gain, ">=", 1.6)] if target else []
    return Row(work, seconds, targets, "about 90 operations each; reading is serial and not timed")


def _compile(functions: int, rounds: int) -> Row:
    source = Source(generate((functions,), 0))
    # The pass changes its input, so each call gets a copy that was read beforehand.
    copies = [read(source).module for _ in range(3 * (rounds + 1) + 1)]

    def work(loop: Loop) -> object:
        done.append(copies.pop())  # Kept, so that freeing it is not timed.
        return run_passes(done[-1], [rematerialize], loop)

    done = copies[:0]
    seconds = _on_two_cores(work, work(serial_loop), rounds)
    return Row(f"compile {functions} functions, 2 workers", seconds)


def _growth(unit: str, small: int, make: Callable[[int], str], rounds: int) -> Row:
    sources = {f"{size:,}": Source(make(size)) for size in (small, 10 * small)}

    def work(source: Source) -> object:
        # As in the command, the collector is off while the IR grows.
        gc.disable()
        try:
            return verify(read(source).module, serial_loop)
        finally:
            gc.enable()

    def peak_bytes(source: Source) -> int:
        gc.collect()
        tracemalloc.start()
        try:
            work(source)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    contenders = {name: partial(work, source) for name, source in sources.items()}
    seconds = race(contenders, expected=[], rounds=rounds)
    (short, long), (less, more) = seconds.values(), map(peak_bytes, sources.values())
    return Row(
        f"read and verify ten times the {unit}",
        seconds,
        [Target("time", long / short, "<=", 12), Target("memory", more / less, "<=", 12)],
    )
