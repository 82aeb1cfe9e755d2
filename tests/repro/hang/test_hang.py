import json
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager

import pytest

from repro._hang import deadlock
from repro._support import InputError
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
        if len(frames) == 3:  # The thread that steers ends once it has printed the pid.
            return frames


@pytest.mark.parametrize("runtime", ["buggy", pytest.param("unguarded", marks=pytest.mark.slow)])
def test_py_spy_sees_every_thread_in_the_latch(runtime):
    with hung("--runtime", runtime) as (process, _):
        tops = [stack[0] for stack in stacks(process.pid)]
    assert [top["name"] for top in tops] == ["sync"] * 3
    assert all(top["filename"].endswith("_latch.py") for top in tops)


@pytest.mark.slow
def test_py_spy_sees_every_thread_of_the_standard_executor_in_result():
    with hung("--runtime", "stdlib") as (process, _):
        names = [[frame["name"] for frame in stack] for stack in stacks(process.pid)]
    assert len(names) == 3
    assert all("result" in stack for stack in names)


def test_a_helping_worker_waits_for_the_lock_that_it_holds_lower_on_its_stack():
    with hung("--runtime", "helping") as (process, text):
        names = [[frame["name"] for frame in stack] for stack in stacks(process.pid)]
    assert "waits in item 1 for the lock, which it holds itself in item 0" in text
    (stuck,) = (stack for stack in names if "run_queued_tasks" in stack)
    assert (stuck[0], stuck.count("_run_locked")) == ("_run_locked", 2)


@pytest.mark.slow
def test_the_diagnosis_calls_it_a_self_deadlock():
    with hung("--runtime", "helping") as (process, _):
        stacks(process.pid)
        found = json.loads(python("-m", "stress", "diagnose", process.pid, "--json").stdout)
    assert [finding["kind"] for finding in found["findings"]] == ["self-deadlock"]


def case(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("runtime", "workers", "shape"),
    [
        ("buggy", 2, "2x2x2"),
        case("stdlib", 1, "1x1"),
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "workers", "shape", "at_lock"),
    [
        ("helping", 2, "2x1", 1),
        ("helping", 4, "80x8", 3),
        ("helping", 5, "3x2x3", 2),
        ("buggy", 3, "3x2x2", 1),
        ("unguarded", 2, "3x2", 2),
        ("stdlib", 3, "2x1x1", 1),
    ],
)
def test_with_a_lock_the_other_outer_items_wait_for_it(runtime, workers, shape, at_lock):
    options = f"--runtime {runtime} --workers {workers} --shape {shape} --workload locked"
    with hung(*options.split()) as (_, text):
        assert len(re.findall(r"waits in item \d+ for the lock", text)) == at_lock
        assert len(re.findall("holds (itself|the lock)", text)) == 1


@pytest.mark.parametrize(
    ("runtime", "workers", "shape", "locked", "words"),
    [
        ("fixed", 2, (3, 2), True, "cannot hang on runtime fixed: .* buggy, helping"),
        ("context", 2, (3, 2), False, "cannot hang on runtime context"),
        ("buggy", 2, (2, 2), False, "at most 1 of 2 workers. Try --shape 3x2"),
        ("buggy", 1, (3, 2), False, "1 worker"),
        ("buggy", 2, (3000, 2), False, "2,047"),
        ("helping", 2, (3, 2), False, "--workload locked"),
        ("helping", 2, (1, 2), True, "two outer items"),
    ],
)
def test_refuses_what_cannot_hang(runtime, workers, shape, locked, words):
    with pytest.raises(InputError, match=words):
        deadlock(runtime, workers, shape, locked, print)


@pytest.mark.parametrize(
    ("args", "word"),
    [("--shape 2x2", "cannot hang"), case("--workers 0", "--workers"), case("--shape 3x", "shape")],
)
def test_a_refusal_is_one_line(args, word):
    assert_refused(python("-m", "repro", "hang", *args.split()), word)
