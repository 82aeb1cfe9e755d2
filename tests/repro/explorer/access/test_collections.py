"""A finalizer that the garbage collector runs in the middle of its own thread's work."""

import gc
import inspect
import linecache
import threading
import weakref
from unittest import mock

import pytest

import repro
from tests.repro.explorer.classics import together


class Cycle:
    def __init__(self, finalize=None):
        self.finalize, self.cycle = finalize, self

    def __del__(self):
        if self.finalize is not None:
            self.finalize()


def by_del(cache, key):
    Cycle(lambda: cache.pop(key, None))


def by_finalize(cache, key):
    def cycle():
        return cycle

    weakref.finalize(cycle, lambda: cache.pop(key, None))


def by_finalize_with_a_builtin(cache, key):
    def cycle():
        return cycle

    weakref.finalize(cycle, cache.pop, key, None)


def look_up_each(cache):
    return [cache[key] for key in list(cache)]


def iterate(cache):
    for _ in cache:
        pass


def look_up_each_with_a_default(cache):
    return [cache.get(key) for key in list(cache)]


def then_safely(cache):
    look_up_each(cache)
    look_up_each_with_a_default(cache)


def then_without_the_collector(cache):
    look_up_each(cache)
    gc.disable()
    look_up_each(cache)


def with_cache(use, evict=by_del):
    def program():
        cache = {"kept": 1, "evicted": 2}
        evict(cache, "evicted")
        use(cache)

    return program


@pytest.mark.parametrize("evict", [by_del, by_finalize, by_finalize_with_a_builtin])
@pytest.mark.parametrize(("use", "error"), [(look_up_each, KeyError), (iterate, RuntimeError)])
def test_a_finalizer_that_changes_a_dict_in_use_is_found_and_replays(evict, use, error):
    program = with_cache(use, evict)
    result = repro.explore(program)
    assert isinstance(result.error, error), result.explain()
    assert isinstance(repro.replay(program, result.schedule).error, error)


@pytest.mark.parametrize("use", [then_safely, then_without_the_collector])
def test_a_later_use_that_is_safe_does_not_hide_it(use):
    assert isinstance(repro.explore(with_cache(use)).error, KeyError)


def test_the_report_gives_the_line_of_the_collection():
    report = repro.explore(with_cache(iterate)).explain()
    assert "the garbage collector runs" in report
    assert "for _ in cache:" in report[: report.index("Traceback")]


def test_it_is_found_on_a_worker():
    result = repro.explore(lambda: together(with_cache(look_up_each), int))
    assert isinstance(result.error, KeyError), result.explain()


def test_a_reentrant_lock_does_not_keep_the_finalizer_out():
    def program():
        lock, leases = threading.RLock(), {"kept", "dropped"}

        def give_back():
            with lock:
                leases.remove("dropped")

        Cycle(give_back)
        with lock:
            iterate(leases)

    assert isinstance(repro.explore(program).error, RuntimeError)


@pytest.mark.slow
def test_it_is_found_where_the_program_collects_the_garbage_itself_in_the_end():
    def program():
        with_cache(look_up_each)()
        gc.collect()

    assert isinstance(repro.explore(program).error, KeyError)


def test_an_attribute_of_an_object_that_ends_as_garbage_too():
    class Holder:
        value = "text"

    def program():
        holder = Holder()
        Cycle(lambda: setattr(holder, "value", None))
        if holder.value is not None and callable(len):
            holder.value.upper()

    assert isinstance(repro.explore(program).error, AttributeError)


@pytest.mark.parametrize(
    "refer", [weakref.ref, lambda target, forget: weakref.WeakMethod(target.receive, forget)]
)
def test_a_weak_reference_that_ends_as_garbage_too(refer):
    class Receiver:
        def __init__(self):
            self.cycle = self

        def receive(self):
            pass

    class Signal:
        def __init__(self):
            self.receivers = set()

        def connect(self, receiver):
            self.receivers.add(refer(receiver, self.forget))

        def forget(self, reference):
            self.receivers.discard(reference)

    def program():
        signal, kept = Signal(), Receiver()
        signal.connect(kept)
        signal.connect(Receiver())
        iterate(signal.receivers)

    assert isinstance(repro.explore(program).error, RuntimeError)


@pytest.mark.skipif(
    "filenames = list(cache.keys())" not in inspect.getsource(linecache.checkcache),
    reason="this Python has mended linecache",
)
def test_linecache_loses_an_entry_while_it_checks_them():
    def program():
        linecache.clearcache()
        linecache.cache["<made>"] = (0, None, [], "<made>")
        by_finalize(linecache.cache, "<made>")
        linecache.checkcache()

    assert isinstance(repro.explore(program).error, KeyError)


def without_the_collector(cache):
    gc.disable()
    look_up_each(cache)
    gc.enable()


@pytest.mark.parametrize("use", [look_up_each_with_a_default, without_the_collector])
def test_each_usual_cure_passes(use):
    result = repro.explore(with_cache(use))
    assert result.verdict == "exhausted", result.explain()


@pytest.mark.slow
def test_no_collection_falls_where_python_never_collects():
    class Counter:
        count = 0

        def add(self, number):
            self.count += number if number > 0 else -abs(number)

    def program():
        counter = Counter()
        for number in (1, -1, 1):
            Cycle(lambda: counter.add(-1))
            counter.add(number)
        gc.collect()
        assert counter.count == -2

    result = repro.explore(program)
    assert result.verdict == "exhausted", result.explain()


def test_a_callback_that_dies_with_its_object_fails_nothing():
    def program():
        lock, holder = threading.Lock(), Cycle()
        holder.reference = weakref.ref(holder, lambda dead: lock.acquire())
        lock.acquire()

    result = repro.explore(program)
    assert result.verdict == "exhausted", result.explain()


@pytest.mark.slow
def test_a_mock_and_a_loop_add_few_schedules():
    def program():
        connection, cache = mock.Mock(), {"evicted": 1}
        Cycle(lambda: (connection.close(), cache.clear()))
        connection.send(sum(len(cache) for _ in range(300)))

    result = repro.explore(program, max_schedules=100)
    assert result.verdict == "exhausted", result.explain()
    assert "before a thread uses what a finalizer touches" in " ".join(result.assumptions)


@pytest.mark.parametrize(
    "where", ["alone", "before threads", pytest.param("on a thread", marks=pytest.mark.slow)]
)
def test_a_long_program_gets_no_collection_points_and_says_so(where):
    def compute():
        table = {}
        for number in range(15_000):
            table[number] = str(number)

    def program():
        Cycle()
        together(compute) if where == "on a thread" else compute()
        if where == "before threads":
            together(int, int)

    result = repro.explore(program)
    assert result.verdict == "exhausted", result.explain()
    assert "not tried, as the program is too long" in " ".join(result.assumptions)
