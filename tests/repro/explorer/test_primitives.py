"""Each primitive is controlled, and gives exactly the outcomes that the real one can."""

import _thread
import concurrent.futures as futures
import contextvars
import queue
import threading
import time
from queue import SimpleQueue
from threading import Lock, RLock
from time import monotonic, sleep

import pytest

import repro
import taskgroup
from tests.repro.explorer.classics import lock_cycle, together


def outcomes(program, **options):
    """What `program` can return."""
    found = []
    result = repro.explore(lambda: found.append(program()), prune=False, **options)
    assert result.verdict == "exhausted", result.explain()
    return set(found)


@pytest.mark.parametrize("make", [Lock, RLock, threading.Condition, threading.BoundedSemaphore])
def test_a_mutex_excludes_and_admits_either_order(make):
    def program():
        mutex, other, order = make(), threading.Lock(), []

        def enter(name):
            with mutex:
                order.append(name)
                with other:
                    order.append(name)

        together(lambda: enter("a"), lambda: enter("b"))
        return "".join(order)

    assert outcomes(program) == {"aabb", "bbaa"}


@pytest.mark.parametrize("make", [queue.Queue, SimpleQueue, lambda: queue.Queue(1)])
def test_a_queue_gives_every_order(make):
    def program():
        items = make()
        for name in "ab":
            threading.Thread(target=items.put, args=[name]).start()
        return items.get() + items.get()

    assert outcomes(program) == {"ab", "ba"}


@pytest.mark.parametrize(
    "look",
    ["locked", "try", "timeout"],
)
def test_a_look_at_a_lock_can_land_inside_a_section_with_no_other_step(look):
    def program():
        lock = threading.Lock()

        def section():
            with lock:
                pass

        threading.Thread(target=section, daemon=True).start()
        if look == "locked":
            return lock.locked()
        return lock.acquire(False) if look == "try" else lock.acquire(timeout=1)

    assert outcomes(program) == {False, True}


def test_is_set_and_is_alive_are_steps():
    def program():
        event = threading.Event()
        thread = threading.Thread(target=event.set)
        thread.start()
        return event.is_set(), thread.is_alive()

    assert outcomes(program) == {(False, True), (False, False), (True, True), (True, False)}


def test_a_barrier_lets_either_arrive_first_and_hangs_one_short():
    def program(parties=2):
        barrier = threading.Barrier(parties)
        threading.Thread(target=barrier.wait).start()
        return barrier.wait()

    assert outcomes(program) == {0, 1}
    assert "Barrier barrier" in repro.explore(lambda: program(3)).explain()


def test_futures_complete_in_either_order():
    def program():
        made = [futures.Future(), futures.Future()]
        for number, future in enumerate(made):
            threading.Thread(target=future.set_result, args=[number]).start()
        return next(futures.as_completed(made)).result()

    assert outcomes(program, preemptions=1) == {0, 1}


def test_futures_hash_alike_in_every_run_even_if_a_subclass_skips_its_base():
    class Light(futures.Future):
        def __init__(self):
            pass

    kept = []

    def program():
        kept.extend([Light(), futures.Future()])
        together(int, int)
        return tuple(map(hash, kept[-2:]))

    assert len(outcomes(program)) == 1


def test_a_plain_lock_taken_twice_is_a_cycle_and_an_rlock_is_not():
    def twice(make):
        lock = make()
        with lock, lock:
            pass

    assert (
        "lock cycle: main waits for a lock that it holds"
        in repro.explore(lambda: twice(Lock)).reason
    )
    assert repro.explore(lambda: twice(RLock)).verdict == "exhausted"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: threading.Lock().release(),
        lambda: threading.RLock().release(),
        lambda: threading.Lock().acquire(False, 1),
        lambda: threading.Lock().acquire(timeout=-2),
        lambda: threading.Condition().wait(),
        lambda: threading.Condition(threading.Lock()).notify(),
        lambda: threading.Thread().join(),
        lambda: threading.current_thread().join(),
        lambda: threading.current_thread().start(),
        lambda: queue.SimpleQueue().get(timeout=-1),
        lambda: queue.SimpleQueue().get_nowait(),
        lambda: time.sleep(-1),
    ],
)
def test_misuse_raises_what_it_really_does(misuse):
    with pytest.raises(Exception) as real:
        misuse()
    assert repr(repro.explore(misuse).error) == repr(real.value)


def test_an_exception_in_any_thread_is_a_failure_but_its_system_exit_is_not():
    result = repro.explore(lambda: together(lambda: 1 / 0))
    assert (result.verdict, type(result.error)) == ("failure", ZeroDivisionError)
    assert "Thread-1 (<lambda>) raised ZeroDivisionError" in result.reason

    def leave():
        raise SystemExit(1)

    assert repro.explore(lambda: together(leave)).verdict == "exhausted"
    assert repro.explore(leave).verdict == "failure"


@pytest.mark.parametrize(("daemon", "verdict"), [(True, "exhausted"), (False, "deadlock")])
def test_a_thread_left_waiting_hangs_the_exit_unless_it_is_a_daemon(daemon, verdict):
    def program():
        threading.Thread(target=threading.Event().wait, daemon=daemon).start()

    assert repro.explore(program).verdict == verdict


@pytest.mark.parametrize("make", [futures.ThreadPoolExecutor, taskgroup.ThreadPoolExecutor])
def test_an_idle_pool_worker_is_no_deadlock(make):
    kept = []

    def program():
        kept.append(make(1))
        return kept[-1].submit(int, "7").result()

    assert outcomes(program, preemptions=1) == {7}


def test_a_task_that_never_ends_is_one_though_nobody_waits_for_it():
    def program():
        futures.ThreadPoolExecutor(1).submit(threading.Event().wait)

    assert "main waits at exit for" in repro.explore(program).explain()


def test_a_hang_inside_this_librarys_loop_is_a_deadlock():
    def program():
        here, helping = threading.current_thread(), threading.Event()

        def item(_):
            if threading.current_thread() is not here:
                helping.set()
                threading.Event().wait()
            helping.wait()

        with taskgroup.Context(2):
            taskgroup.parallel_for(item, range(2))

    assert repro.explore(program).verdict == "deadlock"


def test_the_default_context_is_fresh_in_each_schedule():
    assert taskgroup.parallel_map(abs, [-1, -2] * 50) == [1, 2] * 50
    assert outcomes(lambda: tuple(taskgroup.parallel_map(abs, [-1, -2])), preemptions=1) == {(1, 2)}


def test_exit_hooks_run_at_the_end_of_their_own_schedule():
    def program():
        stop = threading.Event()
        threading.Thread(target=stop.wait).start()
        threading._register_atexit(stop.set)

    hooks = list(threading._threading_atexits)
    assert repro.explore(program).verdict == "exhausted"
    assert threading._threading_atexits == hooks


class Counted(threading.local):
    def __init__(self):
        self.uses = 0


@pytest.mark.parametrize("local", [threading.local(), Counted()])
def test_thread_locals_and_context_variables_start_afresh(local):
    variable = contextvars.ContextVar("variable", default=0)

    def use():
        local.uses = getattr(local, "uses", 0) + 1
        assert local.uses == 1

    def program():
        together(use, use)
        use()
        assert variable.get() == 0
        variable.set(1)

    assert repro.explore(program, strategy="random", max_schedules=60).verdict == "inconclusive"


def test_the_program_sees_only_its_own_threads():
    def program():
        threading.Thread(target=sleep, args=[1]).start()
        for thread in threading.enumerate():
            if thread is not threading.main_thread():
                thread.join()
        return threading.active_count()

    assert outcomes(program) == {1}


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


def test_a_thread_that_is_published_before_its_start_can_be_joined_too_soon():
    def program():
        threads, thread = queue.Queue(), threading.Thread()
        threading.Thread(target=lambda: threads.get().join()).start()
        threads.put(thread)
        thread.start()

    assert "cannot join thread before it is started" in repro.explore(program).reason


def test_a_low_level_thread_is_controlled():
    def program():
        event = threading.Event()
        _thread.start_new_thread(lambda: (sleep(3600), event.set()), ())
        event.wait()

    assert repro.explore(program).verdict == "exhausted"


def test_a_loop_that_watches_the_clock_ends():
    def program():
        end = monotonic() + 60
        while monotonic() < end:
            pass

    assert repro.explore(program).verdict == "exhausted"


def test_what_a_program_leaves_behind_works_as_the_real_thing():
    left = []

    def program():
        thread = threading.Thread(target=threading.Event().wait, daemon=True)
        thread.start()
        left.append((thread, threading.Condition(), queue.SimpleQueue()))

    repro.explore(program)
    thread, condition, items = left[-1]
    thread.join()
    assert not thread.is_alive()
    assert "stopped" in repr(thread)
    with condition:
        assert not condition.wait(0.001)
    together(lambda: items.put(1), items.get)
    assert items.empty()
