"""`rescue_pools` on real threads."""

import asyncio
import concurrent.futures
import gc
import itertools
import logging
import queue
import sys
import threading
import time
import weakref
from concurrent.futures import Future, wait

import pytest

import taskgroup
from taskgroup import rescue_pools
from taskgroup._rescue import report, stdlib, watcher

Standard = concurrent.futures.ThreadPoolExecutor
AFTER = 0.02


class Subclass(Standard):
    def __init__(self, workers, **options):
        super().__init__(workers, **options)
        self._work_queue = queue.Queue()


def chained(pool, fn=int, *args):
    """Wait for a task by way of a plain future, which no executor can see."""
    plain = Future()
    pool.submit(fn, *args).add_done_callback(lambda done: plain.set_result(done.result()))
    return plain.result()  # the waiting line


def until(condition):
    while not condition():
        time.sleep(0.002)


@pytest.mark.parametrize("executor", [Standard, Subclass, taskgroup.ThreadPoolExecutor])
def test_a_pool_that_starved_before_the_call_is_rescued_with_one_warning(executor, caplog):
    local, submit = threading.local(), Standard.submit

    def setup():
        local.name = "initialized"

    with executor(1, thread_name_prefix="jobs", initializer=setup) as pool:
        futures = [pool.submit(chained, pool, lambda: local.name) for _ in range(3)]
        with rescue_pools(AFTER) as rescue:
            assert [future.result() for future in futures] == ["initialized"] * 3
    assert rescue.rescues >= 3
    assert Standard.submit is submit
    (warning,) = caplog.messages
    line = chained.__code__.co_firstlineno + 4
    for part in ["'jobs'", f"{__file__}:{line} in chained", "taskgroup.blocking()"]:
        assert part in warning
    assert not [t for t in threading.enumerate() if t.name.startswith(("jobs", "taskgroup-r"))]


def test_many_round_trips_through_an_event_loop_take_a_few_threads():
    names = set()

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(Standard(2, "trips"))

        def outer(n):
            names.add(sum(thread.name.startswith("trips") for thread in threading.enumerate()))
            return asyncio.run_coroutine_threadsafe(asyncio.to_thread(abs, -n), loop).result()

        return await asyncio.gather(*[asyncio.to_thread(outer, n) for n in range(20)])

    with rescue_pools(AFTER):
        assert asyncio.run(main()) == [*range(20)]
    assert max(names) <= 12


def test_awaited_children_start_in_order_without_backing_off():
    order = []

    def descend(n):
        if n:
            return pool.submit(descend, n - 1).result()
        return len(wait([pool.submit(order.append, n) for n in range(20)]).done)

    with rescue_pools(AFTER), Standard(1) as pool:
        assert pool.submit(descend, 12).result() == 20
    assert order == [*range(20)]


def test_a_worker_that_is_blocked_on_its_own_full_queue_is_freed():
    with rescue_pools(AFTER), Standard(1) as pool:
        pool._work_queue = queue.Queue(2)
        futures = pool.submit(lambda: [pool.submit(abs, -n) for n in range(4)]).result()
        assert [future.result() for future in futures] == [0, 1, 2, 3]


def test_a_queue_that_holds_items_beside_their_priorities_is_rescued():
    numbers = itertools.count()

    class Prioritized(queue.PriorityQueue):
        def _put(self, item):
            super()._put((next(numbers), item))

        def _get(self):
            return super()._get()[1]

    with rescue_pools(AFTER), Standard(1) as pool:
        pool._work_queue = Prioritized()
        assert pool.submit(chained, pool, int, 7).result() == 7


def test_a_worker_that_stalls_inside_a_log_handler_is_rescued(monkeypatch):
    monkeypatch.setattr(report, "_HANDLER_SECONDS", 0.01)
    messages = queue.SimpleQueue()

    class Shipping(logging.Handler):
        def emit(self, record):  # It is called with the handler's lock held.
            messages.put(chained(pool, str, "shipped") if record.msg == "hello" else record.msg)

    logger = logging.getLogger("taskgroup")
    monkeypatch.setattr(logger, "handlers", [Shipping()])
    with rescue_pools(AFTER), Standard(1) as pool:
        pool.submit(logger.warning, "hello").result()
        assert messages.get() == "shipped"
        assert "has stalled" in messages.get()


def test_a_dropped_pool_is_rescued_and_the_watch_keeps_no_pool_alive():
    event = threading.Event()
    with rescue_pools(AFTER):
        pool = Standard(1)
        waiter, _ = pool.submit(event.wait), pool.submit(event.set)
        reference = weakref.ref(pool)
        del pool
        assert waiter.result()
        until(lambda: reference() is None or gc.collect() < 0)


@pytest.mark.parametrize("executor", [Standard, taskgroup.ThreadPoolExecutor])
def test_a_task_that_sleeps_or_computes_causes_no_rescue(executor):
    def compute():
        end = time.monotonic() + 3 * AFTER
        while time.monotonic() < end:
            pass

    submitted = threading.Event()
    with executor(2) as pool:
        pool.submit(submitted.wait)
        pool.submit(lambda: (time.sleep(5 * AFTER), compute(), submitted.set()))
        pool.submit(int)
        with rescue_pools(AFTER) as rescue:
            submitted.wait()
    assert rescue.rescues == 0


@pytest.mark.parametrize("executor", [Standard, taskgroup.ThreadPoolExecutor])
def test_spare_threads_are_capped(executor, monkeypatch, caplog):
    monkeypatch.setattr(watcher, "MAX_SPARE_THREADS", 2)
    release, started = threading.Event(), []
    with rescue_pools(0.005) as rescue, executor(1) as pool:
        pool.map(lambda n: (started.append(n), release.wait()), range(9))
        until(lambda: "2 spare threads, the limit" in caplog.text)
        assert rescue.rescues == 2
        release.set()
    assert sorted(started) == [*range(9)]


@pytest.mark.parametrize("failure", ["raises", "blocks"])
def test_an_initializer_that_fails_on_a_spare_thread_loses_nothing(failure):
    release, devices = threading.Event(), queue.Queue()
    devices.put("the only one")
    with rescue_pools(AFTER) as rescue, Standard(1, "", devices.get, [failure == "blocks"]) as pool:
        pool.submit(release.wait)
        queued = pool.submit(int, 7)
        until(lambda: rescue.rescues >= 2)
        assert not queued.done()
        release.set()
        assert (queued.result(), pool.submit(int, 8).result()) == (7, 8)
    for _ in range(rescue.rescues):
        devices.put(None)


def test_one_thread_serves_all_handles_until_the_last_is_closed():
    def watchers():
        return sum(thread.name == "taskgroup-rescue" for thread in threading.enumerate())

    with rescue_pools(3600) as slow, Standard(1) as pool:
        with rescue_pools(AFTER) as quick:
            pool.submit(chained, pool).result()
        quick.close()
        assert (watchers(), slow.rescues) == (1, quick.rescues)
    assert watchers() == 0


@pytest.mark.parametrize("after", [0, -1, float("nan"), float("inf"), "5", None])
def test_a_bad_time_is_refused(after):
    with pytest.raises((TypeError, ValueError), match="after must be"):
        rescue_pools(after)


def test_an_unknown_python_is_refused(monkeypatch):
    monkeypatch.setattr(concurrent.futures.thread, "_worker", lambda state: None)
    with pytest.raises(RuntimeError, match=f"does not know .* {sys.version.split()[0][:4]}"):
        rescue_pools()


@pytest.mark.skipif(sys.version_info < (3, 14), reason="came with Python 3.14")
def test_an_interpreter_pool_is_left_alone():
    with concurrent.futures.InterpreterPoolExecutor(1) as pool, Standard(1) as plain:
        wait([pool.submit(int), plain.submit(int)])
        assert [stdlib.queue_of(thread) for thread in pool._threads] == [None]
        assert [stdlib.queue_of(thread) for thread in plain._threads] == [plain._work_queue]
