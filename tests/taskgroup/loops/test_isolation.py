import contextvars
import gc
import itertools
import operator
import sys
import threading
import weakref
from functools import partial

import pytest

from taskgroup import Context, TaskGroup, parallel_for, parallel_imap, parallel_map, parallel_reduce
from tests.taskgroup.loops.tools import Boom, boom, every_loop, meeting, reached, until


@every_loop
def test_inner_loops_stay_parallel(loop):
    meet = meeting(4)
    # Over an iterator, a caller may find that others took its items while it was reading.
    with Context(4 if loop is parallel_map else 8):
        left, right = loop(lambda _: loop(meet, range(2)), range(2))
    assert sorted(left + right) == [0, 1, 2, 3]


def test_a_waiting_caller_helps_with_the_loops_beneath_it():
    main, meet = threading.current_thread(), meeting(2)

    def outer(_):
        meet()
        if threading.current_thread() is not main:
            parallel_for(meet, range(2))  # only the caller is there to take the second item

    with Context(2):
        assert parallel_map(outer, range(2)) == [None, None]


@every_loop
def test_a_lock_held_across_an_inner_loop_is_safe(loop):
    lock = threading.Lock()

    def outer(_):
        with lock:
            return sum(loop(abs, range(10)))

    assert loop(outer, range(50)) == [45] * 50


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("given", [list, iter])
@pytest.mark.parametrize(
    "loop",
    [
        parallel_for,
        parallel_map,
        partial(parallel_for, errors="return"),
        parallel_imap,
        partial(parallel_reduce, combine=operator.or_, initial=0),
    ],
)
def test_nesting_a_hundred_deep_within_the_default_recursion_limit(loop, given, workers):
    bottom = []

    def descend(depth):
        if depth == 100:
            bottom.append(depth)
        elif depth is not None:
            outcome = loop(lambda each: descend(each), given([None, depth + 1]))
            if loop is parallel_imap:
                list(outcome)
        return 0

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    try:
        with Context(workers) as context:
            descend(0)
            assert context.statistics().threads < workers
    finally:
        sys.setrecursionlimit(limit)
    assert bottom == [100]


def test_many_outside_threads_share_a_context_and_each_runs_items():
    meet, totals = meeting(12), []

    def caller(n):
        meet_inside = parallel_map(meet, [0], context=context)
        rows = parallel_map(lambda i: sum(parallel_map(abs, range(i))), range(n), context=context)
        totals.append((n, sum(rows), len(meet_inside)))

    with Context(2) as context:
        callers = [threading.Thread(target=caller, args=(n,)) for n in range(30, 42)]
        for thread in callers:
            thread.start()
        for thread in callers:
            thread.join()
    assert sorted(totals) == [(n, n * (n - 1) * (n - 2) // 6, 1) for n in range(30, 42)]


def test_a_stuck_context_does_not_hold_up_another():
    release, meet = threading.Event(), meeting(2)
    with Context(2) as stuck, Context(2) as free, TaskGroup(context=stuck) as group:
        busy = group.spawn(lambda: (meet(), reached(release), threading.get_ident())[2])
        meet()
        threads = parallel_map(lambda _: (meet(), threading.get_ident())[1], [0, 1], context=free)
        release.set()
    assert busy.result() not in threads


@every_loop
def test_contextvars_are_copied_once_for_each_thread_and_loop(loop):
    trail, meet = contextvars.ContextVar("trail"), meeting(4)
    trail.set(("caller",))

    def body(x):
        if x < 4:
            meet()
        trail.set((*trail.get(), x))
        return threading.get_ident(), trail.get()

    by_thread = {}
    for thread, seen in sorted(loop(body, range(60))):
        by_thread[thread] = (*by_thread.get(thread, ("caller",)), seen[-1])
        assert seen == by_thread[thread]
    assert len(by_thread) == 4
    assert trail.get() == ("caller",)


def test_a_task_sees_the_contextvars_of_its_spawn():
    name = contextvars.ContextVar("name")
    with Context(1), TaskGroup() as group:
        name.set("then")
        task = group.spawn(name.get)
        group.spawn(name.set, "task").result()
        assert name.get() == "then"
        name.set("now")
    assert task.result() == "then"


@every_loop
def test_limit_is_reached_and_never_passed(loop):
    meet, running, sizes = meeting(4), set(), []

    def fetch(x):
        running.add(x)
        if x < 4:
            meet()
            # Every other worker is woken here, and then has its chance at the limited loop.
            parallel_for(everyone, range(4))
        sizes.append(len(running))
        running.remove(x)

    everyone = meeting(16)
    with Context(17):
        loop(fetch, range(200), limit=4)
    assert max(sizes) == 4


class Blob:
    pass


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def freed(*refs):
    # Without the GIL, an object that a sleeping thread made waits for that thread or the collector.
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        gc.collect()
    return not any(ref() for ref in refs)


@every_loop
def test_a_finished_loop_keeps_nothing_alive(loop, no_collector):
    meet, held, refs = meeting(4), contextvars.ContextVar("held"), []

    def blob():
        made = Blob()
        refs.append(weakref.ref(made))
        return made

    def use():
        held.set(blob())
        captured = blob()
        loop(lambda item: (meet(), captured, blob()), range(4))
        parallel_for(lambda item: meet(), (blob() for _ in range(4)))

    contextvars.copy_context().run(use)
    assert len(refs) == 10
    until(lambda: freed(*refs))


def test_a_failed_loop_keeps_nothing_alive(no_collector):
    item = Blob()
    ref = weakref.ref(item)
    try:
        parallel_map(lambda _: boom(), [item] * 4)
    except Boom:
        del item
    until(lambda: freed(ref))


def test_an_open_group_keeps_no_finished_task_alive(no_collector):
    with Context(1), TaskGroup() as group:
        blob = Blob()
        argument, task = weakref.ref(blob), group.spawn(lambda _: Blob(), blob)
        del blob
        result = weakref.ref(task.result())
        assert argument() is None
        del task
        assert result() is None


def test_a_dropped_imap_lets_go_of_its_input_and_stops_the_stage_before_it(no_collector, context):
    closed = []

    def source():
        try:
            yield from itertools.count()
        finally:
            closed.append(True)

    next(parallel_imap(str, parallel_imap(abs, source())))
    until(lambda: closed)
    assert context.statistics().active == 0
