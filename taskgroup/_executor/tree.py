"""Which task submitted which: one forest of unfinished tasks per pool.

A task's parent is its nearest ancestor in the same pool. A finished task stays in the forest only
while it joins two or more branches, so a task that resubmits itself for ever leaves no trail.
All of this runs under the monitor's lock.
"""

from collections import OrderedDict
from collections.abc import Iterator

from taskgroup._executor.state import ExecutorPool, ExecutorTask


def ancestor_in(pool: ExecutorPool, task: ExecutorTask) -> ExecutorTask | None:
    """`task` if it belongs to `pool`, else its nearest ancestor there; unless that has finished."""
    found = task if task.pool is pool else (task.ancestors or {}).get(pool)
    return found if found and not found.done else None


def add_child(task: ExecutorTask, submitter: ExecutorTask) -> None:
    """Put a new task beneath its nearest ancestor in its own pool. Repeatable."""
    task.depth = submitter.depth + 1
    if submitter.pool is task.pool:
        task.ancestors = submitter.ancestors
    else:
        ancestors = {**(submitter.ancestors or {}), submitter.pool: submitter}
        task.ancestors = {
            pool: ancestor for pool, ancestor in ancestors.items() if not ancestor.done
        }
    if parent := ancestor_in(task.pool, submitter):
        _attach(task, parent)


def mark_started(task: ExecutorTask) -> None:
    if parent := task.parent:
        _detach(task, parent)
        _attach(task, parent)


def prune(finished: ExecutorTask) -> None:
    """Take a finished task out of the forest, and any ancestors that stayed only for its sake."""
    finished.ancestors = finished.exit_root = None
    task: ExecutorTask | None = finished
    while task and task.done:
        queued, started = task.queued_children or (), task.started_children or ()
        if len(queued) + len(started) > 1:
            return
        parent = task.parent
        for child in (*queued, *started):
            child.parent = None
            if parent:
                _attach(child, parent)
        if parent:
            _detach(task, parent)
        task.parent = task.queued_children = task.started_children = None
        task = parent


def queued_descendant(ancestor: ExecutorTask) -> ExecutorTask | None:
    """A task's oldest queued child, or else that of the first descendant that has one."""
    branches: list[Iterator[ExecutorTask]] = [iter((ancestor,))]
    while branches:
        task = next(branches[-1], None)
        if task is None:
            branches.pop()
        elif task.queued_children:
            return next(iter(task.queued_children))
        elif task.started_children:
            branches.append(iter(task.started_children))
    return None


def _attach(task: ExecutorTask, parent: ExecutorTask) -> None:
    if parent.queued_children is None or parent.started_children is None:
        parent.queued_children, parent.started_children = OrderedDict(), OrderedDict()
    (parent.started_children if task.started else parent.queued_children)[task] = None
    task.parent = parent


def _detach(task: ExecutorTask, parent: ExecutorTask) -> None:
    for children in (parent.queued_children, parent.started_children):
        if children:
            children.pop(task, None)
