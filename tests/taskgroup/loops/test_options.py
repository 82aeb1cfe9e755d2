"""`workers=`, several iterables, and what a timeout keeps and reaches."""

import itertools
import operator
import threading

import pytest

from taskgroup import (
    Context,
    cancelled,
    parallel_for,
    parallel_imap,
    parallel_map,
    parallel_reduce,
    sleep,
)
from tests.taskgroup.loops.tools import Boom, boom, every_loop, meeting, notes, until


@every_loop
def test_workers_gives_the_loop_and_those_inside_it_threads_that_end_with_it(loop, context):
    meet = meeting(6)

    def outer(_):
        return parallel_map(lambda _: (meet(), threading.current_thread())[1], range(6))

    (threads,) = loop(outer, [0], workers=7)
    assert {thread for thread in threads if thread.is_alive()} <= {threading.current_thread()}
    assert context.statistics().loops == 0


@every_loop
def test_its_threads_end_after_a_failure_too(loop):
    meet, threads = meeting(2), []
    with pytest.raises(Boom):
        loop(
            lambda _: (threads.append(threading.current_thread()), meet(), boom()),
            [0, 1],
            workers=3,
        )
    assert {thread for thread in threads if thread.is_alive()} <= {threading.current_thread()}


@pytest.mark.parametrize("close", [True, False])
def test_an_imap_that_is_left_early_lets_its_threads_go(close):
    meet, main = meeting(3), threading.current_thread()

    def item(x):
        return x < 3 and (meet(), threading.current_thread())[1]

    results = parallel_imap(item, itertools.count(), workers=4)
    threads = set(itertools.islice(results, 3)) - {main}
    if close:
        results.close()
        assert not any(thread.is_alive() for thread in threads)
    del results
    until(lambda: not any(thread.is_alive() for thread in threads))


def test_workers_is_checked(context):
    with pytest.raises(TypeError, match="workers or context"):
        parallel_for(abs, [1], workers=2, context=context)
    with pytest.raises(ValueError, match="workers must be at least 1"):
        parallel_for(abs, [1], workers=0)


def test_workers_keeps_the_race_check_on(monkeypatch):
    checked = []
    monkeypatch.setattr("taskgroup._races.warn_about_races", lambda fn, _: checked.append(fn))
    with Context(2, check_races=True):
        parallel_for(pow, [1], [1], workers=2)
    assert checked == [pow]


@pytest.mark.parametrize("size", [0, 3, 6000])
@pytest.mark.parametrize("kind", [tuple, dict.fromkeys, iter, itertools.cycle])
def test_several_iterables_work_as_in_map(size, kind):
    def inputs():
        return range(size), kind(range(5, size + 9)), ["x"] * (size + 1)

    def row(*cells):
        return [cells]

    expected = list(map(row, *inputs()))
    assert parallel_map(row, *inputs()) == list(parallel_imap(row, *inputs())) == expected
    assert parallel_for(row, *inputs(), errors="return") == [None] * size
    total = parallel_reduce(row, *inputs(), combine=operator.add, initial=[])
    assert total == [cells for (cells,) in expected]


def test_errors_with_several_iterables():
    with pytest.raises(ZeroDivisionError, match="item 1 of the parallel loop over divmod"):
        parallel_map(divmod, [1, 1], [1, 0])
    with pytest.raises(TypeError, match="Pass options by keyword"):
        parallel_map(abs, [1], 8)
    second = [1, 2]
    with pytest.raises(RuntimeError, match="an input changed size"):
        parallel_for(lambda a, b: second.clear(), [1, 2], second)


@pytest.mark.parametrize("kind", [list, iter])
@pytest.mark.parametrize("late", [0, 3, 3000])
def test_a_timeout_keeps_the_results_that_were_in_time(kind, late, clock):
    def item(x):
        if x == late:
            clock.now = 10
            return "half a result"
        return None if x % 2 else x

    with Context(1), pytest.raises(TimeoutError) as caught:
        parallel_map(item, kind(range(5000)), timeout=5)
    assert caught.value.results == {x: None if x % 2 else x for x in range(late)}


def test_those_results_may_have_gaps_and_returned_errors(clock):
    def item(x):
        if x == 0:
            until(cancelled)
        elif x == 3:
            clock.now = 10
        return 1 / (x - 1)

    with Context(2), pytest.raises(TimeoutError) as caught:
        parallel_map(item, range(9), timeout=5, errors="return")
    assert {i: type(r) for i, r in caught.value.results.items()} == {1: ZeroDivisionError, 2: float}


INPUTS = {
    "loop": lambda: (parallel_for(sleep, [1000] * 9) for _ in range(2)),
    "imap": lambda: parallel_imap(sleep, [1000] * 9),
    "sleep": lambda: map(sleep, [1000]),
    "polling": lambda: (until(cancelled) for _ in range(2)),
}


@pytest.mark.parametrize("loop", [parallel_map, parallel_imap])
@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_a_timeout_reaches_what_the_input_runs(loop, make):
    with pytest.raises(TimeoutError) as caught:
        list(loop(repr, make(), timeout=0.01))
    assert notes(caught.value) == ""


def test_an_input_that_outlives_the_loop_is_free_of_its_timeout(clock):
    stream = parallel_imap(lambda x: parallel_map(abs, [x])[0], range(99))
    assert parallel_map(abs, itertools.islice(stream, 3), timeout=5) == [0, 1, 2]
    clock.now = 10
    assert list(stream) == list(range(3, 99))


def test_an_input_goes_on_after_a_loop_whose_own_items_were_late(clock):
    stream = parallel_imap(abs, range(9))
    with Context(1), pytest.raises(TimeoutError):
        parallel_for(lambda _: setattr(clock, "now", 10), stream, timeout=5)
    assert list(stream) == list(range(1, 9))
