"""Every schedule of the smallest programs that take each path, up to a number of preemptions."""

import concurrent.futures
import os
import threading
from concurrent.futures import FIRST_COMPLETED, as_completed, wait
from contextlib import suppress

import pytest

import repro
from taskgroup import DeadlockError, ThreadPoolExecutor, blocking
from tests.taskgroup.executor.support import exhaust


def nested(executor=ThreadPoolExecutor):
    with executor(1) as pool:
        assert pool.submit(lambda: pool.submit(int, 7).result()).result() == 7


def nested_map():
    with ThreadPoolExecutor(2) as pool:
        assert pool.submit(lambda: list(pool.map(abs, [-1, -2]))).result() == [1, 2]


def nested_wait():
    with ThreadPoolExecutor(1) as pool:

        def parent():
            assert len(wait([pool.submit(int), pool.submit(int)]).done) == 2

        pool.submit(parent).result()


def nested_as_completed():
    with ThreadPoolExecutor(1) as pool:

        def parent():
            assert len(list(as_completed([pool.submit(int), pool.submit(int)]))) == 2

        pool.submit(parent).result()


def first_completed():
    release = threading.Lock()
    release.acquire()
    with ThreadPoolExecutor(2) as pool:

        def parent():
            stuck, quick = pool.submit(release.acquire), pool.submit(int)
            assert wait([stuck, quick], return_when=FIRST_COMPLETED).done == {quick}
            release.release()

        pool.submit(parent).result()


def timed_wait():
    """The timeout may fire at any point: before the child starts, as it runs, as it finishes."""
    with ThreadPoolExecutor(1) as pool:

        def parent():
            child = pool.submit(int, 7)
            with suppress(TimeoutError):
                assert child.result(timeout=1) == 7
            return child.result()

        assert pool.submit(parent).result() == 7


def timed_wait_then_fallback():
    release = threading.Lock()
    release.acquire()
    with ThreadPoolExecutor(1) as pool:

        def parent():
            assert not wait([pool.submit(release.acquire)], timeout=1).done
            pool.submit(release.release).result()

        pool.submit(parent).result()


def shutdown_while_nesting():
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: pool.submit(int, 7).result())
    assert future.done()
    assert future.result() == 7


def shutdown_against_submit():
    pool, accepted = ThreadPoolExecutor(1), []

    def submit():
        with suppress(RuntimeError):
            accepted.append(pool.submit(int))

    thread = threading.Thread(target=submit)
    thread.start()
    pool.shutdown()
    finished = [future.done() for future in accepted]
    thread.join()
    assert all(finished)
    assert all(future.done() for future in accepted)


def shutdown_cancels_an_awaited_child():
    pool = ThreadPoolExecutor(1)
    submitted = threading.Lock()
    submitted.acquire()

    def parent():
        child = pool.submit(int, 7)
        submitted.release()
        assert wait([child]).done == {child}
        return child.cancelled() or child.result() == 7

    future = pool.submit(parent)
    submitted.acquire()
    pool.shutdown(cancel_futures=True)
    assert future.done()
    assert future.result()


def shutdown_from_a_task():
    pool = ThreadPoolExecutor(1)
    pool.submit(lambda: pool.submit(pool.shutdown).result()).result()
    pool.shutdown()


def callback_waits():
    got = []
    with ThreadPoolExecutor(1) as pool:
        finished = threading.Lock()
        finished.acquire()

        def callback(_):
            got.append(pool.submit(int, 7).result())
            finished.release()

        pool.submit(int).add_done_callback(callback)
        finished.acquire()
    assert got == [7]


def two_pools():
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        first = a.submit(lambda: b.submit(int, 1).result())
        second = b.submit(lambda: a.submit(int, 2).result())
        assert (first.result(), second.result()) == (1, 2)


def cycle():
    futures, gate = [], threading.Lock()

    def member(other):
        with gate:
            pass
        futures[other].result()

    with ThreadPoolExecutor(2) as pool, gate:
        futures += pool.submit(member, 1), pool.submit(member, 0)
    assert all(isinstance(future.exception(), DeadlockError) for future in futures)


def blocked_sibling():
    release = threading.Lock()
    release.acquire()
    with ThreadPoolExecutor(1) as pool:

        def parent():
            pool.submit(release.acquire)
            pool.submit(int).result()
            release.release()

        pool.submit(parent).result()


def declared_wait():
    reply = threading.Lock()
    reply.acquire()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(blocking()(reply.acquire))
        pool.submit(reply.release)
        assert future.result()


TIMED = {timed_wait, timed_wait_then_fallback}
# Each program's bound on preemptions. The slow tests search the cheaper ones one deeper, and
# EXECUTOR_TEST_DEEPER=N adds N to every bound.
BOUNDS = {
    nested: 1,
    nested_map: 0,
    nested_wait: 1,
    nested_as_completed: 1,
    first_completed: 0,
    timed_wait: 1,
    timed_wait_then_fallback: 0,
    shutdown_while_nesting: 1,
    shutdown_against_submit: 3,
    shutdown_cancels_an_awaited_child: 0,
    shutdown_from_a_task: 1,
    callback_waits: 0,
    two_pools: 0,
    blocked_sibling: 0,
    declared_wait: 0,
    cycle: 0,
}
CHEAPER = [
    nested,
    shutdown_while_nesting,
    shutdown_against_submit,
    shutdown_cancels_an_awaited_child,
    callback_waits,
    cycle,
    declared_wait,
]
DEEPER = int(os.environ.get("EXECUTOR_TEST_DEEPER", "0"))


@pytest.mark.timeout(0 if DEEPER else 300)
@pytest.mark.parametrize(
    "program, deeper",
    [(each, 0) for each in BOUNDS] + [pytest.param(e, 1, marks=pytest.mark.slow) for e in CHEAPER],
)
def test_every_schedule_finishes(program, deeper):
    assert exhaust(program, BOUNDS[program] + deeper + DEEPER, early_timeouts=program in TIMED) > 1


def test_the_same_search_finds_that_the_standard_class_hangs():
    result = repro.explore(lambda: nested(concurrent.futures.ThreadPoolExecutor))
    assert result.verdict == "deadlock"
    assert "result" in result.explain()
