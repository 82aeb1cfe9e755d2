"""Starting the programs of `programs.py`, and waiting until they stand still."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from stress._diagnosis import examine, pyspy
from stress._probe import environment, kernel
from tests.stress.diagnosis import programs

DUMPS = Path(__file__).with_name("dumps")
SAMPLES = Path(__file__).with_name("samples")

needs_proc = pytest.mark.skipif(not kernel.tasks("self"), reason="reads Linux's /proc")


@contextmanager
def running(*args, probes=None, env=None, **options):
    """A Python that has been started. It and its descendants are killed at the end."""
    env = {**os.environ, **(env or {})}
    with subprocess.Popen(
        [sys.executable, *map(str, args)],
        env=environment(probes, base=env) if probes else env,
        stdout=subprocess.PIPE,
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def started(*args, **options):
    """One that has printed its first line."""
    with running(*args, **options) as process:
        assert process.stdout.readline()
        yield process


def program(name, **options):
    return started(programs.__file__, name, **options)


def tree(process):
    return [process.pid, *(p.pid for p in psutil.Process(process.pid).children(recursive=True))]


def until(look, pause=0.002):
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + 40
    while not (seen := look()):
        assert time.monotonic() < deadline, "the program never came to rest"
        time.sleep(pause)
    return seen


def at_rest(process, probes):
    """The probe's diagnosis, once each thread has arrived where it will stay."""

    def arrived(thread):
        top = thread.frames[0].function if thread.frames else None
        if top in ("spin", "beat"):
            return True
        if top is None and thread.pool:  # Without the GIL a spinner shows only by its CPU time.
            used = {each.id: each.user_time for each in psutil.Process(process.pid).threads()}
            return used.get(thread.native_id, 0) > 0.2
        return thread.activity == "sleep" if top == "park" and thread.main else not thread.moved

    def look():
        diagnosis = examine(tree(process), probes, py_spy=False)
        resting = all(
            # A process that is starting, or is in a fork, has no probe yet.
            d.source == "probe" and not d.native_busy and all(map(arrived, d.threads))
            for d in diagnosis.dumps
        )
        return resting and diagnosis

    return until(look)


def wait_until_blocked(process):
    """For a process without a probe, in which every thread ends up on a lock."""
    pid = process.pid

    def turns():
        return {task: kernel.turns(pid, task) for task in kernel.tasks(pid)}

    def blocked():
        before = turns()  # threads are read one by one, and a later one may wake an earlier one
        waiting = all(kernel.activity(pid, task) in ("lock", "asleep") for task in before)
        return waiting and turns() == before

    until(blocked)


def skip_without_ptrace(process):
    try:
        pyspy.dump(process.pid, pause=False)
    except pyspy.Unreadable as error:
        if "may not attach" in str(error):
            pytest.skip(str(error))


def hanging_line():
    lines = Path(programs.__file__).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith("# the line that hangs"))
