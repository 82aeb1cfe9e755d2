import threading

import pytest

from taskgroup import (
    CancelledError,
    Context,
    DeadlockError,
    TaskGroup,
    cancelled,
    parallel_for,
    parallel_map,
)
from taskgroup._core import scope
from tests.taskgroup.loops.tools import Boom, boom, meeting, notes, reached, until_cancelled


def test_the_block_ends_after_its_tasks():
    meet = meeting(4)
    with TaskGroup() as group:
        tasks = [group.spawn(meet) for _ in range(4)]
        keywords = group.spawn(dict, fn=1, self=2)
    assert all(task.done() for task in tasks)
    assert sorted(task.result() for task in tasks) == [0, 1, 2, 3]
    assert keywords.result() == {"fn": 1, "self": 2}


def test_result_runs_that_task_and_no_other():
    with Context(1), TaskGroup() as group:
        first, second = group.spawn(str, 1), group.spawn(str, 2)
        assert second.result() == "2"
        assert not first.done()
    assert first.done()


def test_result_does_not_run_what_the_task_spawned_into_the_group():
    with Context(1), TaskGroup() as group:
        child = group.spawn(group.spawn, str, 1).result()
        assert not child.done()


def test_result_helps_with_the_loop_that_the_task_opened():
    started = threading.Event()
    with Context(2), TaskGroup() as group:
        task = group.spawn(lambda: started.set() or parallel_map(meeting(2), range(2)))
        reached(started)
        assert sorted(task.result()) == [0, 1]


@pytest.mark.parametrize("workers", [1, 4])
def test_a_crawler_spawns_into_its_own_group(workers):
    seen = []
    with Context(workers), TaskGroup() as group:

        def crawl(page):
            seen.append(page)
            for link in (2 * page, 2 * page + 1):
                if link < 2000:
                    group.spawn(crawl, link)

        group.spawn(crawl, 1)
    assert sorted(seen) == list(range(1, 2000))


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_recursive_groups(workers):
    def fib(n):
        if n < 2:
            return n
        with TaskGroup() as group:
            left, right = group.spawn(fib, n - 1), group.spawn(fib, n - 2)
            return left.result() + right.result()

    with Context(workers):
        assert fib(13) == 233


def test_a_failure_cancels_the_rest_and_all_failures_come_in_a_group():
    meet, ran = meeting(4), []
    with pytest.raises(ExceptionGroup) as caught, TaskGroup() as group:
        group.spawn(lambda: (meet(), until_cancelled(), boom("late")))
        group.spawn(lambda: (meet(), boom("early")))
        for _ in range(2):
            group.spawn(lambda: (meet(), until_cancelled(), parallel_for(ran.append, [1])))
        unstarted = group.spawn(ran.append, 2)
    assert [error.args for error in caught.value.exceptions] == [("late",), ("early",)]
    assert "raised by task 1" in notes(caught.value.exceptions[1])
    assert ran == []
    with pytest.raises(CancelledError, match="task 4"):
        unstarted.result()


def test_the_blocks_own_error_cancels_the_tasks_and_joins_the_group():
    with Context(1), pytest.raises(ExceptionGroup) as caught, TaskGroup() as group:
        group.spawn(boom)
        raise KeyError
    assert [type(error) for error in caught.value.exceptions] == [KeyError]


def test_a_failure_that_result_repeats_is_reported_once():
    with pytest.raises(ExceptionGroup) as caught, TaskGroup() as group:
        group.spawn(boom).result()
    assert [type(error) for error in caught.value.exceptions] == [Boom]


def test_a_cancelled_sibling_does_not_hide_the_failure():
    with Context(1), pytest.raises(ExceptionGroup) as caught, TaskGroup() as group:
        failing, other = group.spawn(boom), group.spawn(int)
        with pytest.raises(Boom):
            failing.result()
        other.result()
    assert [type(error) for error in caught.value.exceptions] == [Boom]


@pytest.mark.parametrize("urgent", [KeyboardInterrupt, SystemExit])
def test_ctrl_c_and_exit_are_raised_bare_with_the_failures_noted(urgent):
    meet = meeting(2)

    def leave():
        meet()
        raise urgent

    with pytest.raises(urgent) as caught, TaskGroup() as group:
        group.spawn(leave)
        group.spawn(lambda: (meet(), until_cancelled(), boom("too")))
    assert "Boom: too" in notes(caught.value)


def test_cancel_ends_the_block_quietly():
    with Context(1), TaskGroup() as group:
        before = group.spawn(boom)
        group.cancel()
        after = group.spawn(boom)
        assert before.done() and after.done()
        assert not cancelled()
    with pytest.raises(CancelledError):
        after.result()


def test_a_group_in_cancelled_work_does_not_end_as_if_complete():
    went_on = []
    with TaskGroup() as outer:

        def task():
            with TaskGroup() as inner:
                inner.spawn(outer.cancel)
            went_on.append(True)

        outer.spawn(task)
    assert went_on == []


def test_spawning_outside_the_block_is_refused():
    group = TaskGroup()
    with pytest.raises(RuntimeError, match="with TaskGroup"):
        group.spawn(int)
    with group:
        pass
    with pytest.raises(RuntimeError, match="has ended"):
        group.spawn(int)
    with pytest.raises(RuntimeError, match="one `with` block"), group:
        pass


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("through_a_loop", [False, True])
def test_a_cycle_of_results_is_named(workers, size, through_a_loop):
    tasks, ready = [], threading.Event()

    def member(index):
        reached(ready)
        following = tasks[(index + 1) % size]
        parallel_for(lambda _: following.result(), [0]) if through_a_loop else following.result()

    with Context(workers), pytest.raises(ExceptionGroup) as caught, TaskGroup() as group:
        tasks.extend(group.spawn(member, index) for index in range(size))
        ready.set()
    error = caught.value.exceptions[0]
    assert isinstance(error, DeadlockError)
    assert all(f"task {index} (" in str(error) for index in range(size))
    assert str(error).count("member") == size + 1


def test_a_task_that_waits_for_the_task_around_it_is_a_cycle():
    def parent():
        with TaskGroup() as inner:
            inner.spawn(child)

    def child():
        task.result()

    with Context(1), pytest.raises(ExceptionGroup) as caught, TaskGroup() as group:
        task = group.spawn(parent)
    assert caught.group_contains(DeadlockError, match=r"parent\) -> .*child\) -> .*parent\)")


def test_a_cycle_across_two_contexts():
    meet, tasks = meeting(3), []
    with Context(2) as a, Context(2) as b, pytest.raises(ExceptionGroup) as caught:  # noqa: SIM117
        with TaskGroup(context=a) as first, TaskGroup(context=b) as second:
            tasks.append(first.spawn(lambda: (meet(), tasks[1].result())))
            tasks.append(second.spawn(lambda: (meet(), tasks[0].result())))
            meet()
    assert caught.group_contains(DeadlockError)


def test_a_diamond_of_results_is_no_cycle():
    with TaskGroup() as group:
        tasks = [group.spawn(int, 1), group.spawn(int, 1)]
        for _ in range(30):
            tasks.append(group.spawn(lambda a, b: a.result() + b.result(), *tasks[-2:]))
        assert tasks[-1].result() == 2178309


@pytest.mark.parametrize("workers", [1, 3])
def test_a_long_chain_of_results_does_not_overflow_the_stack(workers):
    with Context(workers), TaskGroup() as group:
        task = group.spawn(int)
        for _ in range(700):
            task = group.spawn(lambda before: before.result() + 1, task)
        assert task.result() == 700


def test_a_failure_passed_along_a_chain_names_the_task_that_raised_it():
    with pytest.raises(ExceptionGroup) as caught, Context(1), TaskGroup() as group:
        first = group.spawn(boom)
        group.spawn(first.result).result()
    (error,) = caught.value.exceptions
    assert notes(error) == "raised by task 0 (boom)"


def test_a_caller_that_reads_results_in_order_runs_tasks_too(monkeypatch):
    started, asleep, chosen = (threading.Event() for _ in range(3))
    meet, park = meeting(2), scope.park

    def park_until_the_worker_has_chosen(signal):
        # Between two calls of `result` nobody awaits a task, and the worker may take any.
        asleep.set()
        park(signal)
        reached(chosen)

    def first():
        started.set()
        reached(asleep)

    def later():
        chosen.set()
        return meet()

    monkeypatch.setattr(scope, "park", park_until_the_worker_has_chosen)
    with Context(2), TaskGroup() as group:
        tasks = [group.spawn(first), group.spawn(later), group.spawn(later)]
        reached(started)
        assert {task.result() for task in tasks} == {None, 0, 1}
