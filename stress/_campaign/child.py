"""The process in which `run` repeats a workload. It is used again and again, until it hangs.

It reads its settings, and then ranges of seeds, as lines of JSON. It reports through a shared file,
so that a run that passes costs no system call and wakes nobody.
"""

import faulthandler
import json
import mmap
import os
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from repro._runtimes import RUNTIMES, Loop
from repro._workloads import WORKLOADS
from stress._campaign import jitter

# The shared file's counters. RUNS: the runs that this child has finished, passed or not.
# BEATS: changes as each item starts; 0 until the child is ready. Threads may lose some updates.
RUNS, BEATS = 0, 1
COUNTERS_SIZE = 16


def _with_beats(loop: Loop, counters: memoryview) -> Loop:
    def beating_loop(n: int, body: Callable[[int], object]) -> None:
        def item(index: int) -> None:
            counters[BEATS] += 1
            body(index)

        loop(n, item)

    return beating_loop


def _run(settings: dict[str, Any], seed: int, counters: memoryview) -> None:
    job = WORKLOADS[settings["workload"]].prepare(
        shape=tuple(settings["shape"]), seed=seed, file=settings["file"]
    )
    if settings["switch_intervals"]:
        sys.setswitchinterval(jitter.switch_interval(seed))
    # A fresh pool for each run: no seed depends on an earlier one, and start and stop are tested.
    with RUNTIMES[settings["runtime"]].open(settings["workers"]) as loop:
        loop = _with_beats(loop, counters)
        job(jitter.with_pauses(loop, seed) if settings["pauses"] else loop)


def _describe(error: BaseException, seed: int) -> dict[str, Any]:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    name = type(error).__name__
    return {
        "seed": seed,
        "signature": f"{name} {os.path.basename(frame.filename)} {frame.lineno}",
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

    counters[BEATS] = 1
    with open(settings["replies"], "w", encoding="ascii") as replies:
        for line in sys.stdin:
            for seed in range(*json.loads(line)):
                try:
                    _run(settings, seed, counters)
                except Exception as error:
                    errors.append(error)
                if errors:  # Sent before the run is counted, or it could be taken for a pass.
                    reply(_describe(errors[0], seed))
                    errors.clear()
                counters[RUNS] += 1
            reply(None)
