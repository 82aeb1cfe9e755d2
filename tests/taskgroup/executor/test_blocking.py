"""`blocking()` lends a task's slot for a wait that the executor cannot see."""

import concurrent.futures
import queue
import threading
import time

import pytest

from taskgroup import ThreadPoolExecutor, blocking
from tests.taskgroup.executor.support import Gauge, explored, quiesce


@explored
def test_a_descendant_gets_the_slot_before_a_newer_task():
    order, replies, stranger_queued = [], queue.Queue(), threading.Event()

    def parent():
        pool.submit(lambda: replies.put(order.append("child")))
        child_queued.set()
        stranger_queued.wait()
        with blocking():
            replies.get()

    child_queued = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(parent)
        child_queued.wait()
        pool.submit(order.append, "stranger")
        stranger_queued.set()
    assert order == ["child", "stranger"]


@explored
def test_otherwise_the_newest_task_gets_it_even_if_that_comes_later():
    order, reply, queued = [], threading.Event(), threading.Event()

    def handler():
        queued.wait()
        with blocking():
            reply.wait()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(handler)
        pool.map(order.append, ["old", "new"])
        queued.set()
        quiesce()
        pool.submit(reply.set)
        future.result()
    assert order == ["new", "old"]


@explored
def test_the_limit_holds_outside_the_blocks_however_they_nest_or_end():
    running = Gauge()

    def task(_):
        running.sleep(0.1)
        with pytest.raises(KeyError), blocking():
            with blocking():
                pool.submit(running.sleep, 0.1).result()
            raise KeyError
        running.sleep(0.1)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(task, range(4)))
    assert running.peak == 2


@explored
def test_a_borrower_may_block_until_the_lender_goes_on():
    go = threading.Event()

    def lender():
        pool.submit(go.wait)
        with blocking():
            time.sleep(1)
        go.set()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lender).result()
    assert go.is_set()


@explored
def test_a_block_that_outlives_its_task_costs_no_slot():
    running = Gauge()

    def rows():
        with blocking():
            yield 1

    with ThreadPoolExecutor(1) as pool:
        generator = rows()
        assert pool.submit(next, generator).result() == 1
        generator.close()
        list(pool.map(running.sleep, [1, 1]))
    assert running.peak == 1


@explored
def test_it_does_nothing_outside_our_executor():
    def task():
        with blocking():
            quiesce()
            return other.done()

    with concurrent.futures.ThreadPoolExecutor(1) as pool, blocking():
        future, other = pool.submit(task), pool.submit(int)
    assert future.result() is False


@pytest.mark.parametrize("join", [lambda f: f.result(), lambda f: concurrent.futures.wait([f])])
@explored
def test_a_wait_for_a_child_inside_the_block_still_gets_that_child_a_slot(join):
    go, replies = threading.Event(), queue.Queue()

    def parent():
        pool.submit(go.wait)
        with blocking():
            quiesce()
            join(pool.submit(int))
            go.set()
            pool.submit(replies.put, 7)
            return replies.get()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(parent).result() == 7
