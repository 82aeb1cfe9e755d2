"""LLVM 23: what a waiting thread runs, and how a loop is cut into tasks."""

import threading
from functools import partial

import pytest

from taskgroup import llvm
from taskgroup.llvm._globals import current


def test_a_worker_that_leaves_a_group_runs_the_newest_tasks_whoever_spawned_them():
    order = []
    both_busy, left = threading.Barrier(2), threading.Event()

    def opens_a_group():
        both_busy.wait()
        outer.spawn(partial(order.append, "older"))
        with llvm.TaskGroup() as inner:
            inner.spawn(partial(order.append, "its own"))
            outer.spawn(partial(order.append, "newer"))
        order.append("left")
        left.set()

    with llvm.configure(workers=2, guard="helping"), llvm.TaskGroup() as outer:
        outer.spawn(lambda: (both_busy.wait(), left.wait()))
        outer.spawn(opens_a_group)
    assert order == ["newer", "its own", "left", "older"]


@pytest.mark.parametrize(("n", "tasks"), [(0, 0), (1, 1), (2, 2), (100, 3)])
def test_a_loop_spawns_a_task_for_each_worker_and_its_caller_runs_no_item(n, tasks):
    threads = []
    with llvm.configure(workers=3, guard="helping"):
        llvm.parallel_for_each_n(0, n, lambda _: threads.append(threading.current_thread()))
        assert current().executor._pushes == tasks
    assert len(threads) == n
    assert threading.current_thread() not in threads


def test_an_error_ends_only_its_chunk_of_a_quarter_of_a_tasks_share():
    ran = []
    with llvm.configure(workers=2, guard="helping"), pytest.raises(ZeroDivisionError):
        llvm.parallel_for_each_n(0, 40, lambda i: ran.append(i + 0 // (i - 10)))
    assert sorted(ran) == [*range(10), *range(15, 40)]


def test_ctrl_c_leaves_the_unclaimed_items_unrun(monkeypatch):
    ran, started, resume = [], threading.Barrier(3), threading.Event()

    def interrupted(latch):
        started.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(llvm.Latch, "sync", interrupted)
    with llvm.configure(workers=2, guard="helping"):
        with pytest.raises(KeyboardInterrupt):
            llvm.parallel_for_each_n(0, 8, lambda i: (ran.append(i), started.wait(), resume.wait()))
        resume.set()
    assert sorted(ran) == [0, 1]


@pytest.mark.parametrize("spare_frames", range(9))
def test_runaway_recursion_is_an_error_and_loses_no_task(spare_frames):
    # The other worker is held, so one thread runs every level on its own stack.
    ended = threading.Event()

    def recurse():
        llvm.parallel_for_each_n(0, 1, lambda _: recurse())

    def descend(frames):  # so that the stack runs out at each call of the cycle in turn
        return descend(frames - 1) if frames else recurse()

    def item(index):
        try:
            return descend(spare_frames) if index else ended.wait()
        finally:
            ended.set()

    with llvm.configure(workers=2, guard="helping"), pytest.raises(RecursionError):
        llvm.parallel_for_each_n(0, 2, item)
