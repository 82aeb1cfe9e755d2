"""`taskgroup-stress exec`: what passes through, and what counts as a hang."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from stress._campaign.workload.jitter import switch_interval
from tests.stress.campaign.conftest import STARVES, THREADS, groups, program
from tests.support import assert_refused

# So that a test need not wait for seconds.
IMPATIENT = """
    import sys
    if "supervisor" in " ".join(sys.orig_argv):
        from stress._campaign.run import runners, detector
        runners._COMMAND = detector.Thresholds(first_check=0.1, blocked=0.2)
        detector._BUSY_GAP = 0.2
"""


def test_one_run_passes_everything_through(stress):
    data = bytes(range(256)) * 4096
    script = "cat; echo oops >&2; cat /dev/fd/$0; exit 7"
    theirs, ours = os.pipe()
    os.write(ours, b"more")
    os.close(ours)
    command = ["exec", "--runs", 1, "--", "sh", "-c", script, theirs]
    process = stress.start(*command, stdin=subprocess.PIPE, pass_fds=[theirs])
    os.close(theirs)
    assert process.communicate(data) == (data + b"more", b"oops\n")
    assert process.returncode == 7


@pytest.mark.slow
def test_json_has_standard_output_to_itself(stress):
    done = stress("exec", "--json", "sh", "-c", "echo noise; kill -TERM $$")
    assert (done.returncode, done.stderr) == (143, "noise\n")
    assert json.loads(done.stdout)["failures"] == 1


@pytest.mark.slow
def test_the_watchdog_diagnoses_a_hang_behind_a_heartbeat(stress):
    stress.customize(IMPATIENT)
    source = "print('before'); heartbeat(); starve()"
    done = stress("exec", "--", *program(STARVES, THREADS, source))
    assert done.returncode == 1
    assert done.stdout.startswith("before\nalive\n")
    assert "\ntaskgroup-stress: 1 hang: pool-starvation (proved)" in done.stderr
    (path,) = stress.temp.glob("*/*.json")
    assert str(path) in done.stderr


@pytest.mark.slow
def test_each_seed_reaches_python_whatever_the_jobs(stress):
    source = (
        "import os, sys; exit(f'{os.environ[\"TASKGROUP_STRESS_SEED\"]} {sys.getswitchinterval()}')"
    )
    script = f"{shlex.join(program(source))} 2>$TASKGROUP_STRESS_SEED.log; true"
    stress.json("exec", "--runs", 4, "--seed", 10, "--jobs", 2, "sh", "-c", script, status=0)
    seen = sorted(log.read_text().split() for log in stress.folder.glob("*.log"))
    assert [int(seed) for seed, _ in seen] == [10, 11, 12, 13]
    for seed, interval in seen:
        assert float(interval) == pytest.approx(switch_interval(int(seed)), abs=1.5e-6)


def test_a_command_that_cannot_run_is_refused(stress):
    command = "no-such-command"
    (stress.folder / "old.xml").write_text("old")
    files = ["--report", "r.json", "--junit", "old.xml"]
    assert_refused(stress("exec", "--runs", 3, *files, "--", command), command)
    assert (stress.folder / "old.xml").read_text() == "old"
    assert not (stress.folder / "r.json").exists()


@pytest.mark.slow
def test_a_rare_hang_in_pytest_is_found_and_repeated(stress):
    test = """
    import os

    def test_it():
        password = "hunter" + str(2)
        if os.environ["TASKGROUP_STRESS_SEED"] == "2":
            starve()
    """
    (stress.folder / "test_it.py").write_text(program(STARVES, test)[-1])
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "test_it.py"]
    report = stress.json("exec", "--until-hang", "--evidence", "ev", "--", *command, status=1)
    (group,) = groups(report)
    assert (report["runs"], group["seeds"]) == (3, [2])
    assert "collected 1 item" in group["output"]
    _, _, *again = shlex.split(group["repeat"])
    stress.json("exec", "--evidence", "ev", "--keep-locals", *again, status=1)
    assert "hunter2" not in (stress.folder / "ev/hang-exec-seed-2.json").read_text()
    second = (stress.folder / "ev/hang-exec-seed-2.2.json").read_text()
    assert "hunter2" in second or json.loads(second)["diagnosis"]["notes"]  # No right to attach.
