"""Tasks that wait for their own pool, or for each other's, finish."""

import queue
import threading
import time
from concurrent.futures import (
    ALL_COMPLETED,
    FIRST_COMPLETED,
    FIRST_EXCEPTION,
    Future,
    as_completed,
    wait,
)

import pytest

from taskgroup import Context, ThreadPoolExecutor, parallel_map
from tests.taskgroup.executor.support import explored, quiesce

JOINS = {
    "result": lambda fs, timeout: [f.result(timeout) for f in fs],
    "exception": lambda fs, timeout: [f.exception(timeout) for f in fs],
    "wait": lambda fs, timeout: wait(fs, timeout, ALL_COMPLETED),
    "first exception": lambda fs, timeout: wait(fs, timeout, FIRST_EXCEPTION),
    "first completed": lambda fs, timeout: [wait([f], timeout, FIRST_COMPLETED) for f in fs],
    "as_completed": lambda fs, timeout: list(as_completed(fs, timeout)),
}


def from_a_task(pool, body):
    return pool.submit(body).result()


def from_a_callback(pool, body):
    attached, outcome = threading.Event(), Future()
    pool.submit(attached.wait).add_done_callback(lambda _: outcome.set_result(body()))
    attached.set()
    return outcome.result()


def from_an_input_iterator(pool, body):
    def items():
        yield body()

    return pool.submit(lambda: next(pool.map(lambda x: x, items(), buffersize=1))).result()


@pytest.mark.parametrize("place", [from_a_task, from_a_callback, from_an_input_iterator])
@pytest.mark.parametrize("timeout", [None, 60])
@explored
def test_every_way_to_wait_makes_progress_on_one_worker(place, timeout):
    def body():
        for name, join in JOINS.items():
            futures = [pool.submit(int), pool.submit(int)]
            join(futures, timeout)
            assert all(future.done() for future in futures), name
        return list(pool.map(abs, [-1, -2], timeout=timeout))

    with ThreadPoolExecutor(1) as pool:
        assert place(pool, body) == [1, 2]


def test_each_item_of_a_batch_hands_a_step_to_the_same_worker():
    with ThreadPoolExecutor(1) as pool:
        squares = pool.map(lambda n: pool.submit(pow, n, 2).result(), range(200))
        assert list(squares) == [n * n for n in range(200)]


def test_three_maps_one_inside_another():
    def level(path):
        return path if len(path) == 3 else list(pool.map(level, [(*path, i) for i in range(5)]))

    with ThreadPoolExecutor(2) as pool:
        got = level(())
    assert got == [[[(z, y, x) for x in range(5)] for y in range(5)] for z in range(5)]


def test_a_tree_walk_joined_with_wait():
    leaves = []

    def visit(path):
        if len(path) == 3:
            leaves.append(path)
        else:
            assert not wait([pool.submit(visit, path + c) for c in "abc"]).not_done

    with ThreadPoolExecutor(2) as pool:
        pool.submit(visit, "").result()
    assert len(leaves) == len(set(leaves)) == 27


@pytest.mark.parametrize("depth", [300, pytest.param(2000, marks=pytest.mark.slow)])
def test_a_deep_chain_uses_no_stack(depth):
    def descend(n):
        return 1 + pool.submit(descend, n - 1).result() if n else 0

    with ThreadPoolExecutor(2) as pool:
        assert pool.submit(descend, depth).result() == depth


def test_a_chain_of_callbacks_is_not_recursion():
    finished, steps = threading.Event(), []

    def step(n):
        steps.append(n)
        if n == 2000:
            finished.set()
        else:
            # Each waits until its callback is on, or the callback would run in this very call.
            gate = threading.Event()
            pool.submit(gate.wait).add_done_callback(lambda _: step(n + 1))
            gate.set()

    with ThreadPoolExecutor(1) as pool:
        step(0)
        finished.wait()
    assert steps == list(range(2001))


@explored
def test_an_inner_loop_uses_the_idle_workers():
    together = threading.Barrier(3)
    with ThreadPoolExecutor(4) as pool:
        seats = pool.submit(lambda: sorted(pool.map(together.wait, [None] * 3))).result()
    assert seats == [0, 1, 2]


@pytest.mark.parametrize("by_way_of_another_pool", [False, True])
@explored
def test_a_lock_may_be_held_across_a_wait(by_way_of_another_pool):
    lock = threading.Lock()

    def inner(n):
        return pool.submit(str, n).result()

    def outer(n):
        with lock:
            return other.submit(inner, n).result() if by_way_of_another_pool else inner(n)

    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(2) as pool:
        assert list(pool.map(outer, range(5))) == list("01234")


@pytest.mark.parametrize("starter", ["supervisor", "sender", "finished child"])
@explored
def test_a_slot_goes_to_a_descendant_that_the_awaited_task_needs(starter):
    pipe, received = queue.Queue(maxsize=1), Future()

    def start_receiver():
        pool.submit(lambda: received.set_result(list(iter(pipe.get, None))))

    def send():
        if starter == "sender":
            quiesce()
            start_receiver()
        for n in [0, 1, 2, None]:
            pipe.put(n)

    def supervise():
        if starter == "finished child":
            first = pool.submit(lambda: (quiesce(), pool.submit(send), start_receiver())[1])
            return first.result().result()
        sender = pool.submit(send)
        if starter == "supervisor":
            quiesce()
            start_receiver()
        return sender.result()

    with ThreadPoolExecutor(2) as pool:
        pool.submit(supervise).result()
    assert received.result() == [0, 1, 2]


@explored
def test_a_waiter_lends_to_a_descendant_once_its_rival_has_a_slot_of_its_own_again():
    release = threading.Event()

    def rival():
        pool.submit(time.sleep, 2)
        shared.result()

    def releaser():
        time.sleep(1)
        pool.submit(release.set)
        shared.result()

    with ThreadPoolExecutor(3) as pool:
        shared = pool.submit(release.wait)
        futures = [pool.submit(releaser), pool.submit(rival)]
        assert not wait(futures).not_done


@explored
def test_first_completed_sees_the_quick_one_while_the_other_is_stuck():
    release = threading.Event()

    def race():
        stuck, quick = pool.submit(release.wait), pool.submit(str, "quick")
        done, _ = wait([stuck, quick], return_when=FIRST_COMPLETED)
        release.set()
        return done == {quick}

    with ThreadPoolExecutor(3) as pool:
        pool.submit(time.sleep, 1)
        pool.submit(time.sleep, 1)
        assert pool.submit(race).result()


@explored
def test_a_foreign_future_ends_a_wait_while_the_child_has_the_slot():
    release, stop = threading.Event(), Future()

    def parent():
        done, _ = wait([pool.submit(release.wait), stop], return_when=FIRST_COMPLETED)
        release.set()
        return done

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(parent)
        quiesce()
        stop.set_result(None)
        assert future.result() == {stop}


@pytest.mark.parametrize("levels_above", [0, 2])
@explored
def test_a_timeout_is_kept_while_the_child_is_stuck(levels_above):
    release = threading.Event()

    def parent(levels):
        if levels:
            return pool.submit(parent, levels - 1).result()
        began = time.monotonic()
        with pytest.raises(TimeoutError):
            pool.submit(release.wait).result(timeout=5)
        return time.monotonic() - began

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(parent, levels_above).result() == pytest.approx(5, abs=0.1)
        release.set()


@pytest.mark.parametrize(
    "pools, workers, join", [(2, 1, "as_completed"), (3, 1, "wait"), (2, 2, "result")]
)
@explored
def test_pools_that_wait_for_each_other(pools, workers, join):
    local, all_busy = threading.local(), threading.Barrier(pools * workers)
    cycle = [ThreadPoolExecutor(workers, "", setattr, (local, "tag", i)) for i in range(pools)]

    def ask(i):
        all_busy.wait()
        future = cycle[(i + 1) % pools].submit(lambda: local.tag)
        JOINS[join]([future], None)
        return local.tag, future.result()

    futures = [cycle[i].submit(ask, i) for i in range(pools) for _ in range(workers)]
    expected = [(i, (i + 1) % pools) for i in range(pools) for _ in range(workers)]
    assert [future.result() for future in futures] == expected


@explored
def test_leaving_an_inner_pools_with_block_is_a_wait():
    def parent():
        with ThreadPoolExecutor(1) as inner:
            future = inner.submit(lambda: outer.submit(int, 7).result())
        return future.result()

    with ThreadPoolExecutor(1) as outer:
        assert outer.submit(parent).result() == 7


@explored
def test_an_as_completed_iterator_can_be_handed_to_a_task():
    gate = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(int, 1)
        first.result()
        consumer = pool.submit(lambda: gate.wait() and next(completed).result())
        completed = as_completed([first, pool.submit(int, 2)])
        assert next(completed) is first
        gate.set()
        assert consumer.result() == 2


@pytest.mark.parametrize("workers", [1, 2])
@explored
def test_the_items_of_a_context_that_borrows_the_pools_threads_lend_like_tasks(workers):
    def item(n):
        quiesce()
        return pool.submit(abs, n).result()

    def task(_):
        return parallel_map(item, [-1, -2, -3], context=context)

    with ThreadPoolExecutor(workers) as pool, Context(executor=pool) as context:
        assert list(pool.map(task, range(3))) == [[1, 2, 3]] * 3


def test_a_loop_whose_items_wait_for_the_pool_is_fine_with_a_slot_to_spare():
    def task():
        return parallel_map(lambda n: pool.submit(abs, n).result(), range(0, -20, -1))

    with ThreadPoolExecutor(2) as pool:
        assert pool.submit(task).result() == list(range(20))
