"""Which blocked threads count as waiting for another thread."""

import dis
import io
import queue
import re
import socket
import sys
import threading
import time
from concurrent.futures import Future
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from taskgroup._stalls import WaitSampler
from taskgroup._stalls.calls import is_waiting_call

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a thread's CPU time")


def samples(thread):
    sampler = WaitSampler()
    while True:
        yield sampler.wait_of(thread)
        sampler.end_round()
        time.sleep(0.001)


def lock_in_a_with_block():
    lock = threading.Lock()
    lock.acquire()

    def block():
        with lock:
            pass

    return block, lock.release


def simple_queue():
    items = queue.SimpleQueue()
    return lambda: items.get(timeout=60), lambda: items.put(1)


def iterated_queue():
    items = queue.SimpleQueue()
    return lambda: [1 for _ in iter(items.get, None)], lambda: items.put(None)


def aliased_queue():
    items = queue.SimpleQueue()
    get = items.get
    return lambda: get(), lambda: items.put(None)


def socket_spelled_like_a_queue():
    near, far = socket.socketpair()
    client = SimpleNamespace(get=partial(near.recv, 1))

    def block():
        with near:
            client.get()

    return block, far.close


def skip_unless_the_kernel_names_waits():
    thread = threading.Thread(target=(items := queue.SimpleQueue()).get)
    thread.start()
    path = Path(f"/proc/self/task/{thread.native_id}/wchan")
    named, deadline = False, time.monotonic() + 2
    # "0" also means that the thread has not left the run queue, which can outlast "(sleeping)".
    while path.exists() and not named and time.monotonic() < deadline:
        named = path.read_text() != "0"
    items.put(None)
    thread.join()
    if not named:
        pytest.skip("needs /proc/self/task/*/wchan")


@pytest.mark.parametrize("make", [iterated_queue, aliased_queue])
def test_a_wait_through_an_alias_is_seen_if_the_kernel_names_it(make):
    skip_unless_the_kernel_names_waits()
    test_a_wait_is_seen_and_stays_the_same(make)


@linux_only
@pytest.mark.parametrize(
    "make, channel, is_wait",
    [
        (iterated_queue, b"futex_wait", True),
        (socket_spelled_like_a_queue, b"unix_stream_read_generic", False),
    ],
)
def test_the_kernel_is_asked_until_it_names_the_wait(monkeypatch, make, channel, is_wait):
    answers = [channel, b"0", b"0", b"0"]
    monkeypatch.setattr(
        "taskgroup._stalls.waits.open",
        lambda *_: io.BytesIO(answers.pop() if answers else channel),
        raising=False,
    )
    block, unblock = make()
    thread = threading.Thread(target=block)
    thread.start()
    seen, deadline = samples(thread), time.monotonic() + 20
    try:
        while bool(next(seen)) != is_wait or answers:
            assert time.monotonic() < deadline, f"{len(answers)} answers were not asked for"
    finally:
        unblock()
        thread.join()


def join():
    event = threading.Event()
    other = threading.Thread(target=event.wait)
    other.start()
    return other.join, event.set


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: ((f := Future()).result, lambda: f.set_result(1)), id="future"),
        pytest.param(lambda: ((q := queue.Queue()).get, lambda: q.put(1)), id="queue"),
        pytest.param(lambda: ((s := threading.Semaphore(0)).acquire, s.release), id="semaphore"),
        join,
        pytest.param(lock_in_a_with_block, marks=linux_only),
        pytest.param(simple_queue, marks=linux_only),
    ],
)
def test_a_wait_is_seen_and_stays_the_same(make):
    block, unblock = make()
    thread = threading.Thread(target=block)
    thread.start()
    seen = filter(None, samples(thread))
    while next(seen) != next(seen):
        pass
    unblock()
    thread.join()
    assert next(samples(thread)) is None


def test_each_wait_of_a_loop_is_another():
    items, taken = queue.Queue(), queue.SimpleQueue()
    thread = threading.Thread(target=lambda: [taken.put(items.get()) for _ in "ab"])
    thread.start()
    waits = []
    for _ in "ab":
        waits.append(next(filter(None, samples(thread))))
        items.put(1)
        taken.get()
    assert waits[0] != waits[1]


def test_reading_a_socket_is_no_wait():
    near, far = socket.socketpair()
    thread = threading.Thread(target=lambda: (near.send(b"x"), near.recv(1)))
    with near, far:
        thread.start()
        far.recv(1)  # It has left the locks of its start.
        seen = list(islice(samples(thread), 10))
        far.send(b"x")
        thread.join()
    assert seen == [None] * 10


def test_reading_a_socket_is_no_wait_even_if_it_is_spelled_like_one():
    skip_unless_the_kernel_names_waits()
    block, unblock = socket_spelled_like_a_queue()
    thread = threading.Thread(target=block)
    thread.start()
    channel = Path(f"/proc/self/task/{thread.native_id}/wchan")
    while not re.search("unix|sock|recv", channel.read_text()):
        pass
    seen = list(islice(samples(thread), 10))
    unblock()
    thread.join()
    assert seen == [None] * 10


@pytest.mark.parametrize(
    "call, waits",
    [
        ("self.jobs[0].get()", True),
        ("jobs.get(True, deadline - now())", True),
        ("jobs.get(block=True, timeout=limits.get(key))", True),
        ("lock.acquire(timeout=-1 if t is None else t)", True),
        ("lock.acquire(True, -1 if t is None else max(t, 0))", True),
        ("lock.acquire(*t)", True),
        ("lock.acquire(**t)", True),
        ("time.jobs.get(timeout=a and b)", True),
        ("client.get(url)", False),
        ("client.get(url, timeout=3)", False),
        ("time.sleep(delays.get())", False),
        ("sleep(lock.acquire())", None),
        ("sleep(a if b else c.get)", None),
        ("get()", None),
        ("''.join(file)", False),
    ],
)
def test_a_call_into_c_is_judged_by_its_spelling(call, waits):
    space = {}
    exec(f"import time\ndef task(self, jobs, lock, t):\n    return {call}", space)
    code = space["task"].__code__
    calls = [each for each in dis.get_instructions(code) if "CALL" in each.opname]
    outermost = [each for each in calls if each.positions == calls[-1].positions]
    assert {is_waiting_call(code, each.offset, "app") for each in outermost} == {waits}
