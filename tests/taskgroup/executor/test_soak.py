"""Random task graphs; see soak.py."""

import pytest

from tests.support import ROOT, python
from tests.taskgroup.executor.soak import Graph
from tests.taskgroup.executor.support import sample


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_random_graphs_on_real_threads(count):
    done = python("-m", "tests.taskgroup.executor.soak", 0, count, cwd=ROOT, timeout=290)
    assert done.stdout == f"{count} graphs passed\n", done.stderr


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [5, pytest.param(200, marks=pytest.mark.slow)])
def test_random_graphs_on_random_schedules(count):
    for seed in range(count):
        graph = Graph(seed, max_depth=3, max_roots=4)
        print(f"{seed=}")
        sample(graph.run, 5, strategy="pct", seed=seed)
