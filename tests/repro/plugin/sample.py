"""A project's tests, which test_plugin.py runs. Each name begins with the outcome that is due."""

import logging
import os
import sqlite3
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

log = logging.getLogger("sample")
CLIENTS = {}


def both(*targets):
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Counter:
    def __init__(self):
        self.lock, self.value = threading.Lock(), 0

    def add(self):
        with self.lock:
            self.value += 1

    def add_in_two_steps(self):
        with self.lock:
            value = self.value
        with self.lock:
            self.value = value + 1


def in_both_orders(first, second):
    def take(outer, inner):
        with outer, inner:
            pass

    both(lambda: take(first, second), lambda: take(second, first))


@pytest.fixture
def counter():
    return Counter()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="module")
def shared_counter():
    return Counter()


@pytest.fixture(scope="module")
def shared_lock():
    return threading.Lock()


@pytest.fixture(scope="module")
def late_pool():
    with ThreadPoolExecutor(1) as executor:
        yield executor


@pytest.fixture
def hangs_in_set_up(monkeypatch):
    monkeypatch.setenv("SAMPLE_PATCHED", "1")
    in_both_orders(threading.Lock(), threading.Lock())


@pytest.fixture
def hangs_in_tear_down():
    yield
    in_both_orders(threading.Lock(), threading.Lock())


def test_failed_lost_update(counter):
    print("one run's output")
    both(counter.add_in_two_steps, counter.add_in_two_steps)
    assert counter.value == 2


@pytest.mark.explore(preemptions=0)
def test_passed_within_its_own_bound(counter):
    both(counter.add_in_two_steps, counter.add_in_two_steps)
    assert counter.value == 2


@pytest.mark.explore(preemptions=1)
@pytest.mark.parametrize("method", ["add", pytest.param("add_in_two_steps", id="failed")])
def test_passed_on_a_pool(counter, pool, method):
    for future in [pool.submit(getattr(counter, method)) for _ in range(2)]:
        future.result()
    assert counter.value == 2


@pytest.mark.explore(preemptions=1)
def test_passed_with_new_built_in_fixtures(tmp_path, caplog, capsys):
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "file").touch()
    both(lambda: log.error("a"), lambda: print("b"))
    assert (caplog.messages, capsys.readouterr().out) == (["a"], "b\n")


def test_failed_making_a_folder(tmp_path):
    def make():
        if not (tmp_path / "cache").exists():
            (tmp_path / "cache").mkdir()

    both(make, make)


def test_failed_on_first_use():
    lock, got = threading.Lock(), []

    def client():
        with lock:
            found = CLIENTS.get("client")
        with lock:
            got.append(CLIENTS.setdefault("client", found) if found else object())
            CLIENTS["client"] = got[-1]

    both(client, client)
    assert got[0] is got[1]


def test_passed_with_a_shared_fixture_put_back(shared_counter):
    both(shared_counter.add, shared_counter.add)
    assert shared_counter.value == 2


def test_failed_on_shared_locks(shared_lock, shared_counter):
    in_both_orders(shared_lock, shared_counter.lock)


def test_passed_with_a_fixture_asked_for_late(request):
    assert request.getfixturevalue("late_pool").submit(int).result() == 0


def test_failed_in_set_up(hangs_in_set_up):
    pass


def test_failed_in_tear_down(hangs_in_tear_down):
    pass


def test_passed_since_an_ended_run_undid_its_patches():
    assert "SAMPLE_PATCHED" not in os.environ


class TestClass:
    def test_passed_on_a_new_instance(self):
        assert not vars(self)
        self.used = True
        both(int, int)


class TestUnit(unittest.TestCase):
    def setUp(self):
        self.counter = Counter()

    def test_passed(self):
        both(self.counter.add, self.counter.add)
        self.assertEqual(self.counter.value, 2)

    def test_failed(self):
        both(self.counter.add_in_two_steps, self.counter.add_in_two_steps)
        self.assertEqual(self.counter.value, 2)

    def test_failed_in_a_subtest(self):
        with self.subTest():
            self.test_failed()

    @unittest.expectedFailure
    def test_xfailed(self):
        self.test_failed()

    @unittest.expectedFailure
    def test_failed_to_fail(self):
        self.test_passed()

    def test_skipped(self):
        self.skipTest("not here")


@pytest.mark.skip
def test_skipped_by_a_mark():
    raise AssertionError


def test_skipped_by_a_call():
    pytest.skip("not here")


@pytest.mark.xfail(raises=AssertionError, strict=True)
def test_xfailed_race(counter):
    test_failed_lost_update(counter)


@pytest.mark.xfail(strict=True)
def test_xfailed_deadlock():
    in_both_orders(threading.Lock(), threading.Lock())


@pytest.mark.explore(max_schedules=1)
@pytest.mark.parametrize("mark", [0, pytest.param(1, marks=pytest.mark.xfail)])
def test_inconclusive(mark, counter):
    both(counter.add, counter.add)


@pytest.mark.explore(preemptions=-1)
def test_failed_on_a_bad_option():
    pass


def test_failed_in_the_subtests_fixture(subtests, counter):
    with subtests.test():
        both(counter.add_in_two_steps, counter.add_in_two_steps)
        assert counter.value == 2


def test_failed_on_the_order_of_log_lines(caplog):
    both(*[lambda: (log.warning("begin"), log.warning("end"))] * 2)
    assert caplog.messages == ["begin", "end"] * 2


def test_failed_setting_the_level_too_late(caplog):
    (thread := threading.Thread(target=lambda: log.info("a"))).start()
    caplog.set_level(logging.INFO)
    thread.join()
    assert caplog.messages == ["a"]


def test_failed_patching_too_late(monkeypatch, counter):
    seen = []
    (thread := threading.Thread(target=lambda: seen.append(counter.value))).start()
    monkeypatch.setattr(counter, "value", 7)
    thread.join()
    assert seen == [7]


def test_passed_with_a_timeout_against_hangs(pool):
    pool.submit(int).result(timeout=5)


@pytest.mark.explore(early_timeouts=True)
def test_failed_when_that_may_end_early(pool):
    pool.submit(int).result(timeout=5)


@pytest.fixture(scope="module")
def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection


def test_inconclusive_off_the_main_thread(database):
    database.execute("select 1")


@pytest.fixture(scope="class")
def served_counter():
    counter, stop = Counter(), threading.Event()
    thread = threading.Thread(target=lambda: (stop.wait(), counter.add()))
    thread.start()
    yield counter
    stop.set()
    thread.join()


class TestServed:
    def test_inconclusive_on_an_earlier_threads_data(self, served_counter):
        assert served_counter.value == 0
