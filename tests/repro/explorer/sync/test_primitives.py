"""Each primitive is controlled, and gives exactly the outcomes that the real one can."""

import _thread
import concurrent.futures as futures
import queue
import threading
import time
from queue import SimpleQueue
from threading import Lock, RLock
from time import sleep

import pytest

import repro
import taskgroup
from tests.repro.explorer.classics import together
from tests.repro.explorer.support import outcomes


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


def test_the_program_sees_only_its_own_threads():
    def program():
        threading.Thread(target=sleep, args=[1]).start()
        for thread in threading.enumerate():
            if thread is not threading.main_thread():
                thread.join()
        return threading.active_count()

    assert outcomes(program) == {1}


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
