"""Each run starts afresh, though it may use the same threads of the operating system."""

import contextvars
import threading
from threading import Lock

import pytest

import repro
import taskgroup
from tests.repro.explorer.classics import together
from tests.repro.explorer.support import outcomes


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


def test_a_long_search_reuses_threads_that_have_used_a_local():
    local, used = threading.local(), set()

    def program():
        local.native_id = threading.get_native_id()
        used.add(local.native_id)
        together(int, int)

    assert repro.explore(program, strategy="random", max_schedules=150).schedules == 150
    assert len(used) < 50


@pytest.mark.slow
def test_finalizers_that_one_run_leaves_behind_take_no_step_in_the_next():
    local = threading.local()

    class Noisy:
        def __del__(self):
            with Lock():
                pass

    def program():
        lock, made = Lock(), []

        def make():
            for _ in range(3):
                with lock:
                    made.append(Noisy())

        together(make, make, make)
        local.kept = made.copy()  # Without the GIL, its maker frees each when it next wakes.
        made.clear()

    result = repro.explore(program, 1, prune=False)
    assert result.verdict == "exhausted", result.explain()
    assert result.schedules > 50
