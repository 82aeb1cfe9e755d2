"""Running a program under the explorer, where sleeping takes no time and a hang is a verdict."""

import os
import threading
import time
from contextlib import contextmanager
from functools import wraps

import repro

SCHEDULES = int(os.environ.get("EXECUTOR_TEST_SCHEDULES", "3"))


def exhaust(program, preemptions, *, early_timeouts=False):
    result = repro.explore(
        program, preemptions, prune=False, early_timeouts=early_timeouts, timeout=None, races=False
    )
    assert result.verdict == "exhausted", result.explain()
    return result.schedules


def sample(program, count, **options):
    result = repro.explore(
        program, max_schedules=count, early_timeouts=False, timeout=None, races=False, **options
    )
    # A sample is `inconclusive` both when all went well and when one schedule never ended.
    assert (result.schedule, result.schedules) == (None, count), result.explain()


def explored(test):
    """Run a test on a seeded sample of schedules. Its clock moves only when nobody can run."""

    @wraps(test)
    def run(**arguments):
        sample(lambda: test(**arguments), SCHEDULES, strategy="random")

    return run


def quiesce():
    """Under the explorer: let every other thread run until it blocks."""
    time.sleep(0.001)


class Gauge:
    """The most threads that were ever inside `with gauge:` and not inside `gauge.aside()`."""

    def __init__(self):
        self.lock = threading.Lock()
        self.now = self.peak = 0

    def __enter__(self):
        with self.lock:
            self.now += 1
            self.peak = max(self.peak, self.now)

    def __exit__(self, *_):
        with self.lock:
            self.now -= 1

    @contextmanager
    def aside(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def sleep(self, seconds):
        with self:
            time.sleep(seconds)
