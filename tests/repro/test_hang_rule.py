"""The rules in docs/llvm.md for which shapes hang, checked against a search of the real code."""

import pytest

import repro
from repro._catalog.runtimes import RUNTIMES
from repro._catalog.shapes import parse_shape, run_shape
from repro._hang import workers_it_can_block

QUICK = ["buggy 2 3x2", "buggy 2 2x2", "unguarded 2 3x2", "stdlib 1 1x1", "stdlib 2 1x1"]
SLOW = [
    *(f"buggy 2 {shape}" for shape in ["4", "2x3", "2x1x2", "3x1", "3x1x2", "2x2x2", "4x2"]),
    *(f"buggy 3 {shape}" for shape in ["2x2", "2x2x2", "4x2", "2x3x2"]),
    *(f"unguarded 2 {shape}" for shape in ["2x2", "3x1", "2x2x2"]),
    "unguarded 3 2x2x2",
    "stdlib 2 2x1",
    "stdlib 2 1x1x1",
]


@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(c, marks=pytest.mark.slow) for c in SLOW)])
def test_a_shape_hangs_exactly_if_it_can_block_every_worker(case):
    runtime, workers, shape = case.split()
    workers, shape = int(workers), parse_shape(shape)

    def program():
        with RUNTIMES[runtime].open(workers) as loop:
            run_shape(loop, shape)

    if workers_it_can_block(runtime, shape) >= workers:
        assert repro.explore(program, strategy="pct", timeout=None).verdict == "deadlock"
    else:
        bound = 2 if workers == 2 else 1  # three workers have too many schedules for more
        assert repro.explore(program, bound, prune=True, timeout=None).verdict == "exhausted"
