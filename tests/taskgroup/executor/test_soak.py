"""Random task graphs and programs; see soak.py and differential.py."""

import pytest

from tests.support import ROOT, python
from tests.taskgroup.executor.differential import FAULTS, compare
from tests.taskgroup.executor.soak import Graph
from tests.taskgroup.executor.support import sample


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [20, pytest.param(400, marks=pytest.mark.slow)])
def test_random_graphs_on_real_threads(count):
    done = python("-m", "tests.taskgroup.executor.soak", 0, count, cwd=ROOT, timeout=290)
    assert done.stdout == f"{count} graphs passed\n", done.stderr


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_random_graphs_on_random_schedules(count):
    for seed in range(count):
        graph = Graph(seed, max_depth=3, max_roots=4)
        print(f"{seed=}")
        sample(graph.run, 5, strategy="pct", seed=seed)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [4, pytest.param(50, marks=pytest.mark.slow)])
def test_what_finishes_on_the_standard_class_finishes_the_same_on_ours(count):
    verdicts = {seed: compare(seed, schedules=2) for seed in range(count)}
    assert not {seed: verdict for seed, verdict in verdicts.items() if verdict in FAULTS}
    assert "same" in verdicts.values()
