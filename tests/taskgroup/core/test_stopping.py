import asyncio
import contextvars
import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from taskgroup import (
    CancelledError,
    Context,
    TaskGroup,
    cancelled,
    parallel_for,
    parallel_map,
    run_async,
    sleep,
)
from tests.taskgroup.loops.tools import (
    Boom,
    boom,
    every_loop,
    meeting,
    notes,
    reached,
    until_cancelled,
)


def test_cancelled_is_false_outside_and_in_healthy_work():
    assert not cancelled()
    assert parallel_map(lambda _: cancelled(), range(9)) == [False] * 9


@every_loop
def test_a_timeout_reaches_nested_loops_and_comes_once_they_end(loop, clock):
    started, ended = [], []
    expire = threading.Barrier(4, action=lambda: setattr(clock, "now", 10))

    def inner(x):
        started.append(x)
        expire.wait()
        assert cancelled()
        ended.append(x)

    with pytest.raises(TimeoutError, match="within 5 seconds") as caught:
        loop(lambda _: parallel_for(inner, range(100)), range(100), timeout=5)
    assert len(started) == len(ended) == 4
    assert notes(caught.value) == ""


def test_a_timeout_on_the_real_clock_needs_no_other_thread():
    with Context(1), pytest.raises(TimeoutError):
        parallel_for(until_cancelled, itertools.count(), timeout=0.01)


def test_a_timeout_stops_quick_items_at_once(clock):
    ran = []
    with Context(1), pytest.raises(TimeoutError):
        parallel_for(lambda x: ran.append(x) or setattr(clock, "now", x), range(9999), timeout=3000)
    assert ran[-1] == 3000


@every_loop
def test_a_loop_cut_short_never_returns_though_every_item_did(loop, clock):
    def body(_):
        clock.now = 10
        with suppress(CancelledError):
            parallel_for(abs, [1])
        return "half a result"

    with pytest.raises(TimeoutError):
        loop(body, range(1), timeout=5)


def test_an_inner_timeout_is_that_items_own_business(clock):
    def body(_):
        with pytest.raises(TimeoutError):
            parallel_for(lambda _: setattr(clock, "now", 2), range(3), timeout=1)
        return cancelled()

    assert parallel_map(body, [0], timeout=5) == [False]


def test_whichever_comes_first_of_failure_and_timeout_is_raised(clock):
    meet = meeting(2)

    def fails_first(x):
        meet()
        boom() if x == 0 else until_cancelled()
        clock.now = 10

    with pytest.raises(Boom):
        parallel_for(fails_first, range(2), timeout=5)
    with pytest.raises(TimeoutError) as caught:
        parallel_for(lambda _: setattr(clock, "now", 20) or boom("late"), [0], timeout=5)
    assert "Boom: late" in notes(caught.value)


@every_loop
def test_cancel_reaches_nested_loops_in_another_context_too(loop):
    meet, started = meeting(3), []

    def inner(x):
        started.append(x)
        meet()
        until_cancelled()

    with Context(2) as other, Context(2), TaskGroup() as group:
        task = group.spawn(loop, inner, range(100), context=other)
        meet()
        group.cancel()
    assert len(started) == 2
    with pytest.raises(CancelledError):
        task.result()


def test_cancel_stops_quick_items_at_once():
    ran = []
    with Context(1), TaskGroup() as group:
        group.spawn(
            parallel_for, lambda x: group.cancel() if x == 3000 else ran.append(x), range(9999)
        )
    assert ran == list(range(3000))


def test_run_async_runs_off_the_event_loop_in_the_callers_context():
    name = contextvars.ContextVar("name")

    async def main():
        name.set("caller")
        with Context(3) as context:
            result = await run_async(
                lambda n: (threading.get_ident(), name.get(), parallel_map(abs, n)), [-1]
            )
        assert result[0] != threading.get_ident()
        assert result[1:] == ("caller", [1])
        assert context.statistics().loops == 1
        with pytest.raises(Boom):
            await run_async(boom)
        with pytest.raises(RuntimeError, match="StopIteration"):
            await run_async(next, iter(()))

    asyncio.run(main())


def test_cancelling_run_async_cancels_the_loops_and_waits_for_them():
    meet, release, ended = meeting(5), threading.Event(), []

    def inner(x):
        meet()
        until_cancelled()
        reached(release)
        ended.append(x)

    async def main():
        call = run_async(parallel_for, lambda _: parallel_for(inner, range(50)), range(50))
        task = asyncio.create_task(call)
        await asyncio.to_thread(meet)
        for _ in range(5):
            task.cancel()
            await asyncio.sleep(0)
        assert not task.done()
        release.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(ended) == 4

    asyncio.run(main())


def test_run_async_cancelled_before_it_has_a_thread_never_runs():
    release, ran = threading.Event(), []

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        busy = loop.run_in_executor(None, reached, release)
        task = asyncio.create_task(run_async(ran.append, 1))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        release.set()
        await busy

    asyncio.run(main())
    assert ran == []


def test_run_async_passes_keywords_on():
    assert asyncio.run(run_async(dict, fn=1, timeout=2)) == {"fn": 1, "timeout": 2}


def test_sleep_outside_any_work_just_sleeps():
    began = time.monotonic()
    sleep(0.06)  # longer than one of the main thread's naps
    assert time.monotonic() - began > 0.04
    for bad in (-1, float("nan"), "1"):
        with pytest.raises((TypeError, ValueError), match="length of a sleep"):
            sleep(bad)


def test_sleep_ends_when_a_lower_item_fails_and_not_when_a_higher_one_does():
    meet, slept = meeting(3), []

    def body(x):
        meet()
        if x == 1:
            boom()
        parallel_for(sleep, [math.inf if x else 0.02])
        slept.append(x)

    with pytest.raises(Boom) as caught:
        parallel_for(body, range(3))
    assert slept == [0]
    assert "also failed" not in notes(caught.value)


def test_sleep_ends_when_run_async_is_cancelled():
    started = threading.Event()

    async def main():
        task = asyncio.create_task(run_async(lambda: started.set() or sleep(1000)))
        await asyncio.to_thread(reached, started)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
