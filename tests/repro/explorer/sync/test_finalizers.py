"""Finalizers that run as a thread ends, and those that the garbage collector runs."""

import gc
import threading
import weakref
from functools import partial

import pytest

import repro
from tests.repro.explorer.classics import together


class Lease:
    def __init__(self, lock):
        self.lock = lock

    def __del__(self):
        with self.lock:
            pass


class Counted(threading.local):
    def __init__(self):
        self.uses = 0


EARLIER, EARLIER_COUNTED = threading.local(), Counted()


@pytest.mark.parametrize(
    "make", [lambda: threading.local(), Counted, lambda: EARLIER, lambda: EARLIER_COUNTED]
)
def test_a_thread_locals_finalizer_runs_as_its_thread_ends(make):
    def program():
        lock, local = threading.Lock(), make()
        with lock:
            together(lambda: setattr(local, "lease", Lease(lock)))

    assert repro.explore(program).reason.startswith("lock cycle")


def test_ending_a_thread_touches_no_other_threads_data_and_calls_no_init():
    def program():
        inits = []

        class Local(threading.local):
            def __init__(self):
                inits.append(threading.current_thread().name)

        local = Local()
        local.value = 1
        together(int)
        assert (local.value, inits) == (1, ["main"])
        assert isinstance(local, threading.local) and isinstance(EARLIER, threading.local)
        assert not isinstance(EARLIER, Local)

    assert repro.explore(program).verdict == "exhausted"


def leave_garbage(lock):
    lease = Lease(lock)
    lease.cycle = lease


def leave_garbage_with_a_callback(lock):
    def cycle():
        return cycle

    weakref.finalize(cycle, Lease, lock)


def leave_a_generator(lock):
    def generate():
        try:
            yield
        finally:
            Lease(lock)

    cycle = [generate()]
    next(cycle[0])
    cycle.append(cycle)


@pytest.mark.parametrize("leave", [leave_garbage, leave_garbage_with_a_callback, leave_a_generator])
def test_a_collection_under_a_lock_is_tried_and_replays(leave):
    def program():
        lock = threading.Lock()
        leave(lock)
        with lock:
            pass

    result = repro.explore(program)
    assert "the garbage collector runs" in result.explain()
    assert repro.replay(program, result.schedule).verdict == "deadlock"


@pytest.mark.parametrize("cure", ["an RLock", "no collector"])
@pytest.mark.slow
def test_each_usual_cure_passes(cure):
    def program():
        lock = threading.RLock() if cure == "an RLock" else threading.Lock()
        leave_garbage(lock)
        assert gc.isenabled()
        if cure == "no collector":
            gc.disable()
        with lock:
            pass
        gc.enable()

    result = repro.explore(program)
    assert result.verdict == "exhausted"
    assert "The garbage collector runs at most once" in " ".join(result.assumptions)


def test_a_weak_references_callback_is_tried_though_the_reference_ends_with_the_run():
    def program():
        lock, box = threading.Lock(), []
        box.append(box)
        box.append(lambda: None)
        reference = weakref.ref(box[1], lambda dead: Lease(lock))
        del box
        with lock:
            return reference

    assert repro.explore(program).verdict == "deadlock"


@pytest.mark.slow
def test_a_programs_own_collection_finds_nothing_from_earlier_runs():
    def program():
        gc.collect()
        together(int, int)
        leave_garbage(threading.Lock())

    assert repro.explore(program, 1).verdict == "exhausted"


@pytest.mark.parametrize("last", [int, pytest.param(lambda: gc.collect(), marks=pytest.mark.slow)])
def test_a_callback_of_the_collector_is_not_taken_for_a_finalizer(last):
    def program():
        with threading.Lock():
            last()

    def callback(phase, info):
        pass

    alone = repro.explore(program).schedules
    gc.callbacks.append(callback)
    try:
        assert repro.explore(program).schedules == alone
    finally:
        gc.callbacks.remove(callback)


@pytest.mark.parametrize("added", ["before", "inside"])
def test_a_callback_of_the_collector_that_takes_a_lock_is_tried(added, request):
    lock = threading.Lock()

    def callback(phase, info):
        with lock:
            pass

    def program():
        gc.callbacks.extend([callback] * (added == "inside"))
        try:
            with lock:
                pass
        finally:
            if added == "inside":
                gc.callbacks.remove(callback)

    if added == "before":
        gc.callbacks.append(callback)
        request.addfinalizer(partial(gc.callbacks.remove, callback))
    assert repro.explore(program).verdict == "deadlock"


@pytest.mark.slow
def test_garbage_that_survived_the_programs_own_collection_is_tried():
    def program():
        lock = threading.Lock()
        lease = Lease(lock)
        lease.cycle = lease
        gc.collect()
        del lease
        with lock:
            pass

    assert repro.explore(program).verdict == "deadlock"


@pytest.mark.parametrize("cycle", ["", "self.cycle = self"])
def test_finalizers_of_an_earlier_runs_objects_leave_the_next_runs_state_alone(write_module, cycle):
    source = f"""
        import threading
        class Connection:
            count, lock = 0, threading.RLock()
            def __init__(self):
                Connection.count += 1
                {cycle}
            def __del__(self):
                with self.lock:
                    Connection.count -= 1
        opened = []
    """
    library = write_module("connections", source, installed=True)()

    def program():
        assert library.Connection.count == 0
        library.opened.append(library.Connection())
        together(
            *[lambda: library.Connection.lock.acquire() and library.Connection.lock.release()] * 2
        )

    result = repro.explore(program, 1)
    assert result.verdict == "exhausted", result.explain()


@pytest.mark.slow
def test_garbage_from_before_the_search_is_not_taken_for_the_programs():
    lease = Lease(threading.Lock())
    lease.cycle = lease
    gc.collect()  # which makes it old
    del lease

    result = repro.explore(lambda: gc.collect())
    assert result.verdict == "exhausted"
    assert "garbage collector" not in " ".join(result.assumptions)
