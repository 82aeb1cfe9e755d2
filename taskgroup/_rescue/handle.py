"""`rescue_pools`, and the handles that keep its one thread going."""

import math
import os
import threading
from typing import Self

from taskgroup._base import wake
from taskgroup._rescue import stdlib
from taskgroup._rescue.watcher import RescueWatcher

# The lock guards both. It is re-entrant so that a signal handler may close a handle. The tuple is
# replaced and never changed, so the watching thread reads it without the lock.
_lock = threading.RLock()
_handles: tuple["PoolRescue", ...] = ()
_watcher: RescueWatcher | None = None


class PoolRescue:
    """What `rescue_pools` returns. Pools are watched until every such handle is closed.

        with rescue_pools() as rescue:
            run_the_job()
        print(rescue.rescues)

    Attributes:
        after: The seconds for which a pool must stall.
        rescues: How many spare threads have been started while this handle was open.
    """

    def __init__(self, after: float) -> None:
        self.after = after
        self.rescues = 0  # Only the watching thread changes it.

    def close(self) -> None:
        """Stop watching, unless another handle is open. Spare threads finish their tasks.

        It may be called again, and from any thread.
        """
        global _handles
        with _lock:
            _handles = tuple(handle for handle in _handles if handle is not self)
            unneeded = _update_watcher()
        if unneeded:
            unneeded.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def rescue_pools(after: float = 5.0) -> PoolRescue:
    """Watch every `ThreadPoolExecutor` in the process, and give a stalled one a spare thread.

    It covers the standard class, its subclasses and `taskgroup.ThreadPoolExecutor`, whether a pool
    was made before the call or after. It replaces no class, and starts one daemon thread.

    A pool has stalled when work is queued and every worker stays in the same wait for another
    thread: on a future, queue, event, condition, semaphore, lock or join. Sleeping, computing and
    I/O are never a stall. A spare thread then runs one queued task, beyond `max_workers` and out of
    turn, and the first rescue at each place logs a warning. That also happens to a healthy pool
    whose workers only wait long. Rescues that free no worker come ever more rarely.

        taskgroup.rescue_pools()  # once, anywhere

    Args:
        after: The seconds for which a pool must stall. Of several open handles, the least counts.

    Returns:
        A handle, with `close()` and the number of `rescues`. It works in a `with` statement. The
        watch goes on if the handle is dropped.

    Raises:
        TypeError: `after` is not a number.
        ValueError: `after` is not positive and finite.
        RuntimeError: This Python's `ThreadPoolExecutor` is built in a way that is not known.
    """
    global _handles
    if isinstance(after, bool) or not isinstance(after, int | float):
        raise TypeError(f"after must be a number of seconds, not {type(after).__name__}")
    if not 0 < after < math.inf:
        raise ValueError(f"after must be a positive, finite number of seconds, not {after}")
    stdlib.check_this_python()
    handle = PoolRescue(after)
    with _lock:
        before = _handles
        try:
            _handles = (*before, handle)
            _update_watcher()
        except BaseException:
            _handles = before
            raise
    return handle


def _update_watcher() -> RescueWatcher | None:
    """Make the watcher fit the open handles. Returns it if it should now be stopped."""
    global _watcher
    if not _handles:
        unneeded, _watcher = _watcher, None
        return unneeded
    after = min(handle.after for handle in _handles)
    if _watcher:
        _watcher.after = after
        wake(_watcher.signal)
    else:
        watcher = RescueWatcher(after, _count)
        watcher.thread.start()
        _watcher = watcher
    return None


def _count(change: int) -> None:
    for handle in _handles:
        handle.rescues += change


def _after_fork() -> None:
    """Watch the child's pools too. The parent's thread does not exist here."""
    global _lock, _watcher
    _lock, _watcher = threading.RLock(), None
    _update_watcher()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
