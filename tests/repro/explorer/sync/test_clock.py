"""The virtual clock, and fairness to threads that sleep or poll."""

import concurrent.futures as futures
import queue
import threading
import time
from datetime import UTC, datetime, timedelta
from time import monotonic, sleep

import pytest

import repro
from tests.repro.explorer.classics import lock_cycle, together
from tests.repro.explorer.support import outcomes


def test_sleeps_and_timeouts_take_no_real_time():
    def program():
        began, wall = monotonic(), time.time()
        sleep(3600)
        assert not threading.Event().wait(86_400)
        assert not threading.Semaphore(0).acquire(timeout=0.1)
        with pytest.raises(queue.Empty):
            queue.Queue().get(timeout=0.2)
        with pytest.raises(TimeoutError):
            futures.Future().result(0.7)
        assert monotonic() - began >= 90_001
        return round(monotonic() - began), round(time.time() - wall)

    assert outcomes(program) == {(90_001, 90_001)}


def test_a_timeout_can_fire_early_at_the_price_of_a_preemption():
    def program():
        event = threading.Event()
        threading.Timer(1, event.set).start()
        return event.wait(60)

    assert outcomes(program, preemptions=0) == {True}
    assert outcomes(program, preemptions=1) == {True, False}
    assert outcomes(program, early_timeouts=False) == {True}


@pytest.mark.parametrize("bound", [1, None])
@pytest.mark.parametrize("pause", [int, lambda: sleep(0), lambda: sleep(0.01)])
def test_a_polling_loop_ends(pause, bound):
    def program():
        event = threading.Event()
        threading.Thread(target=event.set).start()
        while not event.is_set():
            pause()

    assert repro.explore(program, bound).verdict == "exhausted"


@pytest.mark.parametrize("work", ["poll", "hand over"])
@pytest.mark.slow
def test_a_sleep_ends_though_the_others_stay_busy_until_it_does(work):
    def program():
        stop, items = threading.Event(), queue.Queue(1)

        def first():
            while not stop.is_set():
                work == "poll" or items.put(1)

        def second():
            while not stop.is_set():
                work == "poll" or items.get()

        for each in (first, second):
            threading.Thread(target=each, daemon=True).start()
        sleep(0.5)
        stop.set()

    assert "finished" in repro.replay(program, "v1-0").reason


@pytest.mark.slow
def test_a_long_task_does_not_run_into_a_generous_timeout():
    def fill(items):
        for item in range(2000):
            items.put(item)

    def program():
        with futures.ThreadPoolExecutor(1) as pool:
            pool.submit(fill, queue.Queue()).result(timeout=60)

    assert repro.explore(program, 0, early_timeouts=False).verdict == "exhausted"


def test_timers_that_end_together_end_in_either_order_without_a_preemption():
    def program():
        order = []
        together(*(lambda name=name: (sleep(1), order.append(name)) for name in "ab"))
        return "".join(order)

    assert outcomes(program, preemptions=0) == {"ab", "ba"}


def test_a_heartbeat_does_not_hide_a_lock_cycle():
    def beat():
        while True:
            sleep(1)

    def program():
        threading.Thread(target=beat, daemon=True).start()
        lock_cycle()

    result = repro.explore(program)
    assert result.reason.startswith("lock cycle")
    assert "(beat) waits" not in result.explain()


def test_a_loop_that_watches_the_clock_ends():
    def program():
        end = monotonic() + 60
        while monotonic() < end:
            pass

    assert repro.explore(program).verdict == "exhausted"


@pytest.mark.parametrize("seconds", [1, 30])
@pytest.mark.parametrize(
    ("floor", "options", "verdict"),
    [(-9, {}, "failure"), (0, {}, "exhausted"), (-9, {"early_timeouts": False}, "exhausted")],
)
def test_time_passes_between_two_reads_of_the_clock(seconds, floor, options, verdict):
    def wait_a_little():
        deadline = monotonic() + seconds
        sleep(max(floor, deadline - monotonic()))

    result = repro.explore(lambda: together(wait_a_little), **options)
    assert result.verdict == verdict
    assert ("delayed by 1 s" in " ".join(result.assumptions)) == (floor == 0)


def test_a_clock_that_is_a_class_attribute_takes_no_argument():
    class Timer:
        now = time.monotonic

    assert outcomes(lambda: sleep(5) or round(Timer().now() - monotonic())) == {0}


def test_times_that_are_read_outside_the_lock_can_be_stored_out_of_order():
    def program():
        lock, times = threading.Lock(), []

        def note():
            now = time.monotonic_ns()
            with lock:
                times.append(now)

        together(note, note)
        assert times == sorted(times)

    assert repro.explore(program).verdict == "failure"


def test_no_duration_is_zero():
    def program():
        for clock in (time.perf_counter, time.time, time.monotonic_ns):
            assert clock() < clock()

    assert repro.explore(program).verdict == "exhausted"


def test_datetime_is_on_the_virtual_clock_during_a_search_only():
    def program():
        began = datetime.now(UTC)
        sleep(3600)
        assert timedelta(hours=1) <= datetime.now(UTC) - began < timedelta(hours=1, seconds=1)

    real = vars(datetime)["now"]
    assert repro.explore(program).verdict == "exhausted"
    assert vars(datetime)["now"] is real
    assert abs(datetime.now().timestamp() - time.time()) < 600


def test_a_thread_may_be_delayed_before_it_asks_datetime():
    def wait():
        end = datetime.now() + timedelta(seconds=0.5)
        sleep((end - datetime.now()).total_seconds())

    assert isinstance(repro.explore(lambda: together(wait)).error, ValueError)
