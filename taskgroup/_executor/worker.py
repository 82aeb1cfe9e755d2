"""A worker's thread, from start to end."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures.thread import BrokenThreadPool

from taskgroup._base import refusal_of
from taskgroup._executor import stdlib, threads
from taskgroup._executor.scheduler import BROKEN
from taskgroup._executor.state import ExecutorTask, ExecutorWorker

# How long a thread beyond `max_workers` stays idle before it ends. No scheduling depends on it.
LINGER_SECONDS = 2.0
FIRST_STIR_SECONDS = 0.05


def launch(worker: ExecutorWorker) -> None:
    """Start the worker's thread. If the system refuses, the pool makes do with those it has."""
    pool = worker.pool
    thread = threading.Thread(target=_worker, args=(worker,), name=worker.name)
    refusal = refusal_of(thread.start)
    if refusal is None:
        pool.threads[thread] = None  # It does so too, but may not have yet.
        return
    stranded: list[ExecutorTask] = []
    pool.scheduler.monitor.run(threads.on_thread_refused, worker, stranded)
    for task in stranded:
        _fail(task, RuntimeError, str(refusal) or "can't start new thread")


def _worker(worker: ExecutorWorker) -> None:
    pool = worker.pool
    scheduler = pool.scheduler
    run = scheduler.monitor.run
    won: list[bool] = []
    run(threads.register_thread, worker, threading.current_thread(), won)
    if not won:
        return
    scheduler.monitor.local.this_thread.worker = worker
    if not _initialize(worker):
        return
    run(scheduler.search, worker)
    while not worker.stopped:
        if worker.task:
            _run_task(worker, worker.task)
        elif _sleep_while_idle(worker):
            run(scheduler.search, worker)
        else:
            run(threads.retire, worker)


def _sleep_while_idle(worker: ExecutorWorker) -> bool:
    """Sleep until called. False if the worker is surplus and was not needed in time."""
    # Without the GIL, an object that another thread drops last is not freed until the thread that
    # made it runs again, or the collector does. So stir now and then, ever more rarely, or an idle
    # pool would keep its tasks' results alive.
    seconds = FIRST_STIR_SECONDS if worker.pool.scheduler.idle_workers_wake else None
    while True:
        try:
            worker.calls.get(True, LINGER_SECONDS if worker.lingers else seconds)
            return True
        except queue.Empty:
            if worker.lingers or seconds is None:
                return False
            seconds *= 2


def _initialize(worker: ExecutorWorker) -> bool:
    pool = worker.pool
    try:
        if pool.setup:
            pool.setup[0](*pool.setup[1])
    except BaseException:
        news: list[bool] = []
        pool.scheduler.monitor.run(threads.on_initializer_failed, worker, news)
        if any(news):
            stdlib.LOGGER.warning("Exception in an extra thread's initializer:", exc_info=True)
        if worker.stopped:
            return False
        stdlib.LOGGER.critical("Exception in initializer:", exc_info=True)
        pool.broken = True
        queued: list[ExecutorTask] = []
        pool.scheduler.monitor.run(lambda: queued.extend(pool.queue))
        try:
            for task in queued:
                _fail(task, BrokenThreadPool, BROKEN)
        finally:
            pool.scheduler.monitor.run(threads.on_pool_broken, worker)
        return False
    return True


def _fail(task: ExecutorTask, kind: type[Exception], reason: str) -> None:
    future = task.future
    if future and stdlib.begin(future):
        task.rejection = reason
        future.set_exception(kind(reason))


def _run_task(worker: ExecutorWorker, task: ExecutorTask) -> None:
    pool = worker.pool
    scheduler = pool.scheduler
    future, call = task.future, task.call
    has_callbacks = False
    if pool.cancelling and future:  # `shutdown` has not got this far down the queue yet.
        _guarded(future.cancel)
    if future and call and stdlib.begin(future):
        try:
            if pool.broken:
                raise BrokenThreadPool(BROKEN)
            result = call[0](*call[1], **call[2])
        except BaseException as error:
            has_callbacks = stdlib.settle(future, None, error)
        else:
            has_callbacks = stdlib.settle(future, result, None)
            del result
    # Callbacks and finalizers run while this thread still has a slot. They may need a lock that a
    # waiting task holds, so any such task goes on first.
    in_two_steps = has_callbacks or task.awaited or bool(task.waits)
    if in_two_steps and not worker.forked:
        scheduler.monitor.run(scheduler.finish, worker, True)
    if has_callbacks:
        _guarded(stdlib.run_callbacks, future)
    # The locals too: a traceback that the future holds includes this frame.
    task.future = task.call = future = call = None
    if in_two_steps and not worker.forked:
        scheduler.monitor.run(scheduler.move_on, worker)
    elif not worker.forked:
        scheduler.monitor.run(scheduler.finish, worker, False)
    if worker.forked:  # The only thread of a forked child has run out of program.
        worker.stopped = True
        scheduler.exiting = True
        scheduler.monitor.run(scheduler.stop_drained_pools)


def _guarded(function: Callable[..., object], *args: object) -> None:
    """Run callbacks. `concurrent.futures` catches their exceptions, but not `SystemExit`."""
    try:
        function(*args)
    except BaseException:
        stdlib.LOGGER.critical("Exception in worker", exc_info=True)
