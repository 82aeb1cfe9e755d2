"""Programs that hang, or only seem to: `python programs.py NAME`. None ever ends by itself.

Each prints "ready" once its threads are on their way to where they will stay.
"""

import concurrent.futures as cf
import faulthandler
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

FOREVER = 3600
TRUTH = {}  # by name: the cause and certainty that the probe must give


def program(cause, certainty="inferred"):
    def register(fn):
        TRUTH[fn.__name__] = cause, certainty
        return fn

    return register


def ready():
    print("ready", flush=True)


def together(parties=2):
    return threading.Barrier(parties, action=ready)


def start(fn, *args, daemon=False):
    thread = threading.Thread(target=fn, args=args, daemon=daemon)
    thread.start()
    return thread


def doze(*_):
    time.sleep(FOREVER)


def beat():
    while True:
        time.sleep(0.01)


def spin(*_):
    count = 0
    while True:
        count += 1


def fill(pool, wait, workers=2):
    """Occupy every worker with a task that calls `wait()`."""
    gate = together(workers)

    def task():
        gate.wait()
        return wait()

    return [pool.submit(task) for _ in range(workers)]


@program("pool-starvation", "proved")
def nested_submit():
    pool, gate = ThreadPoolExecutor(2), together()

    def crawl(site):
        password = "hunter2"
        gate.wait()
        return pool.submit(str, site).result(), password  # the line that hangs

    list(pool.map(crawl, "ab"))


@program("pool-starvation", "proved")
def starved_beside_sleeping_pool():
    pool, other = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
    other.submit(doze)
    fill(pool, lambda: pool.submit(doze).result())[0].result()


@program("running")
def waits_on_sleeping_pool():
    pool, other = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
    other.submit(doze)
    fill(pool, lambda: other.submit(doze).result())[0].result()


@program("running")
def waits_on_busy_pool():
    pool, other = ThreadPoolExecutor(2), ThreadPoolExecutor(2)
    fill(pool, lambda: other.submit(spin).result())[0].result()


@program("blocked")
def waits_on_bare_future():
    pool = ThreadPoolExecutor(2)
    fill(pool, lambda: Future().result())[0].result()


@program("pool-starvation", "proved")
def starved_with_heartbeat_and_idle_pool():
    start(beat)
    idle, pool = ThreadPoolExecutor(1), ThreadPoolExecutor(2)
    idle.submit(int).result()
    fill(pool, lambda: cf.wait([pool.submit(int), Future()]))[0].result()


@program("pool-starvation", "proved")
def starved_as_completed():
    pool = ThreadPoolExecutor(2)
    cf.wait(fill(pool, lambda: list(cf.as_completed([pool.submit(int), pool.submit(int)]))))


@program("running")
def first_completed_has_a_way_out():
    pool, other = ThreadPoolExecutor(2), ThreadPoolExecutor(2)

    def either():
        cf.wait([pool.submit(int), other.submit(doze)], return_when=cf.FIRST_COMPLETED)

    fill(pool, either)[0].result()


@program("running")
def starved_until_timeout():
    pool = ThreadPoolExecutor(2)
    fill(pool, lambda: pool.submit(int).result(FOREVER))[0].result()


@program("pool-starvation", "proved")
def two_pools_mutual():
    a, b = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def in_b():
        ready()
        a.submit(int).result()

    a.submit(lambda: b.submit(in_b).result()).result()


@program("pool-starvation", "proved")
def starved_at_exit():
    pool, submitted = ThreadPoolExecutor(2), threading.Barrier(3)

    def wait():
        child = pool.submit(int)
        submitted.wait()
        child.result()

    fill(pool, wait)
    submitted.wait()


@program("pool-starvation")
def starved_through_event_loop():
    import asyncio

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(2))
        gate = together()

        def handler():
            gate.wait()
            asyncio.run_coroutine_threadsafe(asyncio.to_thread(int), loop).result()

        await asyncio.gather(asyncio.to_thread(handler), asyncio.to_thread(handler))

    asyncio.run(main())


@program("pool-starvation")
def barrier_larger_than_pool():
    pool, barrier = ThreadPoolExecutor(2), threading.Barrier(3)
    fill(pool, barrier.wait)
    pool.submit(barrier.wait).result()


def in_thread_pool(inner):
    from multiprocessing.pool import ThreadPool

    pool, gate = ThreadPool(2), together()

    def crawl(site):
        gate.wait()
        inner(pool)

    pool.map(crawl, "ab")


@program("pool-starvation", "proved")
def thread_pool_map():
    in_thread_pool(lambda pool: pool.map(str, "xyz"))


@program("pool-starvation", "proved")
def thread_pool_imap():
    in_thread_pool(lambda pool: list(pool.imap_unordered(str, "xyz")))


@program("running")
def thread_pool_sleeps():
    in_thread_pool(doze)


@program("pool-starvation", "proved")
def port():
    from taskgroup import llvm

    gate = together()

    def outer(i):
        if i < 2:
            gate.wait()
            llvm.parallel_for_each_n(0, 2, int)

    with llvm.configure(workers=2, guard="unguarded"):
        llvm.parallel_for_each_n(0, 3, outer)


@program("running")
def port_sleeps():
    from taskgroup import llvm

    def inner(i):
        if i == 0:
            ready()
            doze()

    with llvm.configure(workers=2, guard="unguarded"):
        llvm.parallel_for_each_n(0, 2, lambda i: i or llvm.parallel_for_each_n(0, 2, inner))


def cross(a, b):
    gate = together()

    def move(first, second):
        with first:
            gate.wait()
            with second:
                pass

    start(move, a, b)
    start(move, b, a).join()


@program("lock-cycle")
def lock_cycle():
    cross(threading.Lock(), threading.Lock())


@program("lock-cycle", "proved")
def rlock_cycle():
    cross(threading.RLock(), threading.RLock())


def back_off(attempt):
    """Two threads each hold the RLock that the other tries, and neither waits for it."""
    a, b, gate = threading.RLock(), threading.RLock(), together()

    def move(first, second):
        with first:
            gate.wait()
            attempt(second)

    start(move, a, b)
    start(move, b, a).join()


@program("running")
def tries_a_lock_and_sleeps():
    back_off(lambda lock: lock.acquire(blocking=False) or time.sleep(FOREVER))


def waits_beside_a_lock():
    from queue import SimpleQueue

    back_off(lambda lock: SimpleQueue().get() and lock.acquire())


@program("running")
def lock_holder_sleeps():
    lock = threading.Lock()

    def take():
        with lock:
            pass

    with lock:
        start(take), start(take)
        ready()
        doze()


@program("wait-cycle", "proved")
def future_cycle():
    pool, futures, gate = ThreadPoolExecutor(4), [], together(3)

    def task(other):
        gate.wait()
        futures[other].result()

    futures += [pool.submit(task, 1), pool.submit(task, 0)]
    gate.wait()
    futures[0].result()


@program("exit-join")
def exit_waits_for_stuck_thread():
    start(lambda: threading.Event().wait())
    ready()


@program("exit-join")
def exit_waits_for_sleeping_thread():
    start(doze)
    ready()


@program("blocked")
def waits_on_event():
    ready()
    threading.Event().wait()


@program("running")
def idle_pools():
    from multiprocessing.pool import ThreadPool

    pool, other = ThreadPoolExecutor(2), ThreadPool(2)
    other.map(str, "ab")
    cf.wait(fill(pool, int))
    doze()


@program("running")
def nested_with_room():
    pool = ThreadPoolExecutor(4)
    fill(pool, lambda: pool.submit(time.sleep, FOREVER).result())[0].result()


@program("running")
def busy():
    fill(ThreadPoolExecutor(2), spin)[0].result()


@program("running")
def idle_event_loop():
    import asyncio

    async def main():
        await asyncio.to_thread(ready)
        await asyncio.Event().wait()

    asyncio.run(main())


def in_context(body):
    import taskgroup

    gate = together(3)

    def item(i):
        gate.wait()
        if threading.current_thread() is not threading.main_thread():
            taskgroup.parallel_for(body, range(1))

    with taskgroup.Context(3):
        taskgroup.parallel_for(item, range(3))


@program("running")
def context_sleeps():
    in_context(doze)


@program("blocked")
def context_items_wait_on_event():
    in_context(lambda _: threading.Event().wait())


@program("running")
def own_executor_nests():
    import taskgroup

    pool = taskgroup.ThreadPoolExecutor(2)
    fill(pool, lambda: pool.submit(doze).result())[0].result()


@program("blocked")
def own_executor_tasks_wait_on_event():
    import taskgroup

    pool = taskgroup.ThreadPoolExecutor(2)
    fill(pool, lambda: pool.submit(lambda: threading.Event().wait()).result())[0].result()


@program("running")
def own_pools_idle():
    import taskgroup

    pool = taskgroup.ThreadPoolExecutor(2)
    with taskgroup.Context(3):
        taskgroup.parallel_for(time.sleep, [0.01] * 3)
        pool.submit(int).result()
        ready()
        doze()


@program("running")
def process_pool_sleeps():
    import multiprocessing

    pool = cf.ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))
    pool.submit(int).result()
    future = pool.submit(time.sleep, FOREVER)
    ready()
    future.result()


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    globals()[sys.argv[1]]()
