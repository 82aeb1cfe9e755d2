"""`max_workers` is still a limit, and a child shares nothing with its parent's thread."""

import contextvars
import sqlite3
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, wait

import pytest

from taskgroup import ThreadPoolExecutor
from tests.taskgroup.executor.support import Gauge, explored, quiesce


@pytest.mark.parametrize("backend_calls_back", [False, True])
@explored
def test_waiting_for_another_pool_opens_no_more_jobs(backend_calls_back):
    open_jobs = Gauge()

    def job(_):
        with open_jobs:
            backend.submit(time.sleep, 1).result()

    with ThreadPoolExecutor(2) as backend, ThreadPoolExecutor(2) as pool:
        jobs = pool.map(job, range(5))
        if backend_calls_back:  # The waits form a cycle, but one backend worker keeps going.
            backend.submit(lambda: pool.submit(job, 5).result()).result()
        list(jobs)
    assert open_jobs.peak == 2


@explored
def test_waiting_for_a_child_opens_no_more_outer_jobs():
    open_jobs = Gauge()

    def job(_):
        with open_jobs:
            list(pool.map(time.sleep, [1, 2]))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, range(5)))
    assert open_jobs.peak == 2


def test_recursion_needs_workers_times_depth_threads():
    threads, running, before = set(), Gauge(), threading.active_count()

    def total(low, high):
        with running:
            threads.add(threading.active_count() - before)
            if high - low == 1:
                return low
            middle = (low + high) // 2
            left, right = pool.submit(total, low, middle), pool.submit(total, middle, high)
            with running.aside():
                return left.result() + right.result()

    with ThreadPoolExecutor(4) as pool:
        assert pool.submit(total, 0, 1024).result() == sum(range(1024))
    assert max(threads) <= 4 * 11
    assert running.peak <= 4


@explored
def test_a_waiter_goes_on_in_the_slot_of_the_task_that_ended_its_wait():
    running, release = Gauge(), threading.Event()

    def stuck():
        with running:
            release.wait()

    def parent():
        quick = pool.submit(running.sleep, 1)
        quiesce()
        pool.submit(stuck)
        queued_behind.set()
        quick.result()
        running.sleep(5)
        release.set()

    queued_behind = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(parent)
        queued_behind.wait()
        list(pool.map(running.sleep, [1, 1]))
    assert running.peak == 2


@explored
def test_two_waiters_woken_by_one_task_take_turns():
    running, both = Gauge(), threading.Barrier(2)

    def waiter():
        both.wait()
        wait([pool.submit(running.sleep, 10), shared], return_when=FIRST_COMPLETED)
        running.sleep(1)
        return time.monotonic() - began

    began = time.monotonic()
    with ThreadPoolExecutor(3) as pool:
        shared = pool.submit(running.sleep, 1)
        waiters = [pool.submit(waiter), pool.submit(waiter)]
        assert sorted(round(each.result()) for each in waiters) == [2, 3]
    assert running.peak == 3


@explored
def test_waiters_for_one_task_do_not_both_lend_to_children_that_need_them():
    both, go = threading.Barrier(2), threading.Event()

    def waiter():
        pool.submit(go.wait)
        shared.result()
        both.wait()
        go.set()

    with ThreadPoolExecutor(3) as pool:
        shared = pool.submit(time.sleep, 1)
        pool.submit(lambda: (quiesce(), waiter()))
        pool.submit(lambda: (quiesce(), waiter()))
        assert go.wait()


@explored
def test_a_polling_loop_is_over_the_limit_by_one_task_at_most():
    running = Gauge()

    def parent():
        for future in [pool.submit(running.sleep, 10) for _ in range(5)]:
            wait([future], timeout=1)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(parent).result()
    assert running.peak == 1


@explored
def test_a_timeout_of_zero_only_looks():
    def parent():
        child = pool.submit(int)
        assert not wait([child], timeout=0).done
        with pytest.raises(TimeoutError):
            child.result(0)
        quiesce()
        return child.cancel()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(parent).result()


@explored
def test_a_childs_callback_neither_holds_up_the_parent_nor_adds_a_slot():
    running, lock = Gauge(), threading.Lock()

    def callback(_):
        with lock:
            pool.submit(running.sleep, 1).result()
        finished.set()

    def parent():
        with lock:
            child = pool.submit(int)
            child.add_done_callback(callback)
            child.result()
        running.sleep(5)

    finished = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(parent)
        finished.wait()
    assert running.peak == 1


@pytest.mark.parametrize("kind", ["Lock", "RLock"])
@explored
def test_a_child_stays_outside_its_parents_lock(kind):
    lock, log = getattr(threading, kind)(), []

    def take():
        with lock:
            log.append("child")

    def parent():
        with lock, pytest.raises(TimeoutError):
            try:
                pool.submit(take).result(timeout=1)
            finally:
                log.append("timeout")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(parent).result()
    assert log == ["timeout", "child"]


def test_a_child_has_its_own_thread_locals_context_and_exception():
    local, span = threading.local(), contextvars.ContextVar("span")

    def child():
        local.owner = "child"
        span.set("child")
        return sys.exception()

    def parent():
        local.owner = "parent"
        span.set("parent")
        try:
            raise KeyError("cache miss")
        except KeyError:
            return pool.submit(child).result(), local.owner, span.get()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(parent).result() == (None, "parent", "parent")


def test_every_thread_is_initialized_once():
    local = threading.local()

    def setup():
        assert not hasattr(local, "owner")
        local.owner = threading.get_ident()

    def task(depth):
        assert local.owner == threading.get_ident()
        return 1 + (sum(pool.map(task, [depth - 1] * 2)) if depth else 0)

    with ThreadPoolExecutor(2, initializer=setup) as pool:
        assert pool.submit(task, 3).result() == 15


@explored
def test_an_initializer_that_blocks_on_an_extra_thread_holds_up_no_task():
    devices = threading.Semaphore(2)
    with ThreadPoolExecutor(2, initializer=devices.acquire) as pool:
        pool.submit(time.sleep, 1)
        assert pool.submit(lambda: pool.submit(int, 7).result()).result() == 7
        devices.release(5)


@explored
def test_an_idle_worker_takes_a_task_while_another_thread_is_still_in_the_initializer():
    devices = threading.Semaphore(1)
    with ThreadPoolExecutor(2, initializer=devices.acquire) as pool:
        list(pool.map(time.sleep, [1, 1]))
        quiesce()
        assert pool.submit(int, 7).result() == 7
        devices.release()


@explored
def test_threads_that_are_still_in_the_initializer_make_no_other_surplus():
    devices, together = threading.Semaphore(2), threading.Barrier(2)
    with ThreadPoolExecutor(2, initializer=devices.acquire) as pool:
        pool.submit(time.sleep, 1)
        pool.submit(lambda: pool.submit(int).result()).result()
        time.sleep(60)
        assert sorted(pool.map(together.wait, [None, None])) == [0, 1]
        devices.release(5)


@explored
def test_an_initializer_may_have_only_max_workers_of_something_to_hand_out(caplog):
    devices = [0, 1]
    with ThreadPoolExecutor(2, initializer=devices.pop) as pool:
        pool.submit(time.sleep, 1)
        assert pool.submit(lambda: list(pool.map(abs, [-1, -2]))).result() == [1, 2]
        assert pool.submit(int, 7).result() == 7
    assert "extra thread's initializer" in caplog.text


@pytest.mark.parametrize("io_workers", [2, 3])
@explored
def test_a_one_worker_pool_keeps_its_thread_and_its_order(io_workers):
    connections, log = [], []

    def query(n):
        return connections[0].execute("select ?", (n,)).fetchone()[0]

    def transaction(n):
        log.append(query(n))
        db.submit(query, n)  # A follow-up, which must not start while this waits.
        io.submit(time.sleep, 1).result()
        log.append(query(n))

    def connect():
        connections.append(sqlite3.connect(":memory:"))

    with ThreadPoolExecutor(io_workers) as io, ThreadPoolExecutor(1, "", connect) as db:
        transactions = db.map(transaction, range(3))
        # With two io workers these jam the pools, and it is io that must give way.
        assert list(io.map(lambda n: db.submit(query, n).result(), [8, 9])) == [8, 9]
        list(transactions)
        db.submit(lambda: connections[0].close()).result()
    assert len(connections) == 1
    assert log == [0, 0, 1, 1, 2, 2]


@explored
def test_a_one_worker_pool_runs_only_nested_tasks_on_another_thread():
    def outer(_):
        assert pool.submit(threading.get_ident).result() != threading.get_ident()
        return threading.get_ident()

    with ThreadPoolExecutor(1) as pool:
        assert len({*pool.map(outer, range(3)), pool.submit(outer, 3).result()}) == 1


@explored
def test_extra_threads_end_when_they_are_no_longer_needed():
    threads = []

    def descend(n):
        threads.append(threading.current_thread())
        return n and pool.submit(descend, n - 1).result()

    with ThreadPoolExecutor(2) as pool:
        pool.submit(descend, 5).result()
        time.sleep(60)
        assert sum(thread.is_alive() for thread in threads) <= 2
        assert pool.submit(descend, 5).result() == 0


@pytest.mark.parametrize("initialized", [False, True])
@explored
def test_bursts_of_nested_work_keep_the_first_threads_and_rerun_no_initializer(initialized):
    opened, both = [], threading.Barrier(2)

    def burst():
        list(pool.map(lambda _: (both.wait(), pool.submit(time.sleep, 1).result()), "ab"))

    with ThreadPoolExecutor(2, "pool", opened.append if initialized else None, (1,)) as pool:
        for _ in range(3):
            burst()
            time.sleep(10)
        assert len(opened) == 4 * initialized
        time.sleep(600)
        assert {each.name for each in pool._threads if each.is_alive()} == {"pool_0", "pool_1"}
