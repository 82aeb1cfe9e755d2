"""Code that wraps the standard class, or reaches into its private attributes, works on ours."""

import concurrent.futures
import contextvars
import queue
import sys
import threading
import time
from concurrent.futures import Future, wait
from concurrent.futures import thread as standard_module
from types import FunctionType

import pytest

from taskgroup import ThreadPoolExecutor
from tests.taskgroup.executor.support import Gauge, explored, quiesce

STANDARD = concurrent.futures.ThreadPoolExecutor
user = contextvars.ContextVar("user")


def carry_context(monkeypatch):
    """Wrap the standard `submit` as a tracing library does."""
    original = STANDARD.submit

    def submit(self, fn, /, *args, **kwargs):
        return original(self, contextvars.copy_context().run, fn, *args, **kwargs)

    monkeypatch.setattr(STANDARD, "submit", submit)


def replace_code_of_submit(monkeypatch):
    """Wrap as ddtrace does: the function stays, and its new code has the wrapper as a constant."""
    code = STANDARD.submit.__code__
    original = FunctionType(code, vars(standard_module))

    def wrapper(self, *args):
        return original(self, contextvars.copy_context().run, *args)

    template = (lambda *args: "wrapper".__call__(*args)).__code__
    constants = tuple(wrapper if each == "wrapper" else each for each in template.co_consts)
    new = template.replace(co_consts=constants, co_filename=code.co_filename)
    monkeypatch.setattr(STANDARD.submit, "__code__", new)


def wrap_work_item(monkeypatch):
    item = standard_module._WorkItem
    init, run = item.__init__, item.run

    def remember(self, *args):
        init(self, *args)
        self.context = contextvars.copy_context()

    monkeypatch.setattr(item, "__init__", remember)
    monkeypatch.setattr(item, "run", lambda self, *args: self.context.run(run, self, *args))


@pytest.mark.parametrize("wrap", [carry_context, replace_code_of_submit, wrap_work_item])
def test_a_wrapper_applies_for_as_long_as_it_is_there(wrap, monkeypatch):
    def as_user(name):
        user.set(name)
        return pool.submit(lambda: pool.submit(user.get, None).result()).result()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: pool.submit(int).result()).result()
        wrap(monkeypatch)
        seen = [contextvars.Context().run(as_user, name) for name in ["ann", "bo"]]
        monkeypatch.undo()
        seen.append(contextvars.Context().run(as_user, "cy"))
    assert seen == ["ann", "bo", None]


def test_with_a_wrapper_only_nested_work_is_accepted_after_shutdown(monkeypatch):
    carry_context(monkeypatch)
    closed = threading.Event()
    pool = ThreadPoolExecutor(1)
    future = pool.submit(lambda: closed.wait() and (pool.submit(int, 7).result(), pool._shutdown))
    pool.shutdown(wait=False)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)
    closed.set()
    assert future.result() == (7, True)


def test_a_wrapper_of_the_futures_constructor_applies(monkeypatch):
    init = Future.__init__
    monkeypatch.setattr(Future, "__init__", lambda self: init(self) or setattr(self, "span", 7))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: pool.submit(int).result()).span == 7


def test_a_wrapped_work_item_passes_on_its_error(monkeypatch):
    wrap_work_item(monkeypatch)
    with ThreadPoolExecutor(1) as pool:
        assert type(pool.submit([].pop).exception()) is IndexError


def test_a_wrapper_of_the_constructor_may_change_the_initializer_and_the_name(monkeypatch):
    init = STANDARD.__init__

    def wrapper(self, workers, *_):
        init(self, workers, "", user.set, ("ann",))
        self._thread_name_prefix = "traced"

    monkeypatch.setattr(STANDARD, "__init__", wrapper)
    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(lambda: (user.get(None), threading.current_thread().name))
    assert seen.result() == ("ann", "traced_0")


def test_an_override_that_would_start_the_threads_gets_a_warning():
    class Daemons(ThreadPoolExecutor):
        def _adjust_thread_count(self):
            raise AssertionError("the pool starts its own threads")

    with pytest.warns(RuntimeWarning, match="ignores Daemons._adjust_thread_count"):
        Daemons(1)


@pytest.mark.filterwarnings("ignore:.*_adjust_thread_count")
def test_a_mixin_behind_our_class_and_wrappers_of_map_and_shutdown_apply():
    calls = []

    class Logging(STANDARD):
        def submit(self, *args):
            calls.append("submit")
            return super().submit(*args)

        def _adjust_thread_count(self):
            raise AssertionError("the pool starts its own threads")

        def map(self, *args, **options):
            calls.append("map")
            return super().map(*args, **options)

        def shutdown(self, wait=True, *, cancel_futures=False):
            super().shutdown(wait, cancel_futures=cancel_futures)
            calls.append("shutdown")

    class Both(ThreadPoolExecutor, Logging):
        pass

    with Both(1) as pool:
        future = pool.submit(lambda: list(pool.map(abs, [-1])))
    assert (future.result(0), calls) == ([1], ["submit", "map", "submit", "shutdown"])

    def leave_an_inner_pool():
        with Both(1) as inner:
            return inner.submit(lambda: pool.submit(int, 7).result())

    with Both(1) as pool:
        assert pool.submit(leave_an_inner_pool).result().result(0) == 7


def arguments(item):
    return item.task[1] if sys.version_info >= (3, 14) else item.args


@explored
def test_the_queue_can_be_drained_and_its_items_dropped_cancelled_or_put_back():
    ran = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(time.sleep, 1)
        quiesce()
        futures = [pool.submit(ran.append, n) for n in range(3)]
        items = [pool._work_queue.get(block=False) for _ in futures]
        with pytest.raises(queue.Empty):
            pool._work_queue.get(timeout=0.02)
        assert [(item.future, arguments(item)) for item in items] == [
            (future, (n,)) for n, future in enumerate(futures)
        ]
        items[1].future.cancel()
        for item in items[1:]:
            pool._work_queue.put(item)
    assert ran == [2]
    assert [future.done() for future in futures] == [False, True, True]


@explored
def test_a_task_that_waits_for_a_drained_item_wakes_when_that_is_cancelled():
    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as other:
        pool.submit(time.sleep, 1)
        quiesce()
        waiter = other.submit(wait, [pool.submit(int)])
        quiesce()
        pool._work_queue.get_nowait().future.cancel()
        assert len(waiter.result().done) == 1


@pytest.mark.parametrize("producer", ["outside", "task", "wrapped task"])
def test_a_bounded_queue_holds_the_producer_back(producer, monkeypatch):
    if producer == "wrapped task":
        carry_context(monkeypatch)

    def program():
        backlog, running = [], Gauge()

        def produce():
            for _ in range(5):
                pool.submit(running.sleep, 1)
                backlog.append(pool._work_queue.qsize())

        with ThreadPoolExecutor(1) as pool:
            pool._work_queue = queue.Queue(2)
            produce() if producer == "outside" else pool.submit(produce).result()
        assert (max(backlog), running.peak) == (2, 1)

    explored(program)()


@explored
def test_a_bounded_queue_holds_back_code_that_puts_its_own_items():
    def item():
        call = (time.sleep, (1,), {})
        return standard_module._WorkItem(
            Future(), *([call] if sys.version_info >= (3, 14) else call)
        )

    with ThreadPoolExecutor(1) as pool:
        pool._work_queue = queue.Queue(1)
        items = pool._work_queue
        for _ in range(4):
            items.put(item())
            assert items.qsize() <= 1
        with pytest.raises(queue.Full):
            items.put_nowait(item())
        with pytest.raises(queue.Full):
            items.put(item(), timeout=0.02)


@explored
def test_the_busy_threads_can_be_counted():
    with ThreadPoolExecutor(2) as pool:
        pool.submit(time.sleep, 2)
        pool.submit(time.sleep, 1).result()
        quiesce()
        assert (len(pool._threads), pool._idle_semaphore._value) == (2, 1)
        assert len(pool._threads - {next(iter(pool._threads))}) == 1


def test_clearing_the_flag_opens_the_pool_again():
    with ThreadPoolExecutor(1) as pool:
        pool.shutdown(cancel_futures=True)
        pool._shutdown = False
        assert pool.submit(int, 7).result() == 7


@explored
def test_the_items_of_an_assigned_queue_can_be_cleared():
    with ThreadPoolExecutor(1) as pool:
        pool._work_queue = queue.Queue()
        pool.submit(time.sleep, 1)
        quiesce()
        future = pool.submit(int)
        with pool._work_queue.mutex:
            assert [item.future for item in pool._work_queue.queue] == [future]
            pool._work_queue.queue.clear()
    assert not future.done()


def test_a_queue_with_another_order_gets_a_warning():
    with ThreadPoolExecutor(1) as pool, pytest.warns(RuntimeWarning, match="LifoQueue"):
        pool._work_queue = queue.LifoQueue()


@pytest.mark.parametrize("how", ["clear", "remove", "assign"])
@explored
def test_shutdown_does_not_wait_for_threads_that_were_taken_out_of_the_set(how):
    release, stuck = threading.Event(), []
    with ThreadPoolExecutor(2) as pool:
        future = pool.submit(lambda: (stuck.append(threading.current_thread()), release.wait()))
        other = pool.submit(time.sleep, 1)
        quiesce()
        assert len(pool._threads) == 2
        if how == "assign":
            pool._threads = set()
        else:
            pool._threads.remove(stuck[0]) if how == "remove" else pool._threads.clear()
    assert (future.done(), other.done()) == (False, how == "remove")
    release.set()
    stuck[0].join()


@explored
def test_max_workers_can_be_changed():
    running = Gauge()
    with ThreadPoolExecutor(1) as pool:
        results = pool.map(running.sleep, [1] * 5)
        pool._max_workers = 2.5
        list(results)
    assert running.peak == 3


def test_calling_the_constructor_again_restarts_the_executor():
    with ThreadPoolExecutor(1) as pool:
        pool.shutdown()
        pool.__init__(2)
        assert (pool.submit(int, 7).result(), pool._max_workers) == (7, 2)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="worker contexts came with Python 3.14")
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_subclass_may_have_its_own_worker_context_and_error(wrapped, monkeypatch):
    log = []

    class Context(standard_module.WorkerContext):
        def run(self, task):
            return super().run(task[1]) * task[0]

        def finalize(self):
            log.append("finalized")

    class Scaling(ThreadPoolExecutor):
        class BROKEN(standard_module.BrokenThreadPool):
            pass

        @classmethod
        def prepare_context(cls, initializer, initargs, factor):
            return lambda: Context(initializer, initargs), lambda *call: (factor, call)

    if wrapped:
        carry_context(monkeypatch)
    with Scaling(1, factor=3) as pool:
        assert pool.submit(lambda: pool.submit(int, 2).result()).result() == 18
    assert log == ["finalized"] * 2
    with Scaling(1, initializer=[].pop, factor=1) as pool:
        assert type(pool.submit(int).exception()) is Scaling.BROKEN
        with pytest.raises(Scaling.BROKEN):
            pool.submit(int)
