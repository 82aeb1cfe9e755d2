import json
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager

import pytest

from tests.support import assert_refused, python


@contextmanager
def hung(*args):
    """A `hang` process and what it announced. One Ctrl-C must end it."""
    command = [sys.executable, "-m", "repro", "hang", *args]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            text = ""
            while "diagnose" not in text:
                line = process.stdout.readline()
                assert line, process.stderr.read()
                text += line
            assert f"pid {process.pid} " in text.splitlines()[0]
            yield process, text
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == -signal.SIGINT
            assert process.stderr.read() == ""
        finally:
            process.kill()


def stacks(pid):
    """Each thread's frames, innermost first, as py-spy sees them once they have stopped moving."""
    spy = shutil.which("py-spy", path=sysconfig.get_path("scripts"))
    if spy is None:
        pytest.skip("needs py-spy")
    while True:
        done = subprocess.run(
            [spy, "dump", "--json", "--pid", str(pid)], capture_output=True, text=True
        )
        if "permission" in done.stderr.lower():
            pytest.skip("this system does not let py-spy attach")
        assert done.returncode == 0, done.stderr
        threads = json.loads(done.stdout)
        frames = [  # some versions of py-spy put the class before a method's name
            [{**frame, "name": frame["name"].rpartition(".")[2]} for frame in thread["frames"]]
            for thread in threads
        ]
        # The last thread prints the pid on its way into the wait.
        if not any(frame["name"] == "_watch" for stack in frames for frame in stack):
            return frames


@pytest.mark.parametrize("runtime", ["buggy", "unguarded"])
def test_py_spy_sees_every_thread_in_the_latch(runtime):
    with hung("--runtime", runtime) as (process, _):
        tops = [stack[0] for stack in stacks(process.pid)]
    assert [top["name"] for top in tops] == ["sync"] * 3
    assert all(top["filename"].endswith("_latch.py") for top in tops)


def test_py_spy_sees_every_thread_of_the_standard_executor_in_result():
    with hung("--runtime", "stdlib") as (process, _):
        names = [[frame["name"] for frame in stack] for stack in stacks(process.pid)]
    assert len(names) == 3
    assert all("result" in stack for stack in names)


def case(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("runtime", "workers", "shape"),
    [
        ("buggy", 2, "2x2x2"),
        ("stdlib", 1, "1x1"),
        case("buggy", 6, "3x3x2"),
        case("buggy", 4, "2x2x2x2x2"),
        case("buggy", 2, "1x3x1x2x1"),
        case("buggy", 3, "8x8x8"),
        case("buggy", 64, "65x2"),
        case("unguarded", 3, "2x2x2"),
        case("unguarded", 5, "2x1x3x2x1"),
        case("stdlib", 6, "2x2x2"),
        case("stdlib", 2, "50x50"),
    ],
)
def test_every_thread_ends_up_waiting(runtime, workers, shape):
    with hung("--runtime", runtime, "--workers", str(workers), "--shape", shape) as (_, text):
        unlisted = sum(map(int, re.findall(r"and (\d+) more", text)))
        assert text.count(" waits in ") + unlisted == workers + 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("--runtime fixed", ["cannot hang", "fixed", "buggy"]),
        ("--shape 2x2", ["cannot hang", "--shape 3x2"]),
        case("--runtime context", ["cannot hang", "context"]),
        case("--workers 1", ["1 worker"]),
        case("--workers 0", ["--workers"]),
        case("--shape 3000x2", ["2,047"]),
        case("--shape 3x", ["not a shape"]),
        case("--runtime nope", ["nope"]),
    ],
)
def test_refuses_what_cannot_hang(args, words):
    assert_refused(python("-m", "repro", "hang", *args.split()), *words)
