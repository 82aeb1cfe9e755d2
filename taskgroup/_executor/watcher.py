"""The thread that applies the stall rule to one pool. `stalls` says when one is needed."""

import threading
import time
from collections.abc import Mapping
from typing import Generic, TypeVar

from taskgroup._base import new_thread, refusal_of
from taskgroup._executor import stalls
from taskgroup._executor.stalls import PoolView
from taskgroup._executor.state import ExecutorPool, ExecutorTask, ExecutorWorker, Watcher
from taskgroup._stalls import PoolSample, StallTimer, WaitSampler

K = TypeVar("K")

# How long running tasks must stay in the same wait for another thread.
STALL_SECONDS = 0.5
# How long a worker stays displaced, or a task overtaken, whatever the running tasks are doing. One
# that polls for another task, or reads a socket from it, looks like one that is only slow.
DISPLACED_SECONDS = 5.0
# The explorer's frames do not show what a task waits for. There, a task that has been running for
# this many virtual seconds is taken to be waiting.
_SIMULATED_STALL_SECONDS = 120.0
_MAX_DOUBLINGS = 10
_SHORTEST_SLEEP = 0.001


def launch(watcher: Watcher) -> None:
    """Start the watcher's thread."""
    pool = watcher.pool
    if watcher.needs_thread:
        watcher.needs_thread = False
        thread = new_thread(f"{pool.name}_watcher", _watch, watcher)
        if refusal_of(thread.start):
            pool.scheduler.monitor.run(stalls.on_watcher_lost, pool)
        else:
            pool.watcher_thread = thread


def _watch(watcher: Watcher) -> None:
    pool = watcher.pool
    run = pool.scheduler.monitor.run
    rule = _StallRule(pool)
    needed_at = time.monotonic()
    try:
        while pool.watcher is watcher:
            view, now = stalls.look_at(pool), time.monotonic()
            if view.displaced or view.overtaken:
                needed_at = now
            # It stays a little longer than it is needed, since the next need often follows at once.
            elif now - needed_at >= STALL_SECONDS or not pool.workers:
                run(stalls.stop_watching_if_unneeded, pool)
                continue
            _sleep_between_looks(watcher, rule.apply(view, now))
    except Exception:
        run(stalls.on_watcher_lost, pool)
        raise


def _sleep_between_looks(watcher: Watcher, seconds: float) -> None:
    watcher.signal.acquire(timeout=seconds)


class _Ages(Generic[K]):
    """How long each of some things has had its present value."""

    def __init__(self) -> None:
        self._since: dict[K, tuple[object, float]] = {}

    def update(self, values: Mapping[K, object], now: float) -> dict[K, float]:
        old = self._since
        self._since = {
            key: old[key] if key in old and old[key][0] == value else (value, now)
            for key, value in values.items()
        }
        return {key: now - since for key, (_, since) in self._since.items()}


class _StallRule:
    """The clocks of one watcher, which alone uses them."""

    def __init__(self, pool: ExecutorPool) -> None:
        self._pool = pool
        self._run = pool.scheduler.monitor.run
        self._simulated = pool.scheduler.simulated
        self._after = _SIMULATED_STALL_SECONDS if self._simulated else STALL_SECONDS
        self._sampler, self._timer = WaitSampler(), StallTimer()
        self._wait_ages: _Ages[threading.Thread] = _Ages()
        self._overtaken_ages: _Ages[ExecutorTask] = _Ages()
        self._displaced_ages: _Ages[ExecutorWorker] = _Ages()
        self._restored: list[ExecutorTask] = []  # the tasks that last got new slots
        self._doublings = 0

    def apply(self, view: PoolView, now: float) -> float:
        """Act if the pool has stalled. Returns the seconds until the next look."""
        waits: Mapping[threading.Thread, object] = view.running
        if not self._simulated:
            waits = {thread: self._sampler.wait_of(thread) for thread in view.running}
            self._sampler.end_round()
        self._help_overtaken(view, waits, now)
        seconds = self._help_displaced(view, waits, now)
        if self._simulated:
            return min(seconds, DISPLACED_SECONDS)
        return min(seconds, self._timer.seconds_to_next_look(now, self._after))

    def _help_overtaken(
        self, view: PoolView, waits: Mapping[threading.Thread, object], now: float
    ) -> None:
        """Make one more slot for each younger task that is stalled, or one if none seems to be."""
        ages = self._wait_ages.update({t: wait for t, wait in waits.items() if wait}, now)
        if not (overtaken := view.overtaken):
            return
        younger = {t: task for t, task in view.running.items() if task.number > overtaken.number}
        unchanged = self._overtaken_ages.update({overtaken: younger}, now)[overtaken]
        stalled = sum(ages.get(thread, 0) >= self._after for thread in younger)
        if max(stalled, unchanged >= DISPLACED_SECONDS) > view.excess_slots:
            self._run(stalls.start_overtaken_task, self._pool)

    def _help_displaced(
        self, view: PoolView, waits: Mapping[threading.Thread, object], now: float
    ) -> float:
        """Give new slots to the workers that are due one. Returns the seconds until the next is."""
        helped = any(task.done for task in self._restored)
        if helped:
            self._doublings = 0
        self._timer.observe(now, PoolSample(dict(waits.items()), len(view.displaced), helped))
        ages = self._displaced_ages.update({w: d.position for w, d in view.displaced.items()}, now)
        limit = DISPLACED_SECONDS * (1 << self._doublings)
        # A timed wait gets its slot back in time for a short task to finish.
        left = {w: d.halfway - now for w, d in view.displaced.items() if d.halfway is not None}
        due = [worker for worker, seconds in left.items() if seconds <= 0]
        if self._timer.is_due(now, self._after):
            self._timer.record(now)
            due = list(view.displaced)
        elif slow := [worker for worker, age in ages.items() if age >= limit]:
            self._run(stalls.remember_slow_siblings, self._pool, slow)
            self._doublings = min(self._doublings + 1, _MAX_DOUBLINGS)
            due += slow
        if due:
            self._restored = []
            self._run(stalls.restore_displaced, self._pool, due, self._restored)
        seconds = [limit, *left.values(), *(limit - age for age in ages.values())]
        return max(min(seconds), _SHORTEST_SLEEP)
