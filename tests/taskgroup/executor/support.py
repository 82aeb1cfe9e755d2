"""Running a program under the explorer, where sleeping takes no time and a hang is a verdict."""

import threading
import time
from contextlib import contextmanager
from functools import wraps

import repro


def exhaust(program, preemptions, *, early_timeouts=False):
    result = repro.explore(
        program, preemptions, prune=False, early_timeouts=early_timeouts, timeout=None
    )
    assert result.verdict == "exhausted", result.explain()
    return result.schedules


def explored(test):
    """Run a test on a seeded sample of schedules. Its clock moves only when nobody can run."""

    @wraps(test)
    def run(**arguments):
        result = repro.explore(
            lambda: test(**arguments),
            strategy="random",
            max_schedules=8,
            early_timeouts=False,
            timeout=None,
        )
        assert result.verdict not in ("deadlock", "failure"), result.explain()
        assert result.schedules > 0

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
