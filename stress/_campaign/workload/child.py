"""The process in which `run` repeats a workload. It is used again and again, until it hangs.

It reads its settings, and then ranges of seeds, as lines of JSON. It reports through a shared file,
so that a run that passes costs no system call and wakes nobody.
"""

import faulthandler
import json
import mmap
import os
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from typing import Any

from repro._catalog import RUNTIMES, Loop
from repro._workloads import WORKLOADS
from stress._campaign.workload import jitter

# The shared file's counters. RUNS: the runs that this child has finished, passed or not.
# LAST_START: the time at which the latest item started; 0 until the child is ready.
RUNS, LAST_START = 0, 1
COUNTERS_SIZE = 16


def _with_start_times(loop: Loop, counters: memoryview) -> Loop:
    def timed_loop(n: int, body: Callable[[int], object]) -> None:
        def item(index: int) -> None:
            struct.pack_into("Q", counters, 8 * LAST_START, time.monotonic_ns())
            body(index)

        loop(n, item)

    return timed_loop


class _Runs:
    def __init__(self, settings: dict[str, Any], counters: memoryview) -> None:
        self._settings, self._counters = settings, counters
        self._open = partial(RUNTIMES[settings["runtime"]].open, settings["workers"])
        self._workload = WORKLOADS[settings["workload"]]
        self._warm: Loop | None = None
        self._pool = ExitStack()  # Holds the warm loop's pool.

    def run(self, seed: int) -> None:
        settings = self._settings
        shape = tuple(settings["shape"])
        job = self._workload.prepare(shape=shape, seed=seed, file=settings["file"])
        if settings["switch_intervals"]:
            sys.setswitchinterval(jitter.switch_interval(seed))
        with self._open() if jitter.is_cold(seed) else nullcontext(self._warm_loop()) as loop:
            loop = _with_start_times(loop, self._counters)
            job(jitter.with_pauses(loop, seed, settings["workers"]) if settings["pauses"] else loop)

    def _warm_loop(self) -> Loop:
        """A loop whose threads have started, so that a child's first run is like its later ones."""
        if self._warm is None:
            self._warm = self._pool.enter_context(self._open())
            self._warm(self._settings["workers"] + 1, lambda index: time.sleep(0.001))
        return self._warm

    def drop_pool(self) -> None:
        """After a failure, which must not spread to later seeds."""
        self._warm = None
        with suppress(Exception):
            self._pool.close()


def _describe(error: BaseException, seed: int) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    place = "".join(f" {os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames[-1:])
    name = type(error).__name__
    return {
        "seed": seed,
        "signature": name + place,
        "summary": f"{name}: {error}".splitlines()[0][:200],
        "detail": "".join(traceback.format_exception(error))[-20_000:],
    }


def main() -> None:
    faulthandler.enable()
    settings = json.loads(sys.stdin.readline())
    with open(settings["counters"], "r+b") as file:
        counters = memoryview(mmap.mmap(file.fileno(), COUNTERS_SIZE)).cast("Q")
    errors: list[BaseException] = []
    threading.excepthook = lambda died: errors.append(died.exc_value or died.exc_type())

    def reply(message: object) -> None:
        replies.write(json.dumps(message) + "\n")
        replies.flush()

    runs = _Runs(settings, counters)
    counters[LAST_START] = 1
    with open(settings["replies"], "w", encoding="ascii") as replies:
        for line in sys.stdin:
            for seed in range(*json.loads(line)):
                try:
                    runs.run(seed)
                except Exception as error:
                    errors.append(error)
                if errors:
                    runs.drop_pool()
                    # Sent before the run is counted, or it could be taken for a pass.
                    reply(_describe(errors[0], seed))
                    errors.clear()
                counters[RUNS] += 1
            reply(None)
