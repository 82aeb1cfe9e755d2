"""The rules in docs/llvm.md for which shapes hang, checked against a search of the real code."""

import pytest

import repro
from repro._catalog import RUNTIMES, parse_shape
from repro._hang import can_hang
from repro._workloads import WORKLOADS

QUICK = ["buggy 2 3x2", "unguarded 2 3x2", "stdlib 1 1x1", "helping 2 2x1 locked"]
SLOW = [
    *(f"buggy 2 {shape}" for shape in ["2x2", "2x1x2", "3x1", "3x1x2", "2x2x2", "4x2"]),
    *(f"buggy 3 {shape}" for shape in ["2x2", "2x3x2"]),
    *(f"buggy 2 {shape} locked" for shape in ["2x2", "3x1", "3x2", "2x2x2"]),
    *(f"unguarded 2 {shape}" for shape in ["2x2", "3x1", "2x2x2", "3x2 locked"]),
    "unguarded 3 2x2x2",
    *(f"stdlib 2 {shape}" for shape in ["1x1", "2x1", "1x1x1", "2x1 locked", "2 locked"]),
]


def explore(runtime, workers, shape, workload="shape", **options):
    job = WORKLOADS[workload].prepare(shape=parse_shape(shape))

    def program():
        with RUNTIMES[runtime].open(int(workers)) as loop:
            job(loop)

    return repro.explore(program, timeout=None, races=False, **options)


@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(c, marks=pytest.mark.slow) for c in SLOW)])
def test_a_shape_hangs_exactly_if_the_rule_says_so(case):
    runtime, workers, shape, *locked = case.split()
    if can_hang(runtime, int(workers), parse_shape(shape), bool(locked)):
        assert explore(*case.split(), strategy="pct").verdict == "deadlock"
    else:
        bound = 2 if workers == "2" else 1  # three workers have too many schedules for more
        result = explore(*case.split(), preemptions=bound, prune=True)
        assert result.verdict == "exhausted"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        ("helping 2 1x2 locked", "exhausted"),
        ("helping 2 2x1 locked", "deadlock"),
        ("helping 2 2x2 locked", "deadlock"),
        ("helping 2 3x2 locked", "deadlock"),
        ("helping 2 2x1 shape", "exhausted"),
        ("worker-guard 2 2x1 locked", "exhausted"),
        ("context 2 3x2 locked", "exhausted"),
    ],
)
def test_the_search_agrees_with_what_llvm_22_and_23_did(case, verdict):
    runtime, workers, shape, workload = case.split()
    assert can_hang(runtime, int(workers), parse_shape(shape), workload == "locked") == (
        verdict == "deadlock"
    )
    assert explore(*case.split(), prune=runtime != "context").verdict == verdict
