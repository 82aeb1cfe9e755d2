"""Futures that wait in a cycle get DeadlockError, and no others do."""

import threading
import time
from concurrent.futures import FIRST_COMPLETED, FIRST_EXCEPTION, Future, as_completed, wait

import pytest

from taskgroup import DeadlockError, ThreadPoolExecutor
from tests.taskgroup.executor.support import explored, quiesce

JOINS = {
    "result": lambda f: f.result(),
    "exception": lambda f: f.exception(),
    "wait": lambda f: wait([f]),
    "as_completed": lambda f: list(as_completed([f])),
}


@pytest.mark.parametrize(
    "members, join",
    [*((each, "result") for each in ["a", "aa", "aaa", "ab"]), *(("aba", each) for each in JOINS)],
)
@explored
def test_every_member_fails_and_the_pools_go_on(members, join):
    futures, ready = [], threading.Event()

    def member(i):
        ready.wait()
        JOINS[join](futures[(i + 1) % len(members)])

    with ThreadPoolExecutor(2) as a, ThreadPoolExecutor(1) as b:
        futures += [{"a": a, "b": b}[name].submit(member, i) for i, name in enumerate(members)]
        ready.set()
        assert all(isinstance(future.exception(), DeadlockError) for future in futures)
        assert a.submit(int, 1).result() == b.submit(int, 1).result() == 1


@explored
def test_the_error_names_the_cycle_from_each_members_place():
    ready = threading.Event()

    def egg():
        ready.wait()
        second.result()

    def hen():
        first.result()

    egg.__qualname__, hen.__qualname__ = "egg", "hen"
    with ThreadPoolExecutor(1) as pool:
        first, second = pool.submit(egg), pool.submit(hen)
        bystander = pool.submit(lambda: first.exception())
        ready.set()
    assert "egg -> hen -> egg" in str(first.exception())
    assert "hen -> egg -> hen" in str(second.exception())
    assert bystander.result() is first.exception()


def pair(pool, first):
    """Run `first(the second's future)` beside a second task that waits for it."""
    ready = threading.Event()
    futures = [pool.submit(lambda: ready.wait() and first(futures[1]))]
    futures.append(pool.submit(lambda: futures[0].result()))
    ready.set()
    return futures[1]


@explored
def test_a_cycle_with_a_timeout_in_it_times_out():
    with ThreadPoolExecutor(2) as pool:
        assert type(pair(pool, lambda other: other.result(5)).exception()) is TimeoutError


@pytest.mark.parametrize("way_out", ["running", "queued", "foreign"])
@explored
def test_first_completed_with_another_way_out_is_no_cycle(way_out):
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(1) as other_pool:
        if way_out == "queued":
            other_pool.submit(time.sleep, 1)
        out = Future() if way_out == "foreign" else other_pool.submit(time.sleep, 1)
        future = pair(pool, lambda other: wait([other, out], return_when=FIRST_COMPLETED).done)
        quiesce()
        if way_out == "foreign":
            out.set_result(None)
        assert future.result() == {out}


@pytest.mark.parametrize("ending", ["finishes", "is cancelled"])
@explored
def test_first_exception_becomes_a_cycle_when_its_last_way_out_closes(ending):
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(1) as other_pool:
        other_pool.submit(time.sleep, 1)
        out = other_pool.submit(int)
        future = pair(pool, lambda other: wait([other, out], return_when=FIRST_EXCEPTION))
        quiesce()
        assert not future.done()
        assert ending == "finishes" or out.cancel()
        assert isinstance(future.exception(), DeadlockError)


@explored
def test_a_callback_may_wait_for_a_task_that_waits_for_the_callbacks_future():
    got = Future()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(time.sleep, 1)
        second = pool.submit(lambda: first.result() or 7)
        first.add_done_callback(lambda _: got.set_result(second.result()))
        assert got.result() == 7
