"""One explorer on one bug's test, in a process whose path holds the release to try.

    python -m stress._bench.bugs.trial BUG EXPLORER SECONDS

The last line of its output is a JSON object with `verdict`, `schedules` and `seconds`.
"""

import importlib
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from types import ModuleType

import repro
from stress._bench.bugs import catalog

_PEER_SCHEDULES = 2000


def _whole_program(bug: catalog.Bug, module: ModuleType) -> Callable[[], None]:
    test = bug.test

    def program() -> None:
        scenario = test(module)
        threads = [threading.Thread(target=worker) for worker in scenario.workers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert scenario.holds()

    return program


def _ours(bug: catalog.Bug, module: ModuleType, seconds: float) -> tuple[str, int]:
    result = repro.explore(_whole_program(bug, module), timeout=seconds)
    print(result.explain())
    return result.verdict, result.schedules


# The peers look only at the user's own code unless told otherwise, so each is told the package.
def _frontrun(bug: catalog.Bug, module: ModuleType, seconds: float) -> tuple[str, int]:
    package = bug.module.partition(".")[0]
    scenarios: list[catalog.Scenario] = []

    def set_up() -> catalog.Scenario:
        scenarios.append(bug.test(module))
        return scenarios[-1]

    try:
        result = importlib.import_module("frontrun").explore(
            setup=set_up,
            workers=[lambda each: each.workers[0](), lambda each: each.workers[1]()],
            invariant=lambda each: each.holds(),
            trace_packages=[package, f"{package}.*"],
            max_executions=_PEER_SCHEDULES,
            total_timeout=seconds,
            reproduce_on_failure=0,
        )
    except Exception:  # It passes on what a worker raises.
        traceback.print_exc()
        return "failure", len(scenarios)
    print(result.explanation or result.inconclusive_reason)
    verdicts = {False: "failure", True: "passed", None: "inconclusive"}
    return verdicts[result.property_holds], result.num_explored


def _interleave_test(bug: catalog.Bug, module: ModuleType, seconds: float) -> tuple[str, int]:
    explore = partial(
        importlib.import_module("interleave_test").explore,
        _whole_program(bug, module),
        include=[catalog.__file__, os.path.dirname(str(module.__file__))],
        raise_on_failure=False,
        timeout=seconds / 2,
    )
    # It has no limit on the whole search's time, so it is given its schedules in batches.
    schedules, deadline = 0, time.monotonic() + seconds
    while schedules < _PEER_SCHEDULES and time.monotonic() < deadline:
        result = explore(iterations=20, seed=schedules)
        schedules += result.schedules_run
        if not result.ok:
            print(result.failure.format())
            # By "hang" it means that a run was stuck outside its control.
            verdicts = {"exception": "failure", "deadlock": "deadlock", "hang": "inconclusive"}
            return verdicts[result.failure.kind], schedules
    return "passed", schedules


_EXPLORERS = {"repro.explore": _ours, "frontrun": _frontrun, "interleave-test": _interleave_test}


def main(name: str, explorer: str, seconds: str) -> None:
    (bug,) = (bug for bug in catalog.BUGS if bug.name == name)
    if explorer == "frontrun":  # before the package makes any lock, as its pytest plugin does
        importlib.import_module("frontrun._cooperative").patch_locks()
    if bug.needs_distutils:
        importlib.import_module("setuptools")  # which provides it
    module = importlib.import_module(bug.module)
    began = time.perf_counter()
    verdict, schedules = _EXPLORERS[explorer](bug, module, float(seconds))
    took = time.perf_counter() - began
    print(json.dumps({"verdict": verdict, "schedules": schedules, "seconds": took}), flush=True)
    os._exit(0)  # A peer may have left threads in the deadlock that it found.


if __name__ == "__main__":
    main(*sys.argv[1:])
