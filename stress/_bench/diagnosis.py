"""How long a diagnosis of many threads takes, and what the watchdog costs a service."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from stress._bench.harness import Row, Target, WrongResult

_THREADS = 200
# Idle consumers, of which one is woken ten times a second, and perhaps two threads in a deadlock.
_SERVICE = """
import queue, sys, threading, time

jobs, a, b, both = queue.Queue(), threading.Lock(), threading.Lock(), threading.Barrier(3)

def consume():
    while True:
        jobs.get()

def transfer(first, second):
    with first:
        both.wait()
        with second:
            pass

threads, after = int(sys.argv[1]), float(sys.argv[2])
for _ in range(threads):
    threading.Thread(target=consume, daemon=True).start()
if after:
    import stress
    stress.watch(after, print)
    print(next(t.native_id for t in threading.enumerate() if t.name == "stress.watch"), flush=True)
else:
    for locks in (a, b), (b, a):
        threading.Thread(target=transfer, args=locks, daemon=True).start()
    both.wait()
    print(0, flush=True)
while True:
    jobs.put(None)
    time.sleep(0.1)
"""


@contextmanager
def _service(threads: int, after: float) -> Iterator[tuple[int, int]]:
    """The pid of a running service, and its watchdog's thread if `after` is not 0."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "service.py")
        program.write_text(_SERVICE, "utf-8")
        command = [sys.executable, "-X", "tlbc=0", str(program), str(threads), str(after)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout is not None
                yield process.pid, int(process.stdout.readline())
            finally:
                process.kill()


def _diagnose(pid: int) -> tuple[float, str | None]:
    """The command's seconds from start to end, and the cause; None if it may not attach."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "stress", "diagnose", "--json", str(pid)]
    done = subprocess.run(command, capture_output=True)
    return time.perf_counter() - began, json.loads(done.stdout)["cause"] if done.stdout else None


def _from_outside(threads: int, rounds: int) -> Row:
    work = f"`diagnose PID` on {threads} threads, two of them in a lock cycle"
    with _service(threads - 3, after=0) as (pid, _):
        _, *results = [_diagnose(pid) for _ in range(rounds + 1)]
    causes = {cause for _, cause in results}
    if causes == {None}:
        return Row(work, note="py-spy cannot read a process here.")
    if causes != {"lock-cycle"}:
        raise WrongResult(f"diagnose gave {causes}")
    seconds = statistics.median(seconds for seconds, _ in results)
    return Row(work, {"diagnose": seconds}, [Target("seconds", seconds, "<=", 1)])


def _watchdog(threads: int, after: float, seconds: float) -> Row:
    with _service(threads, after) as (pid, watchdog):
        time.sleep(seconds)
        used = sum(
            t.user_time + t.system_time for t in psutil.Process(pid).threads() if t.id == watchdog
        )
    work = f"`stress.watch(after={after:g})` in a service of {threads} threads, for {seconds:g} s"
    return Row(work, targets=[Target("percent of a core", 100 * used / seconds, "<=", 1)])


def run(quick: bool) -> Iterator[Row]:
    threads = 10 if quick else _THREADS
    yield _from_outside(threads, rounds=1 if quick else 5)
    yield _watchdog(threads, after=1 if quick else 30, seconds=1 if quick else 120)
