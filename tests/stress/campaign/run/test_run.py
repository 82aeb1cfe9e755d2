"""`taskgroup-stress run`."""

import json
import shlex

import pytest

from repro.compiler._generator import generate
from stress._campaign.workload.jitter import switch_interval
from tests.stress.campaign.conftest import groups
from tests.support import assert_refused

# Replaces the runtime `fixed`. Seeds are told apart by their switch intervals.
RUNTIME = """
    import contextlib, os, sys, threading, time
    from repro import _catalog
    from stress._campaign.workload.jitter import switch_interval

    def seed_is(seed):
        return abs(sys.getswitchinterval() - switch_interval(seed)) < 1.5e-6

    def loop(n, body):
        {fault}
        _catalog.serial_loop(n, body)

    _catalog.RUNTIMES["fixed"] = _catalog.Runtime("", 0, lambda _: contextlib.nullcontext(loop))
"""


def test_buggy_starves_and_the_evidence_says_so_again(stress, in_process):
    report = stress.json("run", "--until-hang", "--evidence", "new/evidence", status=1)
    assert (report["hangs"], report["failures"], report["stopped"]) == (1, 0, "hang")
    (group,) = groups(report)
    assert group["summary"] == "pool-starvation (proved)"
    (path,) = (stress.folder / "new/evidence").iterdir()
    assert path.stat().st_mode & 0o077 == 0
    evidence = json.loads(path.read_text())
    assert ([evidence["seed"]], evidence["repeat"]) == (group["seeds"], group["repeat"])
    assert in_process("diagnose", path).stdout.startswith("pool-starvation (proved)")
    assert "<string>" not in path.read_text()  # a frame of ours that would pass for the user's
    assert [left.name for left in stress.temp.iterdir()] == []


@pytest.mark.slow
def test_buggy_hangs_in_most_runs(stress):
    report = stress.json("run", "--runtime", "buggy", "--runs", 12, status=1)
    assert (report["runs"], report["failures"]) == (12, 0)
    assert report["hangs"] >= 4
    (group,) = groups(report)
    assert group["diagnosis"]["cause"] == "pool-starvation"
    assert len(group["evidence"]) == group["count"]


@pytest.mark.slow
def test_buggy_never_hangs_on_two_by_two(stress):
    done = stress("run", "--runtime", "buggy", "--shape", "2x2", "--runs", 200)
    assert done.returncode == 0
    assert "0 hangs, 0 failures" in done.stdout
    assert "0% to 1.83%" in done.stdout
    assert "not a proof" in done.stdout


@pytest.mark.slow
def test_runtimes_stand_side_by_side(stress):
    done = stress("run", "--runtime=stdlib", "--runtime=context", "--workers", 1, "--runs", 1)
    assert done.returncode == 1
    rows = [line.split()[:4] for line in done.stdout.splitlines()]
    assert ["stdlib", "1", "1", "0"] in rows
    assert ["context", "1", "0", "0"] in rows


@pytest.mark.slow
@pytest.mark.parametrize("workload", ["shape", "compile"])
def test_the_healthy_runtimes_pass(stress, workload):
    names = ["fixed", "worker-guard", "context", "executor"] if workload == "shape" else ["context"]
    runtimes = [f"--runtime={name}" for name in names]
    runs = 100 if workload == "shape" else 10
    report = stress.json("run", *runtimes, "--workload", workload, "--runs", runs, status=0)
    assert [campaign["runs"] for campaign in report["campaigns"]] == [runs] * len(names)


@pytest.mark.slow
def test_a_file_is_the_workload(stress):
    (stress.folder / "my ir.mlir").write_text(generate((3, 2), 0))
    options = ["--runtime", "stdlib", "--workload", "verify", "--input", "my ir.mlir"]
    (group,) = groups(
        stress.json("run", *options, "--workers", 1, "--shape", 1, "--runs", 1, status=1)
    )
    assert "--input 'my ir.mlir'" in group["repeat"]


@pytest.mark.slow
def test_failures_and_crashes_keep_their_seeds_on_several_jobs(stress):
    fault = "seed_is(3) and body(0); seed_is(6) and os.abort(); seed_is(7) and 1 / 0"
    stress.customize(RUNTIME.format(fault=fault))
    options = ["--runtime", "fixed", "--seed", 3, "--runs", 5]
    report = stress.json("run", *options, "--jobs", 2, status=1)
    assert (report["runs"], report["hangs"], report["failures"]) == (5, 0, 3)
    twice, crash, error = groups(report)
    assert [group["seeds"] for group in (twice, crash, error)] == [[3], [6], [7]]
    assert "ran 4 times" in twice["summary"]
    assert "signal 6" in crash["summary"]
    assert "in loop" in crash["output"]
    assert "ZeroDivisionError" in error["detail"]
    (again,) = groups(stress.json(*shlex.split(twice["repeat"])[1:], status=1))
    assert again == twice


@pytest.mark.slow
def test_a_child_is_used_again_and_disturbances_can_be_turned_off(stress):
    pauses_fail = "    import time; nap = time.sleep; time.sleep = lambda s: nap(s / (s >= 1e-3))"
    log = "print(os.getpid(), sys.getswitchinterval(), file=open('log', 'a'))"
    stress.customize(pauses_fail + RUNTIME.format(fault=log))
    options = ["run", "--runtime", "fixed", "--runs", 40]
    stress.json(*options, "--no-pauses", "--no-switch-intervals", status=0)
    lines = (stress.folder / "log").read_text().splitlines()
    ((_, interval),) = {tuple(line.split()) for line in lines}
    assert float(interval) == 0.005 != switch_interval(0)
    assert stress.json(*options, status=1)["failures"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "options", "expected"),
    [
        ("n == 3 and time.sleep(1000)", ["--timeout", 0.5], "still running after 0.5 s"),
        ("while seed_is(1): pass", [], "no item started for 2 s"),
        ("seed_is(1) and threading.Event().wait()", [], "blocked (inferred)"),
    ],
)
def test_slow_runs_livelocks_and_lost_wakeups_are_told_apart(stress, fault, options, expected):
    shorter = """
    from stress._campaign.run import runners, detector
    runners._WORKLOAD = detector.Thresholds(first_check=0.04, blocked=0, livelock=2)
    """
    stress.customize(RUNTIME.format(fault=fault) + (shorter if "while" in fault else ""))
    options = ["--runtime", "fixed", "--runs", 2, *options]
    report = stress.json("run", *options, status=1)
    assert report["runs"] == 2
    assert [group["summary"] for group in groups(report)] == [expected]
    assert report["hangs"] == (1 if "seed_is" in fault else 0)


@pytest.mark.slow
def test_modules_in_the_current_folder_do_not_shadow_ours(stress):
    (stress.folder / "repro.py").write_text("raise SystemExit('shadowed')")
    stress.env["PYTHONSAFEPATH"] = "1"  # For the first process, as the installed command has it.
    stress.customize("import os; os.environ.pop('PYTHONSAFEPATH', None)")
    assert stress.json("run", "--runtime", "fixed", "--runs", 2, status=0)["runs"] == 2


@pytest.mark.parametrize(
    ("args", "word"),
    [
        (["--runs", "0"], "--runs"),
        (["--timeout", "nan"], "--timeout"),
        (["--workload", "verify", "--input", "absent.mlir"], "absent.mlir"),
        (["--jobs", "2", "--dask", "tcp://127.0.0.1:1"], "not both"),
    ],
)
def test_bad_input_is_refused(in_process, args, word):
    assert_refused(in_process("run", *args), word)


@pytest.mark.slow
def test_a_helping_worker_that_wants_its_own_lock_is_caught(stress):
    options = ["--runtime", "helping", "--workload", "locked", "--until-hang", "--runs", 1000]
    (group,) = groups(stress.json("run", *options, status=1))
    assert (group["kind"], group["diagnosis"]["cause"]) == ("hang", "lock-cycle")


@pytest.mark.slow
def test_the_deepest_shape_runs(stress):
    options = ["--runtime=context", "--runtime=helping", "--shape", "x".join("1" * 98 + "22")]
    assert stress.json("run", *options, "--runs", 1, status=0)["runs"] == 2
