import operator
import random
import threading

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from taskgroup import llvm

EDGES = [0, 1, 2, 1023, 1024, 1025, 2047, 2048, 2049]
GUARDS = ["unguarded", "buggy", "fixed", "worker-guard", "helping"]
sizes = st.integers(0, 40)
setups = st.fixed_dictionaries({"workers": st.integers(1, 4), "guard": st.sampled_from(GUARDS)})


def with_chunk_edges(test):
    for index, n in enumerate(EDGES):
        test = example(n=n, setup={"workers": 2, "guard": GUARDS[index % len(GUARDS)]})(test)
    return settings(max_examples=20)(given(n=sizes, setup=setups)(test))


@with_chunk_edges
def test_for_each_n_runs_each_index_once(n, setup):
    ran = []
    with llvm.configure(**setup):
        llvm.parallel_for_each_n(-3, n - 3, ran.append)
    assert sorted(ran) == list(range(-3, n - 3))


@with_chunk_edges
def test_for_each_runs_each_item_of_an_iterator_once(n, setup):
    ran = []
    with llvm.configure(**setup):
        llvm.parallel_for_each(map(str, range(n)), ran.append)
    assert sorted(ran, key=int) == list(map(str, range(n)))


@with_chunk_edges
def test_transform_reduce_folds_in_input_order(n, setup):
    with llvm.configure(**setup):
        joined = llvm.parallel_transform_reduce(range(n), "", operator.add, "{},".format)
    assert joined == "".join(f"{i}," for i in range(n))


@with_chunk_edges
def test_for_each_error_visits_all_and_joins_in_order(n, setup):
    ran, found = [], []

    def check(i):
        ran.append(i)
        if i % 3 == 1:
            raise KeyError(i)
        return ValueError(i) if i % 3 == 2 else "not an error"

    with llvm.configure(**setup):
        try:
            llvm.parallel_for_each_error(range(n), check)
        except ExceptionGroup as group:
            found = [error.args[0] for error in group.exceptions]
    assert sorted(ran) == list(range(n))
    assert found == [i for i in range(n) if i % 3]


@with_chunk_edges
def test_sort_agrees_with_sorted(n, setup):
    items = random.Random(n).choices(range(n // 2 + 1), k=n)
    expected = sorted(items)
    with llvm.configure(**setup):
        llvm.parallel_sort(items)
    assert items == expected


@pytest.mark.parametrize(
    "items",
    [range(9000), range(9000, 0, -1), [7] * 9000, [*range(4500), *range(4500, 0, -1)]],
    ids=["sorted", "reversed", "equal", "organ-pipe"],
)
def test_sort_on_quicksorts_hard_cases(items):
    items = list(items)
    expected = sorted(items, reverse=True)
    with llvm.configure(workers=3):
        llvm.parallel_sort(items, key=operator.neg)
    assert items == expected


@pytest.mark.parametrize(("n", "threads"), [(1023, 1), (1024, 2)])
def test_sort_uses_a_worker_from_1024_items(n, threads):
    seen = set()
    with llvm.configure(workers=2):
        llvm.parallel_sort(list(range(n)), key=lambda i: seen.add(threading.get_ident()) or i)
    assert len(seen) == threads


def test_a_failed_sort_loses_no_item():
    items = [*range(3000), "odd one out", *range(3000)]
    before = sorted(items, key=str)
    with llvm.configure(workers=2), pytest.raises(TypeError):
        llvm.parallel_sort(items)
    assert sorted(items, key=str) == before


def test_sort_needs_a_list():
    with pytest.raises(TypeError, match="not a tuple"):
        llvm.parallel_sort((2, 1))


@pytest.mark.parametrize(("n", "tasks"), [(0, 1), (5, 5), (1024, 1024), (2049, 1024)])
def test_each_reduce_task_starts_from_the_initial_value(n, tasks):
    with llvm.configure(workers=2):
        assert llvm.parallel_transform_reduce(range(n), 1, operator.add, lambda _: 0) == tasks


@pytest.mark.parametrize(
    ("guard", "n", "on_caller"),
    [
        ("unguarded", 3, [2]),
        ("buggy", 1, [0]),
        ("buggy", 2047, [2046]),
        ("fixed", 2048, [2046, 2047]),
        ("fixed", 2049, [2048]),
        ("worker-guard", 1, []),
        ("worker-guard", 3, []),
    ],
)
def test_who_runs_the_last_chunk(guard, n, on_caller):
    where = {}
    with llvm.configure(workers=2, guard=guard):
        llvm.parallel_for_each_n(0, n, lambda i: where.update({i: threading.get_ident()}))
    assert [i for i in range(n) if where[i] == threading.get_ident()] == on_caller


LOOPS = [
    lambda n, body: llvm.parallel_for_each_n(0, n, body),
    lambda n, body: llvm.parallel_for_each(range(n), body),
    lambda n, body: llvm.parallel_for_each_error(range(n), body),
    lambda n, body: llvm.parallel_transform_reduce(range(n), None, lambda a, b: None, body),
]
trees = st.recursive(st.just([]), lambda inner: st.lists(inner, max_size=4), max_leaves=25)


@given(trees, st.integers(1, 4), st.sampled_from(["fixed", "worker-guard"]), st.integers(0, 3))
@example([[[]] * n for n in (0, 1, 1024, 2047, 2049)], 2, "fixed", 0)
def test_nested_algorithms_give_what_plain_loops_give(tree, workers, guard, first):
    def walk(node, path, loops, sort, out):
        numbers = [len(child) for child in node]
        sort(numbers)
        out.append((path, numbers))
        loop = loops[(first + len(path)) % len(loops)]
        loop(len(node), lambda i: walk(node[i], (*path, i), loops, sort, out))

    expected, found = [], []
    walk(tree, (), [lambda n, body: [body(i) for i in range(n)]], list.sort, expected)
    with llvm.configure(workers=workers, guard=guard):
        walk(tree, (), LOOPS, llvm.parallel_sort, found)
    assert sorted(found) == expected
