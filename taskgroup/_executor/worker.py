"""A worker's thread, from start to end."""

import queue
import sys
import threading
from collections.abc import Callable

from taskgroup._base import new_thread, refusal_of
from taskgroup._executor import stdlib, threads, waiting, worker_steps
from taskgroup._executor.admission import BROKEN
from taskgroup._executor.state import ExecutorTask, ExecutorWorker

# How long a thread beyond `max_workers` stays idle before it ends. No scheduling depends on it.
KEEP_ALIVE_SECONDS = 2.0
# An initializer often opens a connection or loads a model, which makes its thread worth keeping.
INITIALIZED_KEEP_ALIVE_SECONDS = 300.0
_FIRST_WAKE_SECONDS = 0.05
_FREE_THREADED = "free-threading" in sys.version


def launch(worker: ExecutorWorker) -> None:
    """Start the worker's thread. If the system refuses, the pool makes do with those it has."""
    pool = worker.pool
    if not worker.needs_thread:
        return
    thread = threading.Thread(target=_worker, args=(worker,), name=worker.name)
    worker.daemon = thread.daemon
    if pool.initializer:  # A thread that never leaves the initializer must not hold up the exit.
        thread = new_thread(worker.name, _worker, worker)
    refusal = refusal_of(thread.start)
    if refusal is None:
        pool.threads[thread] = worker  # The thread does this too, but may not have yet.
        return
    stranded: list[ExecutorTask] = []
    pool.scheduler.monitor.run(worker_steps.on_thread_refused, worker, stranded)
    for task in stranded:
        _fail(task, RuntimeError, str(refusal) or "can't start new thread")


def _worker(worker: ExecutorWorker) -> None:
    pool = worker.pool
    monitor = pool.scheduler.monitor
    thread = threading.current_thread()
    monitor.run(threads.register_thread, worker, thread)
    if worker.thread is not thread:
        return
    monitor.local.this_thread.worker = worker
    stdlib.set_inherited_daemon_flag(thread, worker.daemon)
    if not _initialize(worker):
        return
    monitor.run(worker_steps.search, worker)
    while not worker.stopped:
        if worker.task:
            _run_task(worker, worker.task)
        elif _sleep_while_idle(worker):
            monitor.run(worker_steps.search, worker)
        else:
            monitor.run(threads.retire, worker)
    if pool.finalizer:
        pool.finalizer()


def _sleep_while_idle(worker: ExecutorWorker) -> bool:
    """Sleep until woken. False if the worker may retire and was not needed in time."""
    pool = worker.pool
    left = None
    if worker.may_retire:
        left = INITIALIZED_KEEP_ALIVE_SECONDS if pool.initializer else KEEP_ALIVE_SECONDS
    # Without the GIL, an object that another thread drops last is not freed until the thread that
    # made it runs again, or the collector does. So wake now and then, ever more rarely, or an idle
    # pool would keep its tasks' results alive. Under the explorer that would hide every deadlock.
    seconds = _FIRST_WAKE_SECONDS if _FREE_THREADED and not pool.scheduler.simulated else left
    while True:
        try:
            worker.wakeups.get(True, seconds)
            return True
        except queue.Empty:
            assert seconds is not None
            left = left and left - seconds
            if left is not None and left <= 0:
                return False
            seconds = min(seconds * 2, left or threading.TIMEOUT_MAX)


def _initialize(worker: ExecutorWorker) -> bool:
    pool = worker.pool
    run = pool.scheduler.monitor.run
    try:
        if pool.initializer:
            pool.initializer()
    except BaseException:
        is_first_failure: list[bool] = []
        run(worker_steps.on_initializer_failed, worker, is_first_failure)
        if any(is_first_failure):
            stdlib.LOGGER.warning("Exception in an extra thread's initializer:", exc_info=True)
        if worker.stopped:
            return False
        stdlib.LOGGER.critical("Exception in initializer:", exc_info=True)
        pool.broken = True
        queued: list[ExecutorTask] = []
        run(lambda: queued.extend(pool.queue))
        try:
            for task in queued:
                _fail(task, pool.broken_error, BROKEN)
        finally:
            run(worker_steps.on_pool_broken, worker)
        return False
    return True


def _fail(task: ExecutorTask, kind: type[Exception], reason: str) -> None:
    future = task.future
    if future and stdlib.begin(future):
        task.rejection = reason
        future.set_exception(kind(reason))


def _run_task(worker: ExecutorWorker, task: ExecutorTask) -> None:
    pool = worker.pool
    run = pool.scheduler.monitor.run
    future, call = task.future, task.call
    has_callbacks = False
    if pool.cancelling and future:  # `shutdown` has not got this far down the queue yet.
        _guarded(future.cancel)
    if future and call and stdlib.begin(future):
        try:
            if pool.broken:
                raise pool.broken_error(BROKEN)
            result = call[0](*call[1], **call[2])
        except BaseException as error:
            has_callbacks = stdlib.settle(future, None, error)
        else:
            has_callbacks = stdlib.settle(future, result, None)
            del result
    if worker.wait:
        _end_open_block(worker)
    # Callbacks and finalizers run while this thread still has a slot. They may need a lock that a
    # waiting task holds, so any such task goes on first.
    in_two_steps = has_callbacks or task.awaited or bool(task.waits)
    if in_two_steps and not worker.forked:
        run(worker_steps.finish, worker, True)
    if has_callbacks:
        _guarded(stdlib.run_callbacks, future)
    # The locals are cleared too, because a traceback that the future holds includes this frame.
    task.future = task.call = future = call = None
    if worker.wait:
        _end_open_block(worker)
    if in_two_steps and not worker.forked:
        run(worker_steps.move_on, worker)
    elif not worker.forked:
        run(worker_steps.finish, worker, False)
    if worker.forked:  # The only thread of a forked child has come to the end of its program.
        worker.stopped = pool.scheduler.exiting = True
        run(threads.stop_drained_pools, pool.scheduler)


def _end_open_block(worker: ExecutorWorker) -> None:
    """End a `blocking()` block that the user's code has left open, as a generator can."""
    if worker.wait and not worker.forked:
        waiting.end_declared_wait(worker.wait, worker)


def _guarded(function: Callable[..., object], *args: object) -> None:
    """Run callbacks. `concurrent.futures` catches their exceptions, but not `SystemExit`."""
    try:
        function(*args)
    except BaseException:
        stdlib.LOGGER.critical("Exception in worker", exc_info=True)
