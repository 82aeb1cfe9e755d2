"""Exit, fork, signals and finalizers. Each runs in a process of its own."""

import os
import textwrap

import pytest

from tests.support import ROOT, needs_posix, python, script


def run(source):
    head = "import os, threading, warnings\nfrom taskgroup import ThreadPoolExecutor\n"
    head += "warnings.simplefilter('ignore', DeprecationWarning)\n"
    return script(head + textwrap.dedent(source)).split()


def test_exit_finishes_queued_and_nested_work_but_not_an_endless_relay():
    assert run("""
        exiting = threading.Event()
        threading._register_atexit(exiting.set)
        pool, relay = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

        def parent():
            exiting.wait()
            while True:  # until exit has begun in earnest
                probe = threading.Thread(target=submit_from_outside)
                probe.start()
                probe.join()
                if refused:
                    break
            print(pool.submit(str, "nested").result())

        def submit_from_outside():
            try:
                pool.submit(int)
            except RuntimeError as error:
                refused.append(error)

        def again():
            relay.submit(again)

        refused = []
        pool.submit(parent)
        pool.submit(print, "queued")
        again()
        """) == ["nested", "queued"]


def test_exit_after_ctrl_c_is_held_up_by_no_lock_initializer_or_nested_work():
    done = python(
        "-c",
        textwrap.dedent("""
        import threading, time
        from taskgroup import ThreadPoolExecutor

        devices = threading.Semaphore(2)
        with ThreadPoolExecutor(2, initializer=devices.acquire) as stuck:
            stuck.submit(lambda: list(stuck.map(time.sleep, [0.01] * 4))).result()

        def forever():
            try:
                while True:
                    pool.submit(int).result()
            except RuntimeError as error:
                print(error)

        pool = ThreadPoolExecutor(1)
        future = pool.submit(forever)
        future._condition.acquire()  # as Ctrl-C inside `wait` can leave it
        raise KeyboardInterrupt
        """),
    )
    assert "after interpreter shutdown" in done.stdout
    assert done.stderr.endswith("KeyboardInterrupt\n")


@needs_posix
def test_a_crawler_stops_after_a_ctrl_c_that_ended_a_wait_and_was_caught():
    assert run("""
        import signal, time

        def crawl():
            time.sleep(0.001)
            pool.submit(crawl)
            pool.submit(crawl)

        def interrupt_the_wait():
            while not future._condition.signals:
                time.sleep(0.001)
            while not caught.wait(0.01):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

        def handler(_, frame):
            if frame.f_code.co_name == "sleep":
                signal.signal(signal.SIGUSR1, lambda *_: None)
                raise KeyboardInterrupt

        signal.signal(signal.SIGUSR1, handler)
        caught, submitted = threading.Event(), threading.Event()
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(lambda: submitted.wait() and interrupt_the_wait())
            pool.submit(crawl)
            submitted.set()
            try:
                future.result()
            except KeyboardInterrupt:
                caught.set()
        print("stopped")
        """) == ["stopped"]


def test_it_can_be_imported_during_exit():
    assert "after interpreter shutdown" in script("""
        import atexit, concurrent.futures.thread, taskgroup

        @atexit.register
        def late():
            try:
                taskgroup.ThreadPoolExecutor().submit(int)
            except RuntimeError as error:
                print(error)
        """)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_size_follows_the_affinity_mask():
    assert run("""
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        os.cpu_count = lambda: 64
        gate = threading.Event()
        with ThreadPoolExecutor() as pool:
            pool.map(gate.wait, [None] * 40)
            print(threading.active_count() - 1)
            gate.set()
        """) == ["5"]


@needs_posix
def test_a_forked_child_gets_a_working_pool_and_none_of_the_parents_tasks():
    assert run("""
        pool, gate = ThreadPoolExecutor(1), threading.Barrier(2)
        running = pool.submit(lambda: (gate.wait(), gate.wait()))
        queued = pool.submit(os.getpid)
        queued.add_done_callback(lambda _: print("callback"))
        gate.wait()
        if not (pid := os.fork()):
            print(*(type(each.exception()).__name__ for each in (running, queued)))
            print(pool.submit(lambda: pool.submit(int, 42).result()).result())
            raise SystemExit
        print(os.waitpid(pid, 0)[1])
        gate.wait()
        pool.shutdown()
        print(queued.result() == os.getpid())
        """) == ["BrokenExecutor", "BrokenExecutor", "42", "0", "callback", "True"]


@needs_posix
def test_a_forked_child_does_not_count_on_the_parents_idle_workers():
    assert run("""
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        while not pool._executor_pool.idle:
            os.sched_yield()
        if not (pid := os.fork()):
            os._exit(pool.submit(int, 42).result())
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), pool.submit(int, 1).result())
        """) == ["42", "1"]


@needs_posix
@pytest.mark.parametrize("ending", ["os._exit(0)", "return"])
def test_a_nested_task_may_fork(ending):
    assert run(f"""
        def forker():
            if pid := os.fork():
                return os.waitpid(pid, 0)[1]
            print(pool.submit(lambda: pool.submit(int, 42).result()).result(), flush=True)
            {ending}

        with ThreadPoolExecutor(1) as pool:
            print(pool.submit(lambda: pool.submit(forker).result()).result())
        """) == ["42", "0"]


@needs_posix
def test_a_fork_may_come_in_the_middle_of_a_step():
    assert (
        run("""
        def churn():
            while not stop.is_set():
                pool.submit(int).result()

        stop = threading.Event()
        with ThreadPoolExecutor(2) as pool:
            pool.submit(churn)
            for _ in range(10):
                if not (pid := os.fork()):
                    os._exit(pool.submit(int, 3).result())
                print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
            stop.set()
        """)
        == ["3"] * 10
    )


@needs_posix
def test_a_real_signal_may_shut_down_a_pool_that_is_being_fed():
    assert (
        run("""
        import signal

        for attempt in range(30):
            pool, futures = ThreadPoolExecutor(2), []
            signal.signal(signal.SIGALRM, lambda *_: pool.shutdown(wait=attempt % 2))
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            try:
                while True:
                    futures.append(pool.submit(int))
            except RuntimeError:
                print(sum(future.result() for future in futures))
        """)
        == ["0"] * 30
    )


@needs_posix
def test_a_real_ctrl_c_leaves_no_lock_held():
    assert run("""
        import random, signal

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        rng = random.Random(0)

        def feed(waits):
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(2e-5, 4e-4))
            for _ in range(10_000):  # A weak reference's callback may swallow the interrupt.
                future = pool.submit(int)
                waits and future.result()

        with ThreadPoolExecutor(2) as pool:
            # Both threads first: Ctrl-C inside `Thread.start` can leave a lock of its own held.
            list(pool.map(threading.Barrier(2).wait, [None, None]))
            for attempt in range(300):
                try:
                    feed(attempt % 2)
                except KeyboardInterrupt:
                    assert pool.submit(int, 7).result() == 7
        print("finished")
        """) == ["finished"]


@pytest.mark.timeout(300)  # Each point has a limit of its own, which catches a hang.
@pytest.mark.parametrize(
    "action",
    [
        "ctrl_c",
        pytest.param("shutdown", marks=pytest.mark.slow),
        pytest.param("submit", marks=pytest.mark.slow),
        pytest.param("cancel", marks=pytest.mark.slow),
        pytest.param("submit_and_wait", marks=pytest.mark.slow),
    ],
)
def test_the_main_thread_may_be_interrupted_anywhere(action):
    done = python("-m", "tests.taskgroup.executor.interruptions", action, cwd=ROOT, timeout=290)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout) > 100


def test_finalizers_may_submit_on_any_thread_at_any_allocation():
    assert run("""
        import gc

        class Litter:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                futures.append(pool.submit(int, 1))

        def task(depth):
            Litter()
            return depth and list(pool.map(task, [depth - 1] * 2))

        futures = []
        with ThreadPoolExecutor(2) as pool:
            gc.freeze()
            gc.set_threshold(1, 1, 1)
            pool.submit(task, 6).result()
            while len(futures) < 127:
                gc.collect()
        print(sum(future.result() for future in futures))
        """) == ["127"]
