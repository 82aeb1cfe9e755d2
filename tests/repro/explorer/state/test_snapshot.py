"""Every schedule starts from the same state, and callers keep what they gather."""

import array
import collections
import functools
import itertools
import logging.handlers
import os
import socket
import threading
import warnings

import pytest

import repro
from repro.explorer._state import snapshot
from tests.repro.explorer.classics import together

# Each defines `load()`, which gives what was stored or None, and `store(value)`.
CACHES = {
    "global": "value = None\ndef load(): return value\ndef store(new): global value; value = new",
    "dict": "d = {}\nload = lambda: d.get(0)\ndef store(new): d[0] = new",
    "class": "class C: pass\nload = lambda: vars(C).get('v')\ndef store(new): C.v = new",
    "slot": "class C: __slots__ = ['v']\nc = C()\nload = lambda: getattr(c, 'v', None)\n"
    "def store(new): c.v = new",
    "default": "def load(kept=[]): return kept[0] if kept else None\n"
    "def store(new): load.__defaults__[0].append(new)",
    "cell": "def make():\n v = None\n def store(new): nonlocal v; v = new\n"
    " return (lambda: v), store\nload, store = make()",
    "ordered": "import collections\nd = collections.OrderedDict(a=1)\nload = lambda: d.get(0)\n"
    "def store(new): d[0] = new; d.move_to_end('a')",
    "globals": "load = lambda: globals().get('X')\ndef store(new): globals()['X'] = new",
    "builtins": "import builtins\nload = lambda: getattr(builtins, 'X_', None)\n"
    "def store(new): builtins.X_ = new",
    "modules": "import sys\nload = lambda: sys.modules.get('x_')\n"
    "def store(new): sys.modules['x_'] = new",
    "context": "import contextvars\nv = contextvars.ContextVar('v', default={})\n"
    "load = lambda: v.get().get(0)\ndef store(new): v.get()[0] = new",
    "thread": "import threading\nt = threading.Thread()\nload = lambda: getattr(t, 'v', None)\n"
    "def store(new): t.v = new",
    "proxy": "import types\nd = types.MappingProxyType({0: {}})\nload = lambda: d[0].get(0)\n"
    "def store(new): d[0][0] = new",
    "lru_cache": "import functools\nbox = functools.lru_cache(8)(lambda: [None])\n"
    "load = lambda: box()[0]\ndef store(new): box()[0] = new",
}
QUICK = ("class", "slot", "lru_cache")


def first_use(library):
    def program():
        lock, got = threading.Lock(), []

        def client():
            with lock:
                value = library.load() or object()
            with lock:
                library.store(value)
                got.append(value)

        together(client, client)
        assert got[0] is got[1]

    return program


@pytest.mark.parametrize(
    ("kind", "installed"),
    [
        *(
            pytest.param(kind, True, marks=() if kind in QUICK else pytest.mark.slow)
            for kind in CACHES
        ),
        ("global", False),
        ("globals", False),
    ],
)
def test_a_race_on_first_use_is_found_and_replays(write_module, kind, installed):
    library = write_module("cache_library", CACHES[kind], installed)()
    program = first_use(library)
    result = repro.explore(program, 1)
    assert result.verdict == "failure", result.explain()
    assert library.load() is None
    assert repro.replay(program, result.schedule).verdict == "failure"


def test_the_callers_own_cache_is_put_back_for_a_second_search():
    cache = {}

    class Library:
        load = staticmethod(lambda: cache.get(0))
        store = staticmethod(functools.partial(cache.__setitem__, 0))

    assert repro.explore(first_use(Library), 1).verdict == "failure"


def test_a_counter_from_before_the_search_starts_from_its_value_in_each_run():
    lock, total = threading.Lock(), 5

    def add():
        nonlocal total
        with lock:
            total += 1

    def program():
        together(add, add)
        assert total == 7

    assert repro.explore(program, 1).verdict == "exhausted"


RUNS = 0


def test_what_a_caller_only_adds_to_sees_each_schedule_once():
    orders, counts, calls = [], collections.Counter(), 0

    def program():
        global RUNS
        nonlocal calls
        order, lock = [], threading.Lock()

        def note(name):
            with lock:
                order.append(name)

        together(lambda: note("a"), lambda: note("b"))
        orders.append("".join(order))
        counts[order[0]] += 1
        calls += 1
        RUNS += 1

    before = RUNS
    result = repro.explore(program, 1)
    assert set(orders) == {"ab", "ba"}
    assert len(orders) == counts.total() == calls == RUNS - before == result.schedules


def test_what_a_caller_gathers_by_reading_too_is_kept():
    seen = []

    def program():
        order = []
        together(lambda: order.append("a"), lambda: order.append("b"))
        if order not in seen:
            seen.append(order)

    assert repro.explore(program, 1).verdict == "exhausted"
    assert sorted(seen) == [["a", "b"], ["b", "a"]]


@pytest.mark.slow
def test_a_change_that_is_noticed_late_starts_the_search_again(write_module, monkeypatch):
    monkeypatch.setattr(snapshot, "_RUNS_ALWAYS_CHECKED", 0)
    monkeypatch.setattr(snapshot, "_REFERENCES_PER_RUN", 0)
    library = write_module("cache_library", CACHES["dict"], installed=True)()
    assert repro.explore(first_use(library), 1).verdict == "failure"


@pytest.mark.slow
def test_a_cache_that_cannot_be_refilled_is_emptied_for_every_run(write_module):
    library = write_module(
        "cache_library", "import functools\nf = functools.lru_cache(8)(str)", True
    )()
    library.f("earlier")

    def program():
        misses = library.f.cache_info().misses
        together(lambda: library.f(1), int)
        assert library.f.cache_info().misses == misses + 1

    assert repro.explore(program, 1).verdict == "exhausted"


@pytest.mark.slow
def test_a_librarys_background_thread_is_started_in_each_run(write_module):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        pool = None
        def submit(function):
            global pool
            pool = pool or ThreadPoolExecutor(1)
            return pool.submit(function)
    """
    library = write_module("cache_library", source, installed=True)()
    assert repro.explore(lambda: library.submit(int).result(), 1).verdict == "exhausted"
    assert library.pool is None


def test_what_a_thread_from_before_the_search_holds_is_left_alone(write_module):
    library = write_module("cache_library", "seen = []", installed=True)()
    stop, numbers = threading.Event(), itertools.count()
    thread = threading.Thread(target=lambda seen: stop.wait(), args=[library.seen])
    thread.start()
    try:
        repro.explore(lambda: library.seen.append(next(numbers)))
    finally:
        stop.set()
        thread.join()
    assert library.seen == list(range(next(numbers))) != []


@pytest.mark.slow
def test_the_released_search_restores_nothing(write_module):
    library = write_module("cache_library", CACHES["dict"], installed=True)()
    assert repro.explore(first_use(library), 1, races=False).verdict == "exhausted"
    assert library.load() is not None


@pytest.mark.slow
def test_a_library_that_is_only_imported_by_a_computed_name_is_put_back(write_module):
    load = write_module("cache_library", CACHES["dict"], installed=True)
    load()
    assert repro.explore(lambda: first_use(load())(), 1).verdict == "failure"


def test_the_environment_is_put_back(monkeypatch):
    monkeypatch.setenv("EXPLORED_OLD", "old")

    def program():
        assert (os.environ.pop("EXPLORED_OLD"), os.getenv("EXPLORED_NEW")) == ("old", None)
        os.environ["EXPLORED_NEW"] = "new"
        together(int, int)

    assert repro.explore(program, 1).verdict == "exhausted"
    assert (os.getenv("EXPLORED_OLD"), os.getenv("EXPLORED_NEW")) == ("old", None)


@pytest.mark.slow
def test_warnings_and_log_records_can_be_gathered():
    log, handler = logging.getLogger("gathered"), logging.handlers.BufferingHandler(100)
    log.addHandler(handler)
    try:
        with pytest.warns(UserWarning, match="once"):
            repro.explore(lambda: (warnings.warn("once", stacklevel=1), log.error("once")))
    finally:
        log.removeHandler(handler)
    assert len(handler.buffer) == 1


def claimed_twice(is_claimed, claim):
    def program():
        claims = []
        together(*[lambda: is_claimed() or (claim(), claims.append(1))] * 2)
        assert len(claims) <= 1

    return repro.explore(program).verdict == "failure"


@pytest.mark.parametrize("make", [bytearray, functools.partial(array.array, "i")])
def test_a_buffer_is_put_back(make):
    buffer = make()
    assert claimed_twice(lambda: len(buffer), lambda: buffer.insert(0, 1))
    assert not buffer


def test_a_setting_of_the_process_is_put_back():
    assert claimed_twice(lambda: socket.getdefaulttimeout(), lambda: socket.setdefaulttimeout(5))
    assert socket.getdefaulttimeout() is None
