import threading
import weakref
from functools import partial

import pytest

from taskgroup import llvm
from taskgroup.llvm._globals import current
from tests.support import needs_posix, script
from tests.taskgroup.loops.tools import until

GUARDS = ["unguarded", "buggy", "fixed", "worker-guard", "helping"]


def fail(error):
    raise error


def assert_still_parallel():
    assert current().counter.value == 0
    together = threading.Barrier(2, timeout=30)
    llvm.parallel_for_each_n(0, 2, lambda _: together.wait())


def test_latch_wakes_every_waiter_at_zero_and_can_be_used_again():
    latch = llvm.Latch(1)
    for _ in range(2):
        latch.inc()
        seen = []

        def wait(seen=seen):
            latch.sync()
            seen.append(latch._count)

        waiters = [threading.Thread(target=wait) for _ in range(3)]
        for waiter in waiters:
            waiter.start()
        while len(latch._sleepers) < 3:
            waiters[0].join(0.001)
        latch.dec()
        assert len(latch._sleepers) == 3
        latch.dec()
        for waiter in waiters:
            waiter.join()
        assert seen == [0, 0, 0]
        latch.inc()


def test_latch_refuses_to_go_negative():
    with pytest.raises(RuntimeError, match="already at zero"):
        llvm.Latch().dec()
    with pytest.raises(ValueError, match="negative"):
        llvm.Latch(-1)


def test_the_executor_takes_the_newest_task_first():
    order = []
    busy, first, second = threading.Barrier(3), threading.Event(), threading.Event()
    with llvm.configure(workers=2), llvm.TaskGroup() as group:
        group.spawn(lambda: (busy.wait(), first.wait()))
        group.spawn(lambda: (busy.wait(), second.wait()))
        busy.wait()
        group.spawn(second.set)
        for i in range(3):
            group.spawn(partial(order.append, i))
        first.set()
    assert order == [2, 1, 0]


@pytest.mark.parametrize(
    ("guard", "on_caller", "on_worker", "on_another_thread"),
    [
        ("unguarded", True, True, True),
        ("buggy", False, False, False),
        ("fixed", False, False, False),
        ("worker-guard", True, False, True),
        ("helping", True, True, True),
    ],
)
def test_which_groups_are_parallel_while_one_is_open(
    guard, on_caller, on_worker, on_another_thread
):
    found = []

    def probe():
        with llvm.TaskGroup() as group:
            found.append(group.parallel)

    with llvm.configure(workers=2, guard=guard), llvm.TaskGroup() as outer:
        probe()
        outer.spawn(probe)
        outer.sync()
        other = threading.Thread(target=probe)
        other.start()
        other.join()
    assert outer.parallel
    assert found == [on_caller, on_worker, on_another_thread]


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("kind", [ValueError, SystemExit])
@pytest.mark.parametrize("bad", [0, 3], ids=["on a worker", "last item"])
def test_an_error_reaches_the_caller_and_the_next_loop_is_parallel(guard, kind, bad):
    ran = []
    with llvm.configure(workers=2, guard=guard):
        with pytest.raises(kind):
            llvm.parallel_for_each_n(0, 4, lambda i: fail(kind()) if i == bad else ran.append(i))
        assert len(ran) == 3
        assert_still_parallel()


@pytest.mark.parametrize("guard", ["fixed", "helping"])
@pytest.mark.parametrize("workers", [1, 3])
def test_the_lowest_items_error_wins_and_names_the_rest(workers, guard):
    errors = [None, KeyError(1), OSError(2), ValueError(3)]
    with llvm.configure(workers=workers, guard=guard), pytest.raises(KeyError) as caught:
        llvm.parallel_for_each(errors, lambda error: error and fail(error))
    assert caught.value is errors[1]
    assert caught.value.__notes__ == ["2 more failed in the same group: OSError, ValueError"]


def test_an_error_climbs_out_of_nested_loops():
    def outer(i):
        llvm.parallel_for_each_n(0, 3, lambda j: (i, j) == (1, 1) and fail(KeyError("deep")))

    with llvm.configure(workers=2):
        with pytest.raises(KeyError, match="deep"):
            llvm.parallel_for_each_n(0, 3, outer)
        assert_still_parallel()


@pytest.mark.parametrize("spare_frames", range(6))
def test_runaway_recursion_leaves_the_counter_right(spare_frames):
    def recurse():
        llvm.parallel_for_each_n(0, 2, lambda i: i and recurse())

    def descend(frames):  # so that the stack runs out at each call of the cycle in turn
        return descend(frames - 1) if frames else recurse()

    with llvm.configure(workers=2):
        with pytest.raises(RecursionError):
            descend(spare_frames)
        assert_still_parallel()


def test_a_worker_that_cannot_start_is_an_error_not_a_hang(monkeypatch):
    with llvm.configure(workers=2):
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="can't start"):
            patch.setattr(threading.Thread, "start", lambda _: fail(RuntimeError("can't start")))
            llvm.parallel_for_each_n(0, 3, id)
        assert_still_parallel()


def test_a_group_works_only_inside_its_block():
    with llvm.configure(workers=2):
        with llvm.TaskGroup() as group, pytest.raises(TypeError, match="callable"):
            group.spawn(None)
        with pytest.raises(RuntimeError, match="inside the group's"):
            group.spawn(print)
        with pytest.raises(RuntimeError, match="only once"), group:
            pass


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"workers": 0}, ValueError),
        ({"workers": 2.0}, TypeError),
        ({"workers": True}, TypeError),
        ({"guard": "fxied"}, ValueError),
        ({"guard": []}, ValueError),
    ],
)
def test_configure_names_a_bad_argument(options, kind):
    with pytest.raises(kind, match=next(iter(options))), llvm.configure(**options):
        pass


def test_configure_starts_workers_late_stops_them_and_nests():
    before, default = set(threading.enumerate()), current()
    with llvm.configure(workers=3, guard="buggy"):
        outer = current()
        with llvm.configure():
            assert current().executor is not outer.executor
            assert current().guard is outer.guard
            assert set(threading.enumerate()) <= before
            assert_still_parallel()
            assert len(set(threading.enumerate()) - before) == 3
        assert set(threading.enumerate()) <= before
    assert current() is default


def test_one_worker_bypasses_the_executor():
    ran = []
    with llvm.configure(workers=1, guard="unguarded"):
        llvm.parallel_for_each_n(0, 4, lambda i: ran.append((i, threading.get_ident())))
    assert ran == [(i, threading.get_ident()) for i in range(4)]


def test_an_idle_worker_keeps_no_task_alive():
    freed = threading.Event()
    with llvm.configure(workers=2):
        with llvm.TaskGroup() as group:
            task = partial(id, 0)
            weakref.finalize(task, freed.set)
            group.spawn(task)
            del task
        # Not `wait`: without the GIL, what a worker drops is freed only while this thread runs.
        until(freed.is_set)


def test_ctrl_c_drops_queued_tasks_and_leaves_the_counter_right():
    ran, busy, resume = [], threading.Barrier(3), threading.Event()
    with llvm.configure(workers=2):
        with pytest.raises(KeyboardInterrupt), llvm.TaskGroup() as group:
            for _ in range(2):
                group.spawn(lambda: (busy.wait(), resume.wait()))
            busy.wait()
            group.spawn(partial(ran.append, "queued"))
            raise KeyboardInterrupt
        resume.set()
        assert_still_parallel()
    assert ran == []


@needs_posix
def test_ctrl_c_during_the_wait_leaves_the_counter_right():
    out = script("""
        import signal, threading
        from taskgroup import llvm

        class Interrupt:
            armed = True
            def __call__(self, *_):
                if self.armed:
                    self.armed = False
                    raise KeyboardInterrupt

        signal.signal(signal.SIGINT, Interrupt())
        caught = threading.Event()

        def interrupt_the_waiter():
            # A signal sent just before the thread blocks does not wake it, so keep sending.
            while not caught.wait(0.005):
                if group._latch._sleepers:
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        with llvm.configure(workers=2):
            try:
                with llvm.TaskGroup() as group:
                    group.spawn(interrupt_the_waiter)
            except KeyboardInterrupt:
                caught.set()
            with llvm.TaskGroup() as after:
                print(caught.is_set(), after.parallel)
    """)
    assert out == "True True\n"


def test_the_process_exits_with_no_shutdown_call():
    out = script("""
        import threading
        from taskgroup import llvm
        print(threading.active_count())
        print(llvm.parallel_transform_reduce(range(100), 0, int.__add__, abs))
    """)
    assert out.split() == ["1", "4950"]


@needs_posix
def test_a_child_forked_inside_a_group_gets_workers_and_a_counter_of_its_own():
    out = script("""
        import os, threading
        from taskgroup import llvm

        with llvm.configure(workers=2), llvm.TaskGroup() as group:
            group.spawn(int)
            if os.fork() == 0:
                together = threading.Barrier(3, timeout=30)
                llvm.parallel_for_each_n(0, 3, lambda _: together.wait())
                os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert out == "7\n"
