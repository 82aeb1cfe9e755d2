"""The wait-for graph, against a model that lets every node move that can."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from repro._support import WaitGraph

NODES = range(6)
all_waits = st.dictionaries(
    st.sampled_from(NODES),
    st.tuples(st.sampled_from([all, any]), st.lists(st.sampled_from(NODES), max_size=3)),
    min_size=3,
)


def graph_of(waits):
    graph = WaitGraph()
    for node, (needs, providers) in waits.items():
        (graph.wait_for_all if needs is all else graph.wait_for_any)(node, providers)
    return graph


def never_move(waits, among):
    stuck = set(among)
    for _ in NODES:
        stuck -= {n for n in stuck if waits[n][0](p not in stuck for p in waits[n][1])}
    return stuck


@settings(max_examples=100)
@given(all_waits)
def test_stuck_nodes_and_their_causes(waits):
    graph = graph_of(waits)
    assert graph.stuck() == never_move(waits, waits)
    deadlocks = [set(nodes) for nodes in graph.deadlocks()]
    assert all(a.isdisjoint(b) for a, b in combinations(deadlocks, 2))
    for nodes in deadlocks:
        assert never_move(waits, nodes) == nodes
        assert all(graph.cycle(n, nodes) or not waits[n][1] for n in nodes)
    assert not never_move(waits, set(waits).difference(*deadlocks))


def test_a_cycle_that_also_waits_for_another_is_a_cause_only_with_an_and_wait():
    waits = {"c": (all, "c"), "a": (all, "bc"), "b": (all, "a"), "d": (any, "a")}
    assert graph_of(waits).deadlocks() == [("c",), ("a", "b")]
    assert graph_of({**waits, "a": (any, "bc")}).deadlocks() == [("c",)]


def test_a_long_cycle_needs_no_recursion():
    graph = graph_of({n: (any, [(n + 1) % 2000]) for n in range(2000)})
    assert graph.deadlocks() == [graph.cycle(0)] == [tuple(range(2000))]
    assert graph.reachable([7]) == graph.stuck()
