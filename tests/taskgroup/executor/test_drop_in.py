"""What worked with the standard class works the same."""

import ast
import asyncio
import concurrent.futures
import gc
import inspect
import itertools
import re
import sys
import threading
import time
import weakref
from concurrent.futures import CancelledError, as_completed, wait
from pathlib import Path

import pytest

from taskgroup import ThreadPoolExecutor
from taskgroup._executor import executor
from taskgroup._executor.state import ExecutorTask, FutureWait
from tests.taskgroup.executor.support import explored, quiesce


def test_the_signatures_are_the_standard_ones():
    for name in ["__init__", "submit", "map", "shutdown"]:
        ours, standard = (
            [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]
            for method in (
                getattr(ThreadPoolExecutor, name),
                getattr(concurrent.futures.ThreadPoolExecutor, name),
            )
        )
        later = {"buffersize", "ctxkwargs"}
        assert [p for p in ours if p[0] not in later] == [p for p in standard if p[0] not in later]
    assert "max_workers" in inspect.signature(ThreadPoolExecutor).parameters
    assert "class ThreadPoolExecutor" in inspect.getsource(ThreadPoolExecutor)


def test_one_folder_uses_the_standard_librarys_private_names():
    def names(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
                yield node.attr
            elif isinstance(node, ast.alias):
                yield from node.name.split(".")

    files = Path(executor.__file__).parent.rglob("*.py")
    prying = [path for path in files if any(re.match("_[^_]", name) for name in names(path))]
    assert {path.parent.name for path in prying} == {"stdlib"}


def test_a_future_has_the_attributes_of_a_standard_one():
    with ThreadPoolExecutor(1) as pool:
        assert vars(pool.submit(int)).keys() == vars(concurrent.futures.Future()).keys()


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="max_workers"):
        ThreadPoolExecutor(0)
    with pytest.raises(TypeError, match="initializer"):
        ThreadPoolExecutor(initializer=3)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(ValueError, match="buffersize"):
            pool.map(str, "a", buffersize=0)
        with pytest.raises(TypeError, match="buffersize"):
            pool.map(str, "a", buffersize=2.0)


@pytest.mark.parametrize("cpus, workers", [(1, 5), (64, 32)])
def test_the_default_size_follows_the_usable_cpus(monkeypatch, cpus, workers):
    monkeypatch.setattr(executor, "usable_cpus", lambda: cpus)
    assert ThreadPoolExecutor()._max_workers == workers


def test_it_can_be_asyncios_default_executor():
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2, "mine"))
        return await asyncio.to_thread(lambda: threading.current_thread().name)

    assert asyncio.run(main()) == "mine_0"


def test_a_parent_and_its_child_can_each_run_an_event_loop():
    async def parent():
        return pool.submit(asyncio.run, asyncio.sleep(0, 7)).result()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(asyncio.run, parent()).result() == 7


def test_a_subclass_sees_every_submission_and_the_usual_attributes():
    class Counting(ThreadPoolExecutor):
        submitted = 0

        def submit(self, fn, /, *args, **kwargs):
            self.submitted += 1
            return super().submit(fn, *args, **kwargs)

    running = threading.Barrier(2)
    with Counting(1) as pool:
        pool.submit(lambda: (running.wait(), running.wait()))
        running.wait()
        results = pool.map(pow, [2, 3], [2, 2])
        assert (pool._work_queue.qsize(), len(pool._threads)) == (2, 1)
        assert not (pool._shutdown or pool._broken)
        running.wait()
        assert list(results) == [4, 9]
    assert pool._shutdown
    assert pool.submitted == 3


@explored
def test_a_future_goes_through_the_standard_states():
    with ThreadPoolExecutor(1) as pool:
        first, second = pool.submit(time.sleep, 1), pool.submit(int)
        third = pool.submit(dict, fn=1, self=2)
        assert isinstance(first, concurrent.futures.Future)
        quiesce()
        assert first.running()
        assert not first.cancel()
        assert "state=pending" in repr(second)
        assert second.cancel()
        with pytest.raises(CancelledError):
            second.result()
        with pytest.raises(TimeoutError):
            first.exception(0.1)
        assert concurrent.futures.Future.result(third) == {"fn": 1, "self": 2}
        with pytest.raises(SystemExit):
            pool.submit(sys.exit).result()


@pytest.mark.parametrize("queued", [False, True])
@explored
def test_a_future_completed_by_hand_wakes_the_task_that_waits(queued):
    release = threading.Event()
    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as pool:
        future = other.submit(release.wait)
        future = other.submit(int) if queued else future
        waiter = pool.submit(future.result)
        quiesce()
        future.set_result("by hand")
        assert waiter.result() == "by hand"
        release.set()


@explored
def test_a_callback_that_raises_costs_no_slot(caplog):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(time.sleep, 1).add_done_callback(sys.exit)
        assert pool.submit(int, 7).result() == 7
    assert "Exception in worker" in caplog.text


@explored
def test_an_idle_thread_is_used_before_a_new_one():
    with ThreadPoolExecutor(8) as pool:
        assert len({quiesce() or pool.submit(threading.get_ident).result() for _ in "abc"}) == 1


def test_tasks_start_in_order_and_map_needs_no_reader():
    order = []
    with ThreadPoolExecutor(1) as pool:
        pool.map(order.append, range(1000))
    assert order == list(range(1000))


@pytest.mark.parametrize("buffersize", [None, 4])
def test_an_error_in_maps_input_reaches_the_caller(buffersize):
    def rows():
        yield from range(300)
        raise OSError("truncated file")

    with ThreadPoolExecutor(2) as pool, pytest.raises(OSError, match="truncated"):
        list(pool.map(str, rows(), buffersize=buffersize))


def test_buffersize_bounds_the_reading_and_keeps_the_pool_alive():
    source = itertools.count()
    results = ThreadPoolExecutor(2).map(str, source, buffersize=3)
    assert list(itertools.islice(results, 5)) == list("01234")
    assert next(source) == 3 + 5


@explored
def test_maps_timeout_counts_from_the_call_and_cancels_the_rest():
    ran = []
    with ThreadPoolExecutor(1) as pool:
        results = pool.map(lambda n: ran.append(time.sleep(2) or n), range(5), timeout=3)
        next(results)
        with pytest.raises(TimeoutError):
            next(results)
    assert ran == [0, 1]


class Blob:
    pass


def freed_flag(thing):
    lock = threading.Lock()
    lock.acquire()
    weakref.finalize(thing, lock.release)
    return lock


def wait_until(flag):
    # In short spells, since without the GIL a thread frees its own objects only while it runs.
    assert any(flag.acquire(timeout=0.01) for _ in range(3000))


@pytest.mark.parametrize("fails", [False, True])
def test_an_idle_pool_keeps_neither_arguments_nor_outcomes(fails, request):
    gc.disable()
    request.addfinalizer(gc.enable)

    class Failure(Exception):
        pass

    def task(_):
        del _
        if fails:
            raise Failure
        return Blob()

    with ThreadPoolExecutor(2) as pool:
        argument = Blob()
        argument_freed = freed_flag(argument)
        future = pool.submit(task, argument)
        del argument
        outcome_freed = freed_flag(future.exception() or future.result())
        wait_until(argument_freed)
        del future
        wait_until(outcome_freed)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("join", [lambda future: future.result(), lambda future: wait([future])])
@explored
def test_an_arguments_finalizer_may_need_a_lock_that_the_waiter_holds(join, nested):
    # Re-entrant, since without the GIL the finalizer may run on the thread that made the object.
    lock, in_time = threading.RLock(), []

    class Lease:
        def __del__(self):
            in_time.append(lock.acquire(timeout=100))

    def borrow():
        with lock:
            future = pool.submit(lambda _: time.sleep(1), leases.pop())
            join(future)

    leases = [Lease()]
    with ThreadPoolExecutor(2) as pool:
        pool.submit(borrow).result() if nested else borrow()
    assert in_time == [True]


def count(kind):
    gc.collect()
    return sum(type(each) is kind for each in gc.get_objects())


def test_a_relay_of_tasks_and_a_polling_loop_leave_no_trail():
    counts, finished = [], threading.Event()

    def relay(n):
        if n:
            return pool.submit(relay, n - 1) and None
        pending = other.submit(finished.wait)
        for _ in range(50):
            wait([pending], timeout=1e-6)
            with pytest.raises(TimeoutError):
                next(as_completed([pending], timeout=1e-4))
            with pytest.raises(TimeoutError):
                pending.result(1e-6)
        counts.extend([count(ExecutorTask) - before[0], count(FutureWait) - before[1]])
        return finished.set()

    before = count(ExecutorTask), count(FutureWait)
    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(2) as pool:
        pool.submit(relay, 500)
    assert max(counts) < 10


def test_a_task_at_the_end_of_its_stack_gets_recursion_error_and_the_pool_goes_on():
    def dive():
        try:
            return dive()
        except RecursionError:
            return pool.submit(int, 7).result()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(dive).result() == 7
