"""What counts as a hang. The detector's clock is the test's, so nothing waits for time to pass."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from stress._campaign.run import detector
from stress._campaign.run.runners import _COMMAND
from stress._probe import environment
from tests.stress.campaign.conftest import STARVES, THREADS, program
from tests.stress.diagnosis.support import until

SLOW = pytest.mark.slow
CYCLE = """
    def cross(a, b, both):
        with a:
            both.wait()
            with b:
                pass

    def lock_cycle():
        a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
        threading.Thread(target=cross, args=[a, b, both], daemon=True).start()
        threading.Thread(target=cross, args=[b, a, both], daemon=True).start()
"""
HOLDS_THE_GIL = """
    import ctypes
    sys.setswitchinterval(1e-5)
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(mutex)
"""


class Watched:
    """A command under a detector. Each `poll` is `step` seconds after the one before."""

    def __init__(self, process, probes, clock):
        self._root, self._clock = psutil.Process(process.pid), clock
        self._detector = detector.HangDetector(self, probes, _COMMAND, None)

    def members(self):
        return [self._root, *self._root.children(recursive=True)]

    def poll(self, step=5):
        self._clock.now += step
        return self._detector.poll()


@pytest.fixture
def watch(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(detector, "monotonic", lambda: clock.now)
    with contextlib.ExitStack() as stack:

        def start(source, template="exec {}"):
            (tmp_path / "main.py").write_text(
                program(STARVES, THREADS, CYCLE, "print()", source)[-1]
            )
            command = shlex.join([sys.executable, "-u", str(tmp_path / "main.py")])
            process = subprocess.Popen(
                ["sh", "-c", template.format(command)],
                env=environment(tmp_path),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            assert process.stdout.readline()
            return Watched(process, str(tmp_path), clock)

        yield start


@pytest.mark.parametrize(
    "source",
    [
        "threading.Event().wait(1000)",
        "f = Future(); threading.Timer(1000, f.set_result, [0]).start(); f.result()",
        *(
            pytest.param(source, marks=SLOW)
            for source in [
                "time.sleep(1000)",
                "os.nice(19)\nwhile True: pass",
                "sys.stdin.read()",
                "signal.signal(signal.SIGTERM, print); threading.Event().wait()",
                "subprocess.run(['sleep', '1000'])",
                "threading.Thread(target=time.sleep, args=[1000]).start()",
                "a, b = ThreadPoolExecutor(1), ThreadPoolExecutor(1)\n"
                "a.submit(lambda: b.submit(time.sleep, 1000).result()).result()",
                # Two threads that take turns, and get almost no CPU on a busy machine.
                "os.nice(19); pool = ThreadPoolExecutor(1)\n"
                "while True: pool.submit(sum, range(10_000)).result()",
                "subprocess.run(['sh', '-c', 'kill -STOP $$'])",
            ]
        ),
    ],
)
def test_slow_work_is_left_alone(watch, source):
    run = watch(source)
    assert [run.poll(step=9) for _ in range(5)] == [None] * 5


@pytest.mark.parametrize(
    ("template", "source", "cause", "grace"),
    [
        ("exec {}", "heartbeat(); starve()", "pool-starvation", 3),
        ("exec {}", "lock_cycle(); time.sleep(1000)", "lock-cycle", 10),
        *(
            pytest.param(*case, marks=SLOW)
            for case in [
                ("exec {}", "background(int); starve()", "pool-starvation", 3),
                ("exec {}", "background(starve)\nwhile True: pass", "pool-starvation", 10),
                ("exec {}", "signal.alarm(1000); starve()", "pool-starvation", 15),
                ("exec {}", HOLDS_THE_GIL, "blocked", 3),
                ("{} | cat", "Future().result()", "blocked", 3),
                ("{} | cat", "heartbeat(); starve()", "pool-starvation", 15),
                ("unset PYTHONPATH; {}", "Future().result()", "blocked", 3),
                (
                    "exec {}",
                    "threading.Thread(target=threading.Event().wait).start()",
                    "exit-join",
                    3,
                ),
                (
                    "exec {}",
                    "subprocess.Popen('yes', stdout=subprocess.PIPE).wait()",
                    "blocked",
                    3,
                ),
                (
                    "exec {}",
                    "subprocess.Popen('cat', stdin=subprocess.PIPE).wait()",
                    "blocked",
                    3,
                ),
            ]
        ),
    ],
)
def test_a_hang_is_reported_after_its_grace_and_needs_no_timeout(
    watch, template, source, cause, grace
):
    run = watch(source, template)
    step = grace / 3.5  # The first poll can at best see the hang, so the fourth is still too early.
    assert [run.poll(step) for _ in range(4)] == [None] * 4
    found = until(run.poll)
    assert found.kind == "hang"
    assert found.diagnosis.cause == cause
