"""The thread that watches every pool of the process, and rescues those that stall."""

import logging
import threading
import time
from collections.abc import Callable

from taskgroup._base import new_wake_signal, wake
from taskgroup._rescue.pools import PoolFinder, WatchedPool
from taskgroup._rescue.report import Reporter, log
from taskgroup._stalls import StallTimer, WaitSample, WaitSampler

MAX_SPARE_THREADS = 64  # for each pool


class RescueWatcher:
    """One daemon thread, from `start` to `stop`. It alone uses the fields with an underscore."""

    def __init__(self, after: float, count: Callable[[int], None]) -> None:
        # Other threads set these without a lock, and then wake the signal.
        self.after = after
        self.stopped = False
        self.signal = new_wake_signal()
        self.thread = threading.Thread(target=self._watch, name="taskgroup-rescue", daemon=True)
        self._count = count  # adds to the handles' numbers of rescues
        self._finder, self._sampler, self._reporter = PoolFinder(), WaitSampler(), Reporter()
        self._has_failed = False

    def stop(self) -> None:
        self.stopped = True
        wake(self.signal)
        if self.thread is not threading.current_thread():
            self.thread.join()

    def _watch(self) -> None:
        while not self.stopped:
            self.signal.acquire(timeout=self._look_at_all())

    def _look_at_all(self) -> float:
        """Returns the seconds until the next look."""
        now, after = time.monotonic(), self.after
        seconds = StallTimer().seconds_to_next_look(now, after)
        for pool in self._finder.pools():
            try:
                self._look_at(pool, now, after)
            except Exception as error:  # One odd subclass must not end the watch on the others.
                if not self._has_failed:
                    message = "rescue_pools cannot watch the thread pool %r"
                    log(logging.ERROR, message, pool.name, error=error)
                self._has_failed = True
            seconds = min(seconds, pool.timer.seconds_to_next_look(now, after))
        self._sampler.end_round()
        return seconds

    def _look_at(self, pool: WatchedPool, now: float, after: float) -> None:
        sample = pool.look(self._sampler)
        pool.timer.observe(now, sample)
        if self.stopped or not pool.timer.is_due(now, after, awaited=pool.awaited):
            return
        if pool.spare_count() >= MAX_SPARE_THREADS:
            if not pool.reported_cap:
                message = "The thread pool %r is still stalled with %d spare threads, the limit."
                log(logging.ERROR, message, pool.name, MAX_SPARE_THREADS)
            pool.reported_cap = True
            return
        # The warning and the count come first, because the rescue may let the program end.
        waits = [wait for wait in sample.waits.values() if isinstance(wait, WaitSample)]
        self._reporter.report(pool.name, sample.queued, waits, pool.cure)
        pool.timer.record(now, awaited=pool.awaited)
        self._count(1)
        if not pool.rescue():
            self._count(-1)
