"""Shutdown, broken pools and refused threads."""

import gc
import itertools
import threading
import time
import weakref
from concurrent.futures import as_completed, wait
from concurrent.futures.thread import BrokenThreadPool
from contextlib import contextmanager
from unittest import mock

import pytest

from taskgroup import ThreadPoolExecutor
from taskgroup._executor import admission
from tests.taskgroup.executor.support import explored, quiesce


@explored
def test_a_running_task_and_its_descendants_may_submit_while_the_pool_drains():
    ran = []

    def relay(n):
        time.sleep(1)
        ran.append(other.submit(lambda: pool.submit(str, n).result()).result())
        if n < 2:
            pool.submit(relay, n + 1)

    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(2) as pool:
        pool.submit(relay, 0)
    assert ran == ["0", "1", "2"]


@explored
def test_nobody_else_may():
    refused = []

    def try_to_submit(*_):
        with pytest.raises(RuntimeError, match="after shutdown"):
            pool.submit(int)
        refused.append(True)

    pool = ThreadPoolExecutor(1)
    pool.submit(time.sleep, 1).add_done_callback(try_to_submit)
    pool.shutdown(wait=False)
    try_to_submit()
    with ThreadPoolExecutor(1) as other:
        other.submit(try_to_submit)
    pool.shutdown()
    assert len(refused) == 3


def test_a_task_that_resubmits_itself_for_ever_is_refused_in_the_end():
    def again():
        futures.append(pool.submit(again))

    futures = []
    with ThreadPoolExecutor(1) as pool:
        again()
    assert len(futures) > admission.MAX_GENERATIONS_WHILE_DRAINING
    assert sum(future.exception() is not None for future in futures) == 1


@explored
def test_cancel_futures_wakes_waiters_and_refuses_tasks_and_retries():
    refused = []

    def retry(_=None):
        with pytest.raises(RuntimeError, match="after shutdown"):
            pool.submit(int)
        refused.append(True)

    pool = ThreadPoolExecutor(1)
    running = pool.submit(lambda: (time.sleep(1), retry()))
    queued = [pool.submit(int) for _ in range(3)]
    queued[0].add_done_callback(retry)
    quiesce()
    pool.shutdown(wait=False, cancel_futures=True)
    assert set(as_completed(queued)) == set(queued)
    assert all(future.cancelled() for future in queued)
    assert not running.done()
    pool.shutdown()
    assert len(refused) == 2


@explored
def test_tasks_may_shut_down_their_own_pool():
    both = threading.Barrier(2)
    pool = ThreadPoolExecutor(2)
    assert list(pool.map(lambda _: both.wait() * 0 or pool.shutdown(), "ab")) == [None, None]
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)


@explored
def test_shutdown_waits_for_callbacks_and_for_every_thread():
    threads, log = [], []

    def descend(n):
        threads.append(threading.current_thread())
        return pool.submit(descend, n - 1).result() if n else time.sleep(1)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(descend, 2).add_done_callback(lambda _: log.append(time.sleep(1)))
    assert log == [None]
    assert [thread.is_alive() for thread in threads] == [False] * 3


def test_a_dropped_pool_finishes_its_work_and_frees_its_threads():
    gate = threading.Event()
    pool = ThreadPoolExecutor(2)
    futures = [pool.submit(lambda: gate.wait() and threading.current_thread()) for _ in range(4)]
    del pool
    gate.set()
    for future in futures:
        future.result().join()
        assert not future.result().is_alive()


def test_a_subclass_whose_initializer_is_a_method_can_be_collected():
    class Service(ThreadPoolExecutor):
        def __init__(self):
            super().__init__(1, initializer=self.__repr__)

    with Service() as pool:
        pool.submit(int)
    reference = weakref.ref(pool)
    del pool
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("good_threads", [0, 1])
@explored
def test_a_failing_initializer_breaks_the_pool(good_threads, caplog):
    tickets = itertools.count()

    def setup():
        quiesce()
        assert next(tickets) < good_threads

    def parent():
        return pool.submit(int).result()

    with ThreadPoolExecutor(1 + good_threads, initializer=setup) as pool:
        futures = [pool.submit(parent) for _ in range(2 - good_threads)]
        assert all(isinstance(future.exception(), BrokenThreadPool) for future in futures)
        with pytest.raises(BrokenThreadPool):
            pool.submit(int)
    assert "Exception in initializer" in caplog.text


@explored
def test_a_child_that_no_initialized_thread_can_ever_run_is_an_error_for_the_waiter():
    with ThreadPoolExecutor(1, initializer=[0].pop) as pool:
        with pytest.raises(RuntimeError, match="initializer succeed on more threads"):
            pool.submit(lambda: pool.submit(int).result()).result()
        assert pool.submit(int, 7).result() == 7


@contextmanager
def room_for_threads(count):
    start, tickets = threading.Thread.start, itertools.count()

    def start_or_refuse(thread):
        if next(tickets) >= count:
            raise RuntimeError("can't start new thread")
        start(thread)

    with mock.patch.object(threading.Thread, "start", start_or_refuse):
        yield


@explored
def test_the_pool_makes_do_with_the_threads_that_it_gets():
    ran = []
    with room_for_threads(2), ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: ran.append(time.sleep(1) or n), range(8)))
    assert sorted(ran) == list(range(8))


@explored
def test_a_child_with_no_thread_waits_for_one_that_is_busy():
    with room_for_threads(2), ThreadPoolExecutor(16) as pool:
        pool.submit(time.sleep, 1)
        parent = pool.submit(lambda: pool.submit(int, 7).result())
        # If the busy thread took this older task first, no thread would be left for the child.
        rival = pool.submit(parent.result)
        assert parent.result() == rival.result() == 7


@pytest.mark.parametrize("workers", [1, 4])
@explored
def test_a_wait_that_no_thread_can_ever_serve_is_an_error(workers):
    def parent():
        child = pool.submit(int, 7)
        with pytest.raises(TimeoutError):
            child.result(timeout=1)
        with pytest.raises(RuntimeError, match="can't start new thread, and every thread"):
            wait([child])
        return child

    with room_for_threads(1), ThreadPoolExecutor(workers) as pool:
        assert pool.submit(parent).result().result() == 7


@explored
def test_with_no_thread_at_all_submit_fails_and_the_task_never_runs():
    ran = []
    with ThreadPoolExecutor(2) as pool:
        with room_for_threads(0), pytest.raises(RuntimeError, match="can't start new thread"):
            pool.submit(ran.append, "refused")
        pool.submit(ran.append, "accepted")
    assert ran == ["accepted"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, ValueError])
@explored
def test_a_crawler_stops_when_an_exception_leaves_the_block(error):
    depths = []

    def crawl(depth):
        depths.append(depth)
        time.sleep(1)
        pool.submit(crawl, depth + 1)
        pool.submit(crawl, depth + 1)

    with pytest.raises(error), ThreadPoolExecutor(2) as pool:
        pool.submit(crawl, 0)
        time.sleep(1.5)
        raise error
    assert max(depths) <= 2


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
@explored
def test_a_crawler_stops_when_a_finally_clause_shuts_the_pool_down(error):
    depths = []

    def crawl(depth):
        depths.append(depth)
        time.sleep(1)
        return depth < 9 and pool.submit(crawl, depth + 1)

    try:
        raise error
    except error as earlier:
        pool, address = ThreadPoolExecutor(1), id(earlier)
    # A later exception can get the address of one that has been freed, and must still count as new.
    later = min([error() for _ in range(1000)], key=lambda each: id(each) != address)
    with pytest.raises(error):
        try:
            pool.submit(crawl, 0)
            raise later
        finally:
            pool.shutdown()
    assert max(depths) <= 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@explored
def test_only_ctrl_c_refuses_the_children_of_a_task_that_was_running(error):
    with pytest.raises(error), ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: time.sleep(1) or pool.submit(int).result())
        raise error
    assert isinstance(future.exception(), RuntimeError) == (error is KeyboardInterrupt)


@explored
def test_shutdown_leaves_an_extra_thread_that_is_stuck_in_the_initializer():
    devices = threading.Semaphore(2)
    with ThreadPoolExecutor(2, initializer=devices.acquire) as pool:
        assert pool.submit(lambda: list(pool.map(time.sleep, [1] * 3))).result() == [None] * 3
    assert len(pool._threads) == 2
    assert not any(thread.is_alive() for thread in pool._threads)


def test_an_initializer_does_not_change_what_new_threads_inherit():
    made = []
    with ThreadPoolExecutor(1, initializer=lambda: made.append(threading.Thread())) as pool:
        made.append(pool.submit(threading.Thread).result())
    assert [thread.daemon for thread in made] == [threading.current_thread().daemon] * 2


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@explored
def test_a_block_that_ends_normally_inside_an_except_clause_finishes_its_work(error):
    ran = []

    def relay(n):
        ran.append(time.sleep(1))
        return n and pool.submit(relay, n - 1)

    pool = ThreadPoolExecutor(1)
    try:
        raise error
    except error:
        with pool:
            pool.submit(relay, 2)
    assert len(ran) == 3
