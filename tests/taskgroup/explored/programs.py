"""The smallest programs that take each path through the context pool. Each checks itself."""

import concurrent.futures
import operator
import threading
from contextlib import contextmanager, suppress
from functools import partial
from unittest import mock

from taskgroup import (
    CancelledError,
    Context,
    DeadlockError,
    PerThread,
    TaskGroup,
    parallel_for,
    parallel_imap,
    parallel_map,
    parallel_reduce,
    sleep,
)
from taskgroup._core import stopping
from taskgroup._loops import indexed, stream


class Boom(Exception):
    pass


def closed_gate():
    gate = threading.Lock()
    gate.acquire()
    return gate


def pair():
    """A body for items 0 and 1 that ends only if the two run at the same time."""
    gates = closed_gate(), closed_gate()

    def meet(item):
        gates[item].release()
        gates[1 - item].acquire()

    return meet


def each_once(loop, items):
    ran = []
    assert list(loop(lambda item: ran.append(item) or -item, items)) == [-n for n in range(3)]
    assert sorted(ran) == [0, 1, 2]


def flat():
    with Context(2):
        each_once(parallel_map, range(3))


def flat_with_an_option():
    with Context(2):
        each_once(partial(parallel_map, errors="collect"), range(3))


def streamed():
    with Context(2):
        each_once(parallel_map, iter(range(3)))


def lazy():
    with Context(2):
        each_once(parallel_imap, range(3))


def lazy_unordered():
    with Context(2):
        assert sorted(parallel_imap(abs, range(2), ordered=False)) == [0, 1]


def reduced():
    with Context(2):
        assert parallel_reduce(str, range(3), combine=operator.add, initial="<") == "<012"


def with_neighbours_that_meet(first, size, loop):
    """Items `first` and the next can only end together, though the items before them are quick."""
    meet, ran = pair(), []

    def body(item):
        ran.append(item)
        if item in (first, first + 1):
            meet(item - first)
        return item

    with Context(2):
        assert list(loop(body, range(size))) == list(range(size))
    assert sorted(ran) == list(range(size))


def short_chunks():
    return mock.patch.multiple(indexed, _BATCH=1, _CHUNK=3, QUICK_ITEM_SECONDS=1)


def chunks():
    with short_chunks():
        with_neighbours_that_meet(2, 5, partial(parallel_map, errors="collect"))


def chunks_under_options():
    counts = []

    def loop(fn, items):
        bar = mock.NonCallableMock(update=counts.append)
        options = {"combine": operator.add, "initial": [], "progress": bar}
        return parallel_reduce(lambda item: [fn(item)], items, **options)

    with short_chunks():
        with_neighbours_that_meet(2, 5, loop)
    assert sum(counts) == 5


def solo_at_once():
    return mock.patch.multiple(stream, _QUICK_ITEMS=0, AHEAD_PER_WORKER=1, MOST_AHEAD=2)


def solo_reader():
    with solo_at_once():
        with_neighbours_that_meet(2, 4, lambda fn, items: parallel_map(fn, iter(items)))


def solo_consumer():
    """If the consumer runs item 1, it is stuck there until a worker has run item 2."""
    consumer, gate = threading.current_thread(), closed_gate()

    def body(item):
        if item == 2:
            gate.release()
        elif item == 1 and threading.current_thread() is consumer:
            gate.acquire()
        return item

    with solo_at_once(), Context(2):
        assert list(parallel_imap(body, range(3))) == [0, 1, 2]


def limited():
    running = []

    def body(item):
        running.append(item)
        assert running == [item]
        running.pop()

    with Context(2):
        parallel_for(abs, range(2))  # starts the worker, which this loop would not ask for
        parallel_for(body, range(2), limit=1)


def nested():
    with Context(2):
        table = parallel_map(lambda i: parallel_map(lambda j: 2 * i + j, range(2)), range(2))
    assert table == [[0, 1], [2, 3]]


def second_loop_is_parallel():
    """The worker may be anywhere on its way to sleep when the second loop needs it."""
    with Context(2):
        parallel_for(abs, range(2))
        parallel_for(pair(), range(2))


def inner_loop_is_parallel():
    """If the worker has the outer item, only the waiting caller can be the inner loop's second."""
    with Context(2), TaskGroup() as group:
        group.spawn(parallel_for, pair(), range(2))


def failure(loop=parallel_for):
    ran = []

    def body(item):
        ran.append(item)
        if item:
            raise Boom(item)

    with Context(2):
        try:
            loop(body, range(3))
        except Boom as error:
            assert error.args == (1,)
            assert 0 in ran
            ran.append("raised")
    assert ran[-1] == "raised"


def failure_with_an_option():
    failure(partial(parallel_for, limit=2))


def cancellation():
    ran = []
    with Context(2), TaskGroup() as group:
        task = group.spawn(parallel_map, lambda item: ran.append(item) or item, range(2))
        group.cancel()
        before = len(ran)
    assert len(ran) <= before + 1  # the one item that may have been claimed already
    assert task.done()
    with suppress(CancelledError):
        assert task.result() == [0, 1]


def lock_across_an_inner_loop():
    """The caller holds a lock while it waits for a loop, and another task wants that lock."""
    lock = threading.Lock()

    def wants_the_lock():
        with lock:
            pass

    def holds_the_lock():
        meet = pair()

        def body(item):
            meet(item)
            if item == 0:
                group.spawn(wants_the_lock)

        with lock:
            parallel_for(body, range(2))

    with Context(2), TaskGroup() as group:
        holds_the_lock()


def two_outside_callers():
    results = []

    def call():
        results.append(parallel_map(abs, range(2), context=context))

    with Context(2) as context:
        other = threading.Thread(target=call)
        other.start()
        call()
        other.join()
    assert results == [[0, 1]] * 2


def closing():
    """A loop that races with `close` is refused, or runs to its end."""
    context = Context(2)
    closer = threading.Thread(target=context.close)
    closer.start()
    try:
        assert parallel_map(abs, range(2), context=context) == [0, 1]
    except RuntimeError as error:
        assert "closed" in str(error)
    closer.join()
    assert context.statistics().threads == 0


def crawler():
    ran = []
    with Context(2):
        with TaskGroup() as group:
            first = group.spawn(lambda: group.spawn(ran.append, "second"))
        assert first.result().done()
        assert ran == ["second"]


def cycle():
    tasks, gate = [], threading.Lock()

    def member(other):
        with gate:
            pass
        tasks[other].result()

    try:
        with Context(2), TaskGroup() as group, gate:
            tasks += group.spawn(member, 1), group.spawn(member, 0)
    except* DeadlockError:
        tasks.clear()
    assert not tasks


def limited_group(awaits=True):
    running = []

    def task(name):
        running.append(name)
        with threading.Lock():  # a step, at which the other thread can run
            assert running == [name]
        running.pop()

    with Context(2), TaskGroup(limit=1) as group:
        group.spawn(task, "first")
        second = group.spawn(task, "second")
        if awaits:
            second.result()


def limited_group_that_its_owner_finishes():
    limited_group(awaits=False)


def lent_permit():
    with Context(2), TaskGroup(limit=1) as group:
        task = group.spawn(lambda: group.spawn(abs, -1).result())
    assert task.result() == 1


def permit_lent_through_another_group():
    """The task with the only permit waits for an outsider, which waits for a task without one."""
    holding, spawned = closed_gate(), closed_gate()

    def outsider():
        holding.acquire()
        task = limited.spawn(abs, -1)
        spawned.release()
        return task.result()

    def holder(other):
        holding.release()
        spawned.acquire()
        return other.result()

    with Context(2), TaskGroup() as outer, TaskGroup(limit=1) as limited:
        task = limited.spawn(holder, outer.spawn(outsider))
    assert task.result() == 1


def two_limited_groups():
    """Each group's only permit is with a task that waits for a new task of the other group."""
    meet = pair()

    def page(side, other):
        meet(side)
        return other.spawn(abs, -1).result()

    with Context(2), TaskGroup(limit=1) as left, TaskGroup(limit=1) as right:
        tasks = [left.spawn(page, 0, right), right.spawn(page, 1, left)]
    assert [task.result() for task in tasks] == [1, 1]


def cancelled_sleep():
    """The sleep's timeout is taken away, so that a lost wake-up is a deadlock."""
    endless = mock.patch.object(stopping, "park_for", lambda signal, _: signal.acquire())
    with endless, Context(2), TaskGroup() as group:
        group.spawn(sleep, 1000)
        group.cancel()


def per_thread():
    """A thread that asks while the block ends is refused or served, and nothing stays open."""
    opened = []

    @contextmanager
    def resource():
        opened.append(None)
        yield
        opened.pop()

    def ask():
        with suppress(RuntimeError):
            each.get()

    with PerThread(resource) as each:
        other = threading.Thread(target=ask)
        other.start()
    other.join()
    assert not opened


def own_workers():
    meet = pair()
    threads = parallel_map(lambda i: meet(i) or threading.current_thread(), range(2), workers=2)
    assert [thread for thread in threads if thread.is_alive()] == [threading.current_thread()]


def spawn_as_the_group_is_unlisted():
    """The worker finds the group empty, and unlists it, just as it gets a task for the worker."""
    ran = closed_gate()
    with Context(2), TaskGroup() as group:
        group.spawn(int).result()
        group.spawn(ran.release)
        ran.acquire()


def borrowed():
    with concurrent.futures.ThreadPoolExecutor(1) as pool, Context(executor=pool):
        each_once(parallel_map, range(3))


ALL = [
    flat,
    chunks,
    failure,
    inner_loop_is_parallel,
    flat_with_an_option,
    failure_with_an_option,
    streamed,
    nested,
    cancellation,
    lock_across_an_inner_loop,
    lazy,
    lazy_unordered,
    reduced,
    limited,
    second_loop_is_parallel,
    two_outside_callers,
    closing,
    crawler,
    cycle,
    borrowed,
    chunks_under_options,
    solo_reader,
    solo_consumer,
    limited_group,
    limited_group_that_its_owner_finishes,
    lent_permit,
    permit_lent_through_another_group,
    two_limited_groups,
    cancelled_sleep,
    per_thread,
    own_workers,
    spawn_as_the_group_is_unlisted,
]
