"""The smallest programs that take each path through the context pool. Each checks itself."""

import concurrent.futures
import operator
import threading
from contextlib import suppress
from unittest import mock

from taskgroup import (
    CancelledError,
    Context,
    DeadlockError,
    TaskGroup,
    parallel_for,
    parallel_imap,
    parallel_map,
    parallel_reduce,
)
from taskgroup._loops import indexed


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


def strides():
    """Blocks of one item and strides of three. Items 2 and 3 lie in one stride, and must meet."""
    meet, ran = pair(), []

    def body(item):
        ran.append(item)
        if item in (2, 3):
            meet(item - 2)
        return item

    with mock.patch.multiple(indexed, _BLOCK=1, _STRIDE=3, _QUICK_ITEM_SECONDS=1), Context(2):
        assert parallel_map(body, range(5)) == list(range(5))
    assert sorted(ran) == list(range(5))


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


def failure():
    ran = []

    def body(item):
        ran.append(item)
        if item:
            raise Boom(item)

    with Context(2):
        try:
            parallel_for(body, range(3))
        except Boom as error:
            assert error.args == (1,)
            assert 0 in ran
            ran.append("raised")
    assert ran[-1] == "raised"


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


def borrowed():
    with concurrent.futures.ThreadPoolExecutor(1) as pool, Context(executor=pool):
        each_once(parallel_map, range(3))


DEEPER = [flat, strides, failure, inner_loop_is_parallel]
ALL = [
    *DEEPER,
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
]
