"""The moment at which an object's last reference goes, and the thread on which it does."""

import queue
import sysconfig
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import repro
from tests.repro.explorer.classics import together
from tests.repro.explorer.sync.test_finalizers import Lease

dies_on_any_thread = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="without the GIL an object dies on the thread that made it",
)


class Thing:
    def use(self):
        pass


def verdict_that_replays(program):
    result = repro.explore(program)
    assert repro.replay(program, result.schedule).verdict == result.verdict
    return result.verdict


# How to make a weak holder of an object, and how to check it and then use it.
HOLDERS = {
    "ref": (weakref.ref, lambda weak: weak() and weak().use()),
    "method": (lambda it: weakref.WeakMethod(it.use), lambda weak: weak() and weak()()),
    "values": (lambda it: weakref.WeakValueDictionary(k=it), lambda d: "k" in d and d["k"]),
    "set": (lambda it: weakref.WeakSet([it]), lambda weak: weak and next(iter(weak))),
}


@dies_on_any_thread
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("order", [1, -1])
def test_an_object_may_die_between_a_check_and_a_use(holder, order):
    make, use = HOLDERS[holder]

    def program():
        box = [Thing()]
        weak = make(box[0])
        together(*[lambda: use(weak), box.clear][::order])

    assert verdict_that_replays(program) == "failure"


def test_one_call_of_the_reference_is_safe():
    def program():
        box = [Thing()]
        weak = weakref.ref(box[0])
        together(lambda: (it := weak()) and it.use(), box.clear)

    assert repro.explore(program).verdict == "exhausted"


@pytest.mark.parametrize("make", [queue.Queue, queue.SimpleQueue])
def test_others_may_run_between_a_signal_and_the_drop_after_it(make):
    def program():
        channel = make()

        def send():
            it = Thing()
            channel.put(weakref.ref(it))

        together(send, lambda: (weak := channel.get())() and weak().use())

    assert verdict_that_replays(program) == "failure"


def test_a_pool_may_still_hold_an_argument_when_the_result_is_in():
    def program():
        it = Thing()
        weak = weakref.ref(it)
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(id, it)
            del it
            future.result()
            assert weak() is None

    assert verdict_that_replays(program) == "failure"


def test_either_thread_may_run_the_finalizer():
    def program():
        lock, done = threading.Lock(), threading.Event()
        mine = Lease(lock)
        theirs = [mine]
        threading.Thread(target=lambda: (done.wait(), theirs.clear())).start()
        with lock:
            done.set()
            del mine

    assert verdict_that_replays(program) == "deadlock"


def test_a_drop_just_after_a_contested_access_is_no_pass():
    def program():
        slot = []

        def publish():
            it = Thing()
            slot.append(weakref.ref(it))

        together(publish, lambda: slot and slot[0]() and slot[0]().use())

    result = repro.explore(program)
    assert result.verdict == "inconclusive"
    assert "a weak reference is called at test_drops.py:" in result.reason


@pytest.mark.parametrize("drops", [True, False])
def test_a_death_behind_a_proxy_is_no_pass(drops):
    def program():
        it = Thing()
        proxy = weakref.proxy(it)
        thread = threading.Thread(target=lambda: isinstance(proxy, weakref.ProxyType))
        thread.start()
        if drops:
            del it
        thread.join()

    assert repro.explore(program).verdict == ("inconclusive" if drops else "exhausted")


def test_a_finalizer_that_only_uses_a_queue_costs_no_pruning():
    def program():
        box = [Thing()]
        weakref.finalize(box[0], queue.Queue().put, 1)
        together(box.clear, int)

    def without():
        together(queue.Queue().qsize, int)

    assert repro.explore(program).schedules <= 2 * repro.explore(without).schedules
