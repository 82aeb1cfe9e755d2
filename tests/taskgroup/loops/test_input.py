import itertools
import sqlite3
import threading
import types
import weakref
from collections import deque

import pytest

from taskgroup import Context, parallel_for, parallel_imap, parallel_map, parallel_reduce
from taskgroup._loops import stream
from tests.taskgroup.loops.tools import Boom, boom, every_loop, notes, reached, until


class Backwards(list):
    def __iter__(self):
        return reversed(self[:])


class OnlyIndexed:
    def __getitem__(self, index):
        return [5, 6, 7][index]


@pytest.mark.parametrize(
    "items",
    ["abc", b"ab", {3: 4, 1: 2}, {1, 2}, (1, 2), range(9, 0, -2), Backwards([1, 2]), OnlyIndexed()],
    ids=lambda items: type(items).__name__,
)
def test_any_iterable(items):
    assert parallel_map(repr, items) == [repr(item) for item in items]


def test_a_range_too_long_for_len():
    with pytest.raises(Boom):
        parallel_for(boom, range(10**30))


@every_loop
def test_a_sqlite_cursor_is_read_on_the_calling_thread(loop):
    database = sqlite3.connect(":memory:")
    rows = database.execute(
        "with recursive n(x) as (select 0 union all select x + 1 from n limit 3000) select * from n"
    )
    assert loop(lambda row: row[0], rows) == list(range(3000))
    database.close()


def test_an_item_starts_before_the_next_is_read():
    started = [threading.Event() for _ in range(3)]

    def slow_input():
        for index, event in enumerate(started):
            yield index
            reached(event)

    assert parallel_map(lambda i: started[i].set() or i, slow_input()) == [0, 1, 2]


class Row:
    pass


@pytest.mark.parametrize(
    "run",
    [
        parallel_for,
        lambda fn, rows: parallel_reduce(fn, rows, combine=lambda a, b: a, initial=None),
        lambda fn, rows: sum(1 for _ in parallel_imap(fn, rows)),
    ],
    ids=["for", "reduce", "imap"],
)
def test_few_items_are_alive_however_long_the_input(run):
    alive, most = set(), 0

    def rows():
        nonlocal most
        for _ in range(10_000):
            row = Row()
            alive.add(weakref.ref(row, alive.discard))
            most = max(most, len(alive))
            yield row

    run(lambda row: row, rows())
    assert 0 < most < 1500


def test_read_ahead_stops_while_the_items_are_stuck():
    main, release, read, seen = threading.current_thread(), threading.Event(), [], []

    def body(_):
        if threading.current_thread() is main:  # so it has stopped reading
            seen.append(len(read))
            release.set()
        reached(release)

    parallel_for(body, (read.append(x) for x in range(5000)))
    assert seen[0] <= 70


@every_loop
def test_an_input_that_raises_does_so_after_its_earlier_items_ran(loop):
    def rows():
        yield from range(300)
        raise OSError("truncated")

    for errors in ("raise", "collect", "return"):
        ran = []
        with pytest.raises(OSError, match="truncated") as caught:
            loop(ran.append, rows(), errors=errors)
        assert sorted(ran) == list(range(300))
        assert "the input" in notes(caught.value)


def test_an_earlier_items_failure_outranks_the_inputs():
    input_failed = threading.Event()

    def rows():
        yield 0
        input_failed.set()
        raise OSError("truncated")

    with pytest.raises(Boom) as caught:
        parallel_for(lambda x: reached(input_failed) or boom(), rows())
    assert "OSError: truncated" in notes(caught.value)


@every_loop
@pytest.mark.parametrize("workers", [1, 2, 4])
def test_an_input_may_run_loops_of_its_own(loop, workers):
    with Context(workers):
        rows = (sum(parallel_map(abs, range(n))) for n in range(2, 40))
        assert loop(abs, parallel_imap(abs, rows)) == [sum(range(n)) for n in range(2, 40)]


def test_a_failure_stops_an_endless_input():
    with pytest.raises(Boom):
        parallel_for(lambda x: x == 50 and boom(), itertools.count())


def test_one_worker_reads_and_runs_in_turn_like_the_plain_loop():
    log = []
    with Context(1):
        parallel_for(lambda x: log.append(("run", x)), (log.append(("read", x)) or x for x in "ab"))
    assert log == [("read", "a"), ("run", "a"), ("read", "b"), ("run", "b")]


def test_a_list_that_changes_size_is_reported():
    items = [1, 2, 3]
    with pytest.raises(RuntimeError, match="changed size"):
        parallel_for(lambda x: x == 1 and items.append(4), items)


def test_slow_items_are_read_only_a_few_ahead(monkeypatch):
    ended, ahead = [], []
    clock = types.SimpleNamespace(perf_counter=lambda: 0.002 * len(ended))  # for each item
    clock.monotonic = clock.perf_counter
    monkeypatch.setattr(stream, "time", clock)
    monkeypatch.setattr("taskgroup._loops.loop.time", clock)

    def source():
        for index in range(200):
            ahead.append(index - len(ended))
            yield index

    with Context(2):
        parallel_for(ended.append, source())
    assert max(ahead) <= 64


@pytest.mark.parametrize("kind", [set, frozenset, deque, dict.fromkeys])
def test_a_slow_item_on_the_caller_holds_up_no_other_item_of_a_collection(kind):
    ran, slow = [], []

    def body(item):
        if threading.current_thread() is not threading.main_thread():
            until(lambda: slow)
        elif not slow:
            slow.append(item)
            until(lambda: len(ran) == 499)
        ran.append(item)
        return item

    items = kind(range(500))
    assert parallel_map(body, items) == list(items)
