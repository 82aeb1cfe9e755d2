import functools
import math
import operator
import random
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskgroup import Context, parallel_for, parallel_map, parallel_reduce
from tests.taskgroup.loops.tools import LOOPS, every_loop, meeting, reached


@every_loop
@pytest.mark.parametrize("size", [0, 1, 255, 256, 257, 1024, 2047, 2049, 4353])
def test_every_item_runs_once_and_results_keep_their_order(loop, size):
    ran = []
    assert loop(lambda x: ran.append(x) or -x, range(size)) == [-x for x in range(size)]
    assert sorted(ran) == list(range(size))


@given(
    levels=st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 3, 5, 1024, 2047, 2049]), st.sampled_from(list(LOOPS))),
        min_size=1,
        max_size=4,
    ).filter(lambda levels: math.prod(size or 1 for size, _ in levels) < 4200),
    workers=st.integers(1, 5),
)
def test_nested_loops_give_what_plain_loops_give(levels, workers):
    def nest(path, ran, parallel):
        ran.append(path)
        if len(path) == len(levels):
            return path
        size, kind = levels[len(path)]
        loop = LOOPS[kind] if parallel else map
        return list(loop(lambda i: nest((*path, i), ran, parallel), range(size)))

    ran, plain = [], []
    with Context(workers):
        assert nest((), ran, True) == nest((), plain, False)
    assert Counter(ran) == Counter(plain)


@every_loop
def test_items_really_run_together(loop):
    assert sorted(loop(meeting(4), range(4))) == [0, 1, 2, 3]


@pytest.mark.parametrize("first", [0, 250, 300, 5000, 19_996])
@pytest.mark.parametrize("run", [parallel_for, parallel_map])
def test_slow_neighbours_amid_quick_items_still_spread_out(run, first):
    meet, ran = meeting(4), []

    def body(x):
        ran.append(x)
        if first <= x < first + 4:
            meet()
        return x

    assert run(body, range(20_000)) in (None, list(range(20_000)))
    assert sorted(ran) == list(range(20_000))


def test_results_keep_their_order_when_items_finish_backwards():
    done = [threading.Event() for _ in range(5)]
    done[4].set()

    def body(x):
        reached(done[x + 1])
        done[x].set()
        return x

    assert parallel_map(body, range(4)) == [0, 1, 2, 3]


def test_reduce_needs_no_commutativity_and_uses_initial_once():
    total = parallel_reduce(str, range(1000), combine=operator.add, initial="<")
    assert total == "<" + "".join(map(str, range(1000)))
    assert parallel_reduce(str, [], combine=operator.add, initial="<") == "<"


def test_reduce_gives_the_same_bits_for_any_workers_and_any_input():
    rng = random.Random(1)
    numbers = [rng.uniform(-1, 1) * 10 ** rng.randint(-9, 9) for _ in range(3001)]
    totals = set()
    for workers in (1, 2, 3, 7):
        with Context(workers):
            for items in (numbers, iter(numbers)):
                totals.add(parallel_reduce(float, items, combine=operator.add, initial=0.0).hex())
    assert len(totals) == 1
    assert functools.reduce(operator.add, numbers).hex() not in totals  # so grouping does matter


@pytest.mark.parametrize("size", [65_536, 65_537, 200_001])
def test_a_map_larger_than_its_first_room_for_results(size):
    assert parallel_map(operator.neg, range(size)) == list(range(0, -size, -1))


def test_a_vast_map_that_fails_early_needs_no_room_for_the_rest():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda x: 1 / (x - 9), range(10**15))
