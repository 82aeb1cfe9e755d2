"""A waiter's children start in order, and the stall rule steps in when that order would hang."""

import queue
import sys
import threading
import time
from concurrent.futures import as_completed, wait

import pytest

from taskgroup import ThreadPoolExecutor
from taskgroup._executor import watcher
from tests.taskgroup.executor.support import Gauge, explored, quiesce

JOINS = {
    "result": lambda future: future.result(),
    "timed": lambda future: future.result(timeout=3600),
    "wait": lambda future: wait([future]),
    "as_completed": lambda future: list(as_completed([future])),
}


@pytest.mark.parametrize("join", JOINS)
@explored
def test_an_awaited_child_starts_after_its_older_siblings(join):
    started, running = [], Gauge()

    def step(n):
        started.append(n)
        running.sleep(1)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: JOINS[join]([pool.submit(step, n) for n in range(7)][-1])).result()
    assert (started, running.peak) == ([*range(7)], 1)


@explored
def test_siblings_that_wait_for_a_slow_pool_keep_their_order():
    ended = []

    def write(n):
        ended.append(disk.submit(time.sleep, 2).result() or n)

    with ThreadPoolExecutor(1) as disk, ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: [pool.submit(write, n) for n in range(4)][-1].result()).result()
    assert ended == [0, 1, 2, 3]


@pytest.mark.parametrize("from_outside", [False, True])
def test_a_chain_of_steps_runs_forwards_on_a_few_threads(from_outside):
    threads, waiting, last = set(), threading.Event(), queue.Queue()

    def step(previous):
        threads.add(threading.current_thread())
        waiting.wait()
        return previous.result() + 1 if previous else 1

    def submit_steps():
        future = None
        for _ in range(400):
            future = pool.submit(step, future)
        last.put(future)

    def job():
        if not from_outside:
            submit_steps()
        future = last.get()
        waiting.set()
        return future.result()

    with ThreadPoolExecutor(4) as pool:
        future = pool.submit(job)
        if from_outside:
            submit_steps()
        assert future.result() == 400
    assert len(threads) < 20


def parent_of_blocked_siblings(pool, block, unblock, join="result"):
    siblings = [pool.submit(block) for _ in range(3)]
    JOINS[join](pool.submit(int))
    unblock()
    return len(wait(siblings).done)


@pytest.mark.parametrize("workers, join", [(1, "result"), (2, "wait")])
@explored
def test_older_siblings_may_block_until_their_parent_goes_on(workers, join):
    go = threading.Event()
    with ThreadPoolExecutor(workers) as pool:
        assert pool.submit(parent_of_blocked_siblings, pool, go.wait, go.set, join).result() == 3


@explored
def test_an_older_sibling_may_wait_for_its_parent():
    submitted = threading.Event()

    def parent():
        submitted.wait()
        return pool.submit(future.result), pool.submit(int, 7).result()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(parent)
        submitted.set()
        assert future.result()[0].result()[1] == 7


@pytest.mark.parametrize("seconds", [None, 0.1])
@explored
def test_older_siblings_do_not_make_a_timeout_run_out(seconds):
    go = threading.Event()

    def parent():
        pool.map(go.wait, [seconds] * 6)
        try:
            return pool.submit(int, 7).result(timeout=0.4)
        finally:
            go.set()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(parent).result() == 7


@explored
def test_slow_siblings_put_a_waiter_over_the_limit_by_one_task_at_most():
    running = Gauge()

    def parent():
        for future in reversed([pool.submit(running.sleep, 30) for _ in range(4)]):
            future.result()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(parent).result()
    assert running.peak == 2


@pytest.mark.parametrize("kind", ["event", "lock", "queue", "polling"])
def test_the_stall_rule_frees_a_parent_on_real_threads(kind, monkeypatch):
    # Only the clock that should apply is short, so the other cannot be what ends the stall.
    monkeypatch.setattr(watcher, "STALL_SECONDS", 3600 if kind == "polling" else 0.02)
    monkeypatch.setattr(watcher, "DISPLACED_SECONDS", 0.02 if kind == "polling" else 3600)
    if kind in ("lock", "queue") and sys.platform != "linux":
        pytest.skip("waits in C are recognised only on Linux")
    go, lock, tokens = threading.Event(), threading.Lock(), queue.SimpleQueue()
    lock.acquire()

    def block():
        if kind == "event":
            go.wait()
        elif kind == "queue":
            tokens.put(tokens.get())
        elif kind == "lock":
            with lock:
                pass
        while not go.is_set():
            time.sleep(0.002)

    def unblock():
        go.set()
        lock.release()
        tokens.put(None)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(parent_of_blocked_siblings, pool, block, unblock).result() == 3


def overtaken(parents_wait):
    """Rows take every slot and wait for an event, which an older, unrelated task sets."""
    ready, setter_queued, header_may_end = threading.Event(), threading.Event(), threading.Event()

    def row():
        header_may_end.set()
        ready.wait()

    def job():
        header = pool.submit(header_may_end.wait)
        header_queued.set()
        setter_queued.wait()
        rows = [pool.submit(row) for _ in range(3)]
        header.result()
        return wait(rows) if parents_wait else ready.wait()

    header_queued = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        future = pool.submit(job)
        header_queued.wait()
        pool.submit(ready.set)
        setter_queued.set()
        assert future.result()


@pytest.mark.parametrize("parents_wait", [False, True])
def test_an_overtaken_task_starts_when_the_pool_stalls(parents_wait, monkeypatch):
    explored(lambda: overtaken(parents_wait))()
    monkeypatch.setattr(watcher, "STALL_SECONDS", 0.02)
    overtaken(parents_wait)


@explored
def test_a_long_stall_opens_no_job_that_the_standard_class_would_not():
    open_jobs, go = Gauge(), threading.Event()

    def job(_):
        with open_jobs:
            pool.submit(go.wait).result()

    with ThreadPoolExecutor(2) as pool:
        jobs = pool.map(job, range(4))
        quiesce()
        time.sleep(3600)
        go.set()
        list(jobs)
    assert open_jobs.peak == 2


@explored
def test_an_overtaken_task_starts_although_the_tasks_that_need_it_only_poll():
    ready, queued = threading.Event(), threading.Event()

    def poll():
        while not ready.is_set():
            time.sleep(1)

    def job():
        header = pool.submit(time.sleep, 0.5)
        queued.wait()
        rows = [pool.submit(poll), pool.submit(poll)]
        header.result()
        wait(rows)

    with ThreadPoolExecutor(2) as pool:
        began = time.monotonic()
        pool.submit(job)
        quiesce()
        pool.submit(ready.set)
        queued.set()
        assert ready.wait(3600)
    assert time.monotonic() - began < 20


@explored
def test_a_sibling_that_polls_for_its_parent_costs_the_delay_only_once():
    def monitor(stop):
        while not stop:
            time.sleep(1)

    def job(_):
        pool.submit(monitor, stop := [])
        stop.append(pool.submit(int).result())

    began = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(job, range(4)))
    assert time.monotonic() - began < 2 * watcher.DISPLACED_SECONDS


@explored
def test_another_jobs_progress_does_not_keep_a_worker_displaced():
    stop, both = [], threading.Barrier(2)

    def busy():
        both.wait()
        while not stop:
            pool.submit(time.sleep, 1)
            pool.submit(int).result()

    def monitor():
        while not stop:
            time.sleep(1)

    def job():
        both.wait()
        pool.submit(monitor)
        stop.append(pool.submit(int).result())

    began = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        wait([pool.submit(busy), pool.submit(job)])
    assert time.monotonic() - began < 3 * watcher.DISPLACED_SECONDS
