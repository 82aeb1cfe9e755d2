"""The standard class's work items and worker contexts, in terms of our tasks."""

import concurrent.futures
import threading
from collections.abc import Callable
from concurrent.futures import thread as _thread_module
from functools import partial
from typing import Any

from taskgroup._executor.state import Call, ExecutorPool, ExecutorTask
from taskgroup._executor.stdlib import futures
from taskgroup._executor.stdlib.wrappers import is_standard

_standard: Any = _thread_module
_HAS_CONTEXTS = hasattr(_standard, "WorkerContext")  # from Python 3.14
_local = threading.local()  # `context` is this worker's, if the executor has its own kind


def set_initializer(executor: Any, pool: ExecutorPool) -> None:
    """Have new workers begin as the standard class's would, given the executor's attributes."""
    source, prefix = executor, "_"
    if _HAS_CONTEXTS and (create := getattr(executor, "_create_worker_context", None)):
        pool.broken_error = executor.BROKEN
        prepare = getattr(type(executor).prepare_context, "__func__", None)
        if not (is_standard(prepare) and is_standard(create)):
            resolve: Any = getattr(executor, "_resolve_work_item_task", None)
            pool.initializer = partial(_enter_context, create)
            pool.finalizer = lambda: _context().finalize()
            pool.make_call = lambda *call: (_run_in_context, (resolve(*call),), {})
            return
        source, prefix = create(), ""
    initializer = getattr(source, f"{prefix}initializer", None)
    args = getattr(source, f"{prefix}initargs", ())
    pool.initializer = None if initializer is None else lambda: initializer(*args)


def task_for(item: Any, pool: ExecutorPool) -> ExecutorTask:
    """A new task, with its future, that does what a work item would."""
    task = ExecutorTask(pool, (_run_item, (item,), {}))
    if type(item) is not _standard._WorkItem or not futures.convert(item.future, task):
        # The item completes its own future, which no task can lend a slot to.
        task.future = futures.Future(task)
        task.future.add_done_callback(lambda own: own.cancelled() and item.future.cancel())
    elif not is_standard(_standard._WorkItem.run):
        task.call = _outcome_of_item, (item,), {}
    elif not _HAS_CONTEXTS:
        task.call = item.fn, item.args, item.kwargs
    else:
        task.call = (_run_in_context, (item.task,), {}) if pool.make_call else item.task
    return task


def item_for(future: object, call: Call) -> Any:
    """The work item that a queued task was made from, or one like it."""
    if call[0] is _run_item or call[0] is _outcome_of_item:
        return call[1][0]
    if not _HAS_CONTEXTS:
        return _standard._WorkItem(future, *call)
    return _standard._WorkItem(future, call[1][0] if call[0] is _run_in_context else call)


def _enter_context(create: Callable[[], Any]) -> None:
    _local.context = create()
    _local.context.initialize()


def _context() -> Any:
    return getattr(_local, "context", None) or _standard.WorkerContext(None, ())


def _run_in_context(task: object) -> object:
    return _context().run(task)


def _run_item(item: Any) -> None:
    item.run(*([_context()] if _HAS_CONTEXTS else []))


def _outcome_of_item(item: Any) -> object:
    """Call a wrapped `run`. It gets another future, since the worker completes the task's own."""
    item.future = concurrent.futures.Future()
    _run_item(item)
    return item.future.result(0)
