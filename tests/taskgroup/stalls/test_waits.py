"""Which blocked threads count as waiting for another thread."""

import dis
import queue
import socket
import sys
import threading
import time
from concurrent.futures import Future
from functools import partial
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


def kernel_names_waits():
    thread = threading.Thread(target=(items := queue.SimpleQueue()).get)
    thread.start()
    path = Path(f"/proc/self/task/{thread.native_id}/wchan")
    named, deadline = False, time.monotonic() + 2
    # "0" also means that the thread has not left the run queue, which can outlast "(sleeping)".
    while path.exists() and not named and time.monotonic() < deadline:
        named = path.read_text() != "0"
    items.put(None)
    return named


def test_a_wait_through_an_alias_is_seen_if_the_kernel_names_it():
    if not kernel_names_waits():
        pytest.skip("needs /proc/self/task/*/wchan")
    test_a_wait_is_seen_and_stays_the_same(iterated_queue)
    test_a_wait_is_seen_and_stays_the_same(
        lambda: ((q := queue.SimpleQueue()).get, lambda: q.put(1))
    )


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


@pytest.mark.parametrize("spelled_like_a_wait", [False, True])
def test_reading_a_socket_is_no_wait(spelled_like_a_wait):
    if spelled_like_a_wait and not kernel_names_waits():
        pytest.skip("needs /proc/self/task/*/wchan")
    near, far = socket.socketpair()
    client = SimpleNamespace(get=partial(near.recv, 1))
    thread = threading.Thread(target=(lambda: client.get()) if spelled_like_a_wait else client.get)
    with near, far:
        thread.start()
        seen = samples(thread)
        assert [next(seen) for _ in range(10)] == [None] * 10
        far.send(b"x")
        thread.join()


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
