"""The thread that applies the stall rule to one pool. `stalls` says when one is needed."""

import threading
import time
from collections.abc import Mapping

from taskgroup._base import refusal_of
from taskgroup._executor import stalls
from taskgroup._executor.stalls import PoolView
from taskgroup._executor.state import ExecutorPool, ExecutorTask, Watcher
from taskgroup._stalls import Progress, StallTimer, WaitSampler

# How long every running task must stay in the same wait for another thread.
STALL_SECONDS = 0.5
# How long a worker stays displaced in a pool that does not advance, whatever its tasks are doing.
# A task that polls for its parent, or reads a socket from it, looks like one that is only slow.
DISPLACED_SECONDS = 5.0
_SHORTEST_DISPLACED_SECONDS = 0.05
# The explorer's frames do not show what a task waits for. There, a task that has been running for
# this many virtual seconds is taken to be waiting.
_SIMULATED_STALL_SECONDS = 120.0


def launch(watcher: Watcher) -> None:
    """Start the watcher's thread."""
    pool = watcher.pool
    if watcher.needs_thread:
        watcher.needs_thread = False
        name = f"{pool.name}_watcher"
        thread = threading.Thread(target=_watch, args=(watcher,), name=name, daemon=True)
        if refusal_of(thread.start):
            pool.scheduler.monitor.run(stalls.on_watcher_refused, pool)
        else:
            pool.watcher_thread = thread


def _watch(watcher: Watcher) -> None:
    pool = watcher.pool
    rule = _StallRule(pool)
    needed_at = time.monotonic()
    while pool.watcher is watcher:
        view, now = stalls.look_at(pool), time.monotonic()
        if view.displaced or view.has_overtaken_task:
            needed_at = now
        # It stays a little longer than it is needed, since the next need often follows at once.
        elif now - needed_at >= STALL_SECONDS or not pool.workers:
            pool.scheduler.monitor.run(stalls.stop_watching_if_unneeded, pool)
            continue
        seconds = rule.apply(view, now)
        del view
        _sleep_between_looks(watcher, seconds)


def _sleep_between_looks(watcher: Watcher, seconds: float) -> None:
    watcher.signal.acquire(timeout=seconds)


class _StallRule:
    """One watcher's two clocks: for waits between threads, and for any lack of progress."""

    def __init__(self, pool: ExecutorPool) -> None:
        self._pool = pool
        self._simulated = pool.scheduler.simulated
        self._sampler, self._timer = WaitSampler(), StallTimer()
        self._advances, self._advanced_at = -1, 0.0
        self._helped: list[ExecutorTask] = []  # the tasks that the rule last started or restored
        self._doublings = 0

    def apply(self, view: PoolView, now: float) -> float:
        """Act if the pool has stalled. Returns the seconds until the next look."""
        if view.advances != self._advances:
            self._advances, self._advanced_at = view.advances, now
        ended = any(task.done for task in self._helped)
        if ended:
            self._doublings = 0
        pending = len(view.displaced) + view.has_overtaken_task
        self._timer.observe(now, Progress(self._waits(view), pending, ended))

        after = _SIMULATED_STALL_SECONDS if self._simulated else STALL_SECONDS
        still = now - self._advanced_at
        limits = {worker: self._limit(timeout) for worker, timeout in view.displaced.items()}
        run = self._pool.scheduler.monitor.run
        if self._timer.is_due(now, after):
            self._helped = []
            run(stalls.start_overtaken_task, self._pool, self._helped)
            run(stalls.restore_displaced, self._pool, list(limits), self._helped)
            self._timer.record(now)
        elif overdue := [worker for worker, limit in limits.items() if still >= limit]:
            self._helped = []
            run(stalls.restore_displaced, self._pool, overdue, self._helped)
            self._advanced_at, self._doublings = now, min(self._doublings + 1, 10)

        seconds = self._timer.seconds_to_next_look(now, after)
        remaining = [limit - still for limit in limits.values() if limit > still]
        return max(min([DISPLACED_SECONDS if self._simulated else seconds, *remaining]), 0.001)

    def _waits(self, view: PoolView) -> Mapping[object, object]:
        if self._simulated:
            return dict(view.running.items())
        waits: dict[object, object] = {each: self._sampler.wait_of(each) for each in view.running}
        self._sampler.end_round()
        return waits

    def _limit(self, timeout: float | None) -> float:
        """A timed wait gets its slot back in time for a short task to finish."""
        limit = DISPLACED_SECONDS * (1 << self._doublings)
        if timeout is None:
            return limit
        return min(limit, max(timeout / 2, _SHORTEST_DISPLACED_SECONDS))
