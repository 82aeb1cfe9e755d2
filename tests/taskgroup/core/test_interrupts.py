"""Ctrl-C, as a real signal in a process of its own, and at each point where one can be handled."""

import itertools
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

import taskgroup
from taskgroup import Context, TaskGroup, parallel_for, parallel_map
from taskgroup._loops import indexed, stream
from taskgroup._loops.stream import StreamLoop
from tests.support import script
from tests.taskgroup.loops.tools import LOOPS, meeting, until

PRELUDE = """
import signal, threading, time
from taskgroup import *
signal.signal(signal.SIGINT, signal.default_int_handler)
def until_cancelled():
    while not cancelled():
        time.sleep(0.001)
"""


def test_ctrl_c_reaches_nested_loops_and_leaves_the_context_working():
    out = script(
        PRELUDE
        + """
started, ended = [], []
everyone = threading.Barrier(4)
def inner(x):
    started.append(x)
    everyone.wait()
    if threading.current_thread() is threading.main_thread():
        signal.raise_signal(signal.SIGINT)
    until_cancelled()
    ended.append(x)
with Context(4):
    try:
        parallel_for(lambda _: parallel_for(inner, range(99)), range(99), errors="collect")
    except KeyboardInterrupt:
        print(len(started), len(ended))
    print(sorted(parallel_map(lambda _: everyone.wait(), range(4))))
"""
    )
    assert out.splitlines() == ["4 3", "[0, 1, 2, 3]"]


def test_a_signal_given_to_a_worker_still_wakes_the_sleeping_caller():
    out = script(
        PRELUDE
        + """
running = threading.Event()
def task():
    running.set()
    while not group._group.waiters:
        time.sleep(0.001)
    signal.raise_signal(signal.SIGINT)
    until_cancelled()
try:
    with Context(2), TaskGroup() as group:
        group.spawn(task)
        running.wait()
except KeyboardInterrupt:
    print("interrupted")
"""
    )
    assert out == "interrupted\n"


@pytest.mark.parametrize(
    "call",
    [
        "parallel_for(lambda _: parallel_for(body, range(2)), [0])",
        "with parallel_imap(body, range(2), ordered=False) as results: list(results)",
        "with TaskGroup() as group: group.spawn(body, 0), group.spawn(body, 1)",
    ],
    ids=["nested", "imap", "group"],
)
def test_a_second_ctrl_c_does_not_wait_and_the_process_exits(call):
    out = script(
        PRELUDE
        + f"""
both, left_the_barrier = threading.Barrier(2), threading.Lock()
left_the_barrier.acquire()
def body(_):
    both.wait()
    if threading.current_thread() is threading.main_thread():
        left_the_barrier.release()  # inside it, Ctrl-C can turn into "release unlocked lock"
    else:
        left_the_barrier.acquire()
        signal.raise_signal(signal.SIGINT)
        until_cancelled()
        signal.raise_signal(signal.SIGINT)
        threading.Event().wait()
try:
    with Context(2):
        {call}
except KeyboardInterrupt:
    print("left")
"""
    )
    assert out == "left\n"


def in_a_group(fn, items, **options):
    with TaskGroup(**options) as group:
        tasks = [group.spawn(fn, item) for item in items]
        first = tasks[0].result()
    return [first] + [task.result() for task in tasks[1:]]


class Counting:
    def update(self, n):
        pass


KINDS = {
    **{name: LOOPS[name] for name in ("map", "map-iterator", "imap", "imap-unordered")},
    "limited": lambda fn, items: parallel_map(fn, items, limit=2, progress=Counting()),
    "group": in_a_group,
    "limited-group": partial(in_a_group, limit=2, timeout=1000),
}
LIBRARY = str(Path(taskgroup.__file__).parent)


class InterruptAt:
    """A profile hook that raises where CPython handles signals: into a call, out of a C call."""

    def __init__(self, point):
        self.points = itertools.count(-point)
        self.struck = None

    def __call__(self, frame, event, arg):
        code = frame.f_code
        if event not in ("call", "c_return") or not code.co_filename.startswith(LIBRARY):
            return
        # Dropping this generator shows as a call, but runs none of its code and takes no signal.
        # After a real call, its first step gives the same point again.
        if event == "call" and code is StreamLoop.candidates.__code__:
            return
        if next(self.points) == 0:
            self.struck = (code.co_name, event)
            raise KeyboardInterrupt


@pytest.mark.parametrize("name", ["map", "map-iterator", "imap"])
def test_ctrl_c_at_every_point_of_a_chunk_or_a_solo_run(name, monkeypatch):
    monkeypatch.setattr(indexed, "_BATCH", 1)
    monkeypatch.setattr(indexed, "QUICK_ITEM_SECONDS", 1)
    monkeypatch.setattr(stream, "_QUICK_ITEMS", 0)
    monkeypatch.setattr(stream, "AHEAD_PER_WORKER", 1)
    monkeypatch.setattr(StreamLoop, "should_run", StreamLoop.has_work)
    interrupt_at_every_point(partial(LOOPS[name], limit=2, progress=Counting()), 5)


@pytest.mark.parametrize("loop", KINDS.values(), ids=KINDS)
def test_ctrl_c_at_every_point_in_the_library(loop):
    interrupt_at_every_point(loop, 3)


def interrupt_at_every_point(loop, size):
    main = threading.current_thread()
    for point in itertools.count():
        hook, ran, running = InterruptAt(point), [], set()

        def outer(i, ran=ran, running=running):
            if threading.current_thread() is not main:
                running.add(i)
            try:
                parallel_for(ran.append, [(i, 0), (i, 1)])
            finally:
                running.discard(i)

        interrupted = False
        sys.setprofile(hook)
        try:
            loop(outer, range(size))
        except KeyboardInterrupt:
            interrupted = True
        finally:
            sys.setprofile(None)
        assert interrupted == bool(hook.struck), hook.struck
        assert len(ran) == len(set(ran)), hook.struck
        if hook.struck != ("__exit__", "call"):  # no `try` can cover that one
            assert not running, hook.struck
        assert len(parallel_map(meeting(4), range(4))) == 4
        if not interrupted:
            break
    assert point > 30
    assert len(ran) == 2 * size


def test_ctrl_c_at_every_point_while_threads_start():
    for point in itertools.count():
        hook = InterruptAt(point)
        with Context(3) as context:
            sys.setprofile(hook)
            try:
                parallel_for(abs, range(3))
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
            assert len(parallel_map(meeting(3), range(3))) == 3, hook.struck
            until(lambda context=context: context.statistics().idle == 2)
        if not hook.struck:
            break
    assert point > 30


def test_no_finalizer_runs_after_work_that_ended_properly():
    # Python ignores what a finalizer raises, so a Ctrl-C that came inside one would be lost.
    with Context(1) as context, TaskGroup() as group:
        results = taskgroup.parallel_imap(abs, [1])
        assert (group.spawn(abs, -1).result(), list(results)) == (1, [1])
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_filename))
    try:
        del context, group, results
    finally:
        sys.setprofile(None)
    assert not [name for name in calls if name.startswith(LIBRARY)]
