"""The guarantees again, on the paths that quick items take. Here every item counts as quick."""

import gc
import itertools
import operator
import threading
import types
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskgroup import (
    Context,
    emit,
    ordered_diagnostics,
    parallel_for,
    parallel_imap,
    parallel_map,
    parallel_reduce,
)
from taskgroup._loops import chunks, indexed, stream
from taskgroup._loops import loop as loop_module
from taskgroup._loops.reduce import Reduction
from tests.taskgroup.loops.tools import LOOPS, Boom, boom, every_loop, meeting, notes, until


@pytest.fixture(autouse=True)
def all_quick(monkeypatch):
    for module in (indexed, stream):
        monkeypatch.setattr(module, "QUICK_ITEM_SECONDS", 0.01)
    monkeypatch.setattr(stream, "_QUICK_TURN_SECONDS", 1)


class Bar:
    def __init__(self):
        self.counts = []
        self.update = self.counts.append


@every_loop
@pytest.mark.parametrize("options", [{}, {"timeout": 1000}, {"limit": 3}], ids=str)
def test_slow_neighbours_spread_out_and_the_bar_counts_each_item_once(loop, options):
    meet, bar = meeting(2), Bar()

    def body(x):
        if x in (700, 701):
            meet()
        return x

    assert loop(body, range(1500), progress=bar, **options) == list(range(1500))
    assert sum(bar.counts) == 1500


@pytest.mark.parametrize("kind", [list, iter])
def test_the_bar_is_told_in_batches_but_not_held_back_by_a_slow_item(kind):
    bar = Bar()
    body = lambda x: x == 2000 and until(lambda: sum(bar.counts) >= 2000)  # noqa: E731
    parallel_for(body, kind(range(2001)), progress=bar)
    with Context(1):
        parallel_for(abs, range(2000), progress=bar)
    assert sum(bar.counts) == 4001
    assert max(bar.counts) > 1


@every_loop
def test_failures_and_diagnostics_keep_their_indexes(loop):
    def rows():
        for x in range(1500):
            if x % 400 == 0:
                emit(f"read {x}")
            yield x

    def body(x):
        if x % 400 == 0:
            emit(x)
        return boom(x) if x in (1000, 1001) else x

    with ordered_diagnostics() as found, pytest.raises(Boom) as caught:
        loop(body, rows())
    assert "raised by item 1000 " in notes(caught.value)
    assert found == ["read 0", 0, "read 400", 400, "read 800", 800]


@pytest.mark.parametrize("kind", [list, iter])
@pytest.mark.parametrize("loop", [parallel_map, parallel_imap])
def test_a_key_error_is_an_items_failure_like_any_other(loop, kind):
    table = {x: x for x in range(2000) if x % 300}
    results = loop(table.__getitem__, kind(range(2000)), errors="return")
    assert [type(each) for each in results] == [int if x % 300 else KeyError for x in range(2000)]


def test_a_reduction_holds_few_values_once_its_items_turn_slow(monkeypatch):
    alive, most, clock = [], [], types.SimpleNamespace(monotonic=lambda: len(most))
    monkeypatch.setattr(chunks, "time", clock)

    def body(x):
        if x >= 1000:
            alive.append(x)
            most.append(len(alive))
        return x >= 1000

    def combine(a, b):
        return alive.pop() if a and b else a or b

    with Context(1):
        parallel_reduce(body, range(3000), combine=combine, initial=False)
    assert max(most) < 50


def test_an_input_that_waits_for_its_last_item_to_run():
    ran = set()

    def rows():
        for x in range(1000):
            yield x
            if x in (500, 900):
                until(lambda x=x: x in ran)

    parallel_for(ran.add, rows())


def test_workers_run_ahead_of_a_consumer_that_pauses_but_no_further():
    read, ran = [], []
    with parallel_imap(ran.append, (read.append(x) for x in itertools.count()), buffersize=9) as it:
        for taken in range(500):
            next(it)
            assert len(read) <= taken + 9
        until(lambda: len(ran) == len(read) > 500)


def test_another_thread_may_take_over_the_consuming():
    results, rest = parallel_imap(lambda x: parallel_map(abs, [x])[0], range(600)), []
    assert list(itertools.islice(results, 300)) == list(range(300))
    other = threading.Thread(target=rest.extend, args=(results,))
    other.start()
    other.join()
    assert rest == list(range(300, 600))


@pytest.mark.parametrize("name", ["map-iterator", "imap"])
def test_a_timeout_stops_them_at_once(name, clock):
    ran = []
    with Context(2), pytest.raises(TimeoutError):
        LOOPS[name](
            lambda x: (x == 900 and setattr(clock, "now", 9)) or ran.append(x),
            range(9999),
            timeout=5,
        )
    assert 900 in ran and len(ran) < 2000


@pytest.mark.parametrize("taken", [1, 100])
@pytest.mark.parametrize("workers", [1, 4])
def test_an_object_that_holds_an_imap_of_its_own_method_is_collected(taken, workers):
    class Reader:
        def __init__(self):
            self.rows = parallel_imap(self.load, range(1000), buffersize=8)

        def load(self, row):
            return row

    with Context(workers) as context:
        reader = Reader()
        assert len(list(itertools.islice(reader.rows, taken))) == taken
        ref = weakref.ref(reader)
        del reader
        until(lambda: gc.collect() is None or (ref() is None and not context.statistics().active))


@given(st.lists(st.integers(1, 40), max_size=6), st.randoms())
def test_runs_of_results_make_the_same_tree_as_single_ones(lengths, random):
    whole, single = Reduction(lambda *pair: pair), Reduction(lambda *pair: pair)
    runs = list(itertools.pairwise([0, *itertools.accumulate(lengths)]))
    random.shuffle(runs)
    for start, end in runs:
        whole.add_run(start, list(range(start, end)), None)
    for index in range(sum(lengths)):
        single[index] = index
    assert whole.total(None) == single.total(None)


@pytest.mark.parametrize("error", [Boom, StopIteration, KeyError])
def test_a_combine_that_fails_in_a_chunk_fails_the_loop(error):
    def combine(a, b):
        if a == 1000:
            raise error
        return max(a, b)

    with pytest.raises(error):
        parallel_reduce(operator.pos, range(3000), combine=combine, initial=0, errors="return")


def test_a_combine_that_fails_in_a_chunk_does_so_at_its_own_index():
    def combine(a, b):
        return boom(b) if b % 100 == 99 else 0

    def reduce(**options):
        parallel_reduce(lambda x: emit(x) or x, range(2000), combine=combine, initial=0, **options)

    with Context(1), ordered_diagnostics(), pytest.raises(ExceptionGroup) as group:
        reduce(errors="collect")
    assert [error.args[0] for error in group.value.exceptions] == list(range(99, 2000, 100))
    with Context(1), ordered_diagnostics() as found, pytest.raises(Boom, match="by item 99 "):
        reduce()
    assert found == list(range(100))


def test_a_reader_goes_solo_though_some_items_take_a_little_longer():
    loop = types.SimpleNamespace(quick_items=0)
    for index in range(100):
        stream.StreamLoop._count_quick(loop, 0.03 if index % 16 == 15 else 0.001)
    assert loop.quick_items >= stream._QUICK_ITEMS
    stream.StreamLoop._count_quick(loop, 1)
    assert loop.quick_items == 0


@pytest.mark.parametrize("name", ["map-iterator", "imap"])
def test_slow_items_still_spread_out_under_a_frozen_clock(name, monkeypatch):
    frozen = types.SimpleNamespace(monotonic=lambda: 0.0, perf_counter=lambda: 0.0)
    for module in (stream, loop_module):
        monkeypatch.setattr(module, "time", frozen)
    meet = meeting(2)
    assert len(LOOPS[name](lambda x: x in (200, 201) and meet(), range(300))) == 300
