import itertools
import threading
import time

import pytest

from taskgroup import Context, parallel_imap
from taskgroup._loops.window import Window
from tests.taskgroup.loops.tools import Boom, boom, meeting, notes, reached, until, until_cancelled

both_orders = pytest.mark.parametrize("ordered", [True, False])


@both_orders
def test_endless_input_is_read_no_further_than_the_buffer(ordered):
    read = []
    items = (read.append(x) or x for x in itertools.count())
    with parallel_imap(abs, items, buffersize=5, ordered=ordered) as results:
        assert read == []
        for taken, _ in enumerate(itertools.islice(results, 500)):
            assert len(read) <= taken + 5
    assert taken == 499


def stuck_after_the_first(started, ended):
    meet = meeting(2)

    def body(x):
        if x < 2:
            meet()
        if x:
            started.append(x)
            until_cancelled()
            ended.append(x)

    return body


def test_closing_cancels_the_running_items_and_waits_for_them():
    started, ended = [], []
    results = parallel_imap(stuck_after_the_first(started, ended), itertools.count())
    next(results)
    until(lambda: started)
    results.close()
    assert sorted(ended) == sorted(started)
    assert len(started) <= 3
    assert list(results) == []
    results.close()


def test_dropping_cancels_the_running_items(context):
    started, ended = [], []
    for _ in parallel_imap(stuck_after_the_first(started, ended), itertools.count()):
        until(lambda: started)
        break
    assert context.statistics().active == 0
    until(lambda: context.statistics().idle == context.statistics().threads)
    assert sorted(ended) == sorted(started)


def test_closing_the_context_cancels_it_and_says_so():
    with Context(3):
        results = parallel_imap(stuck_after_the_first([], []), itertools.count())
        next(results)
    with pytest.raises(RuntimeError, match="context was closed"):
        next(results)


def test_an_item_may_close_its_own_loop():
    closed, go = threading.Event(), threading.Event()

    def body(x):
        if x:
            reached(go)
            results.close()
            closed.set()

    results = parallel_imap(body, range(2))
    next(results)
    go.set()
    reached(closed)
    assert list(results) == []


def test_the_ordered_consumer_runs_only_the_item_that_it_needs():
    ran = []
    with Context(1):
        for x in parallel_imap(lambda x: ran.append(x) or x, range(20), buffersize=8):
            assert ran == list(range(x + 1))
    assert len(ran) == 20


def test_unordered_results_come_as_they_are_ready():
    started, seen = threading.Event(), threading.Event()

    def items():
        yield 0
        reached(started)  # on a worker: while none is idle, the consumer may take an item itself
        yield 1

    results = parallel_imap(
        lambda x: x or started.set() or reached(seen) or 0, items(), ordered=False
    )
    assert next(results) == 1
    seen.set()
    assert list(results) == [0]


@both_orders
def test_results_below_a_failure_come_before_it(ordered):
    got = []
    with pytest.raises(Boom):
        got.extend(parallel_imap(lambda x: boom() if x == 40 else x, range(99), ordered=ordered))
    assert sorted(got)[:40] == list(range(40))
    assert not ordered or len(got) == 40


def test_stop_iteration_in_an_item_does_not_end_the_results_quietly():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(parallel_imap(next, [iter(())]))


def test_failures_that_collect_passed_over_are_raised_on_closing():
    def odd_fails(x):
        return boom(x) if x % 2 else x

    results = parallel_imap(odd_fails, range(99), errors="collect")
    assert [next(results), next(results)] == [0, 2]
    with pytest.raises(ExceptionGroup) as caught:
        results.close()
    assert [error.args for error in caught.value.exceptions] == [(1,)]

    with pytest.raises(KeyError) as raised:  # noqa: SIM117
        with parallel_imap(odd_fails, [1, 2], errors="collect") as results:
            raise KeyError(next(results))
    assert "Boom: 1" in notes(raised.value)


def test_dropping_it_with_collected_failures_warns():
    results = parallel_imap(lambda x: x or boom(), range(9), errors="collect")
    assert next(results) == 1
    with pytest.warns(RuntimeWarning, match="item 0 .* failed"):
        del results


def test_a_timeout_after_the_last_result_is_no_error(monkeypatch):
    results = parallel_imap(abs, range(1), timeout=1000)
    assert next(results) == 0
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 2000)
    assert list(results) == []


def test_a_large_buffer_is_not_searched_anew_for_each_item(monkeypatch):
    looks, init = [], Window.__init__

    class Counting(dict):
        def __contains__(self, index):
            looks.append(1)
            return super().__contains__(index)

        def copy(self):
            looks.append(len(self))
            return super().copy()

    monkeypatch.setattr(
        Window,
        "__init__",
        lambda self, *args: init(self, *args) or setattr(self, "waiting", Counting()),
    )
    ran = []
    with Context(2), parallel_imap(ran.append, range(1000), buffersize=1000) as results:
        next(results)
        until(lambda: len(ran) == 1000)
    assert 0 < sum(looks) < 10_000
