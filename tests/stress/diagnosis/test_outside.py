"""Live processes seen from outside, and the dumps that this very Python gives today."""

import json
import signal
import subprocess
import sys

import pytest

from stress._diagnosis import DetailedDiagnosis, examine, pyspy
from stress._diagnosis.readers import read
from tests.stress.diagnosis.programs import TRUTH
from tests.stress.diagnosis.support import (
    at_rest,
    hanging_line,
    needs_proc,
    program,
    skip_without_ptrace,
    until,
    wait_until_blocked,
)
from tests.support import python

pytestmark = needs_proc

# One program for each kind of pool and of wait, whose frames may differ between versions.
SAMPLED = """
nested_submit starved_at_exit starved_through_event_loop thread_pool_map port lock_holder_sleeps
exit_waits_for_stuck_thread idle_pools context_sleeps own_executor_nests own_pools_idle
""".split()  # noqa: SIM905


@pytest.mark.parametrize("tlbc", ["0", pytest.param("1", marks=pytest.mark.slow)])
def test_an_unmodified_process(tlbc):
    with program("nested_submit", env={"PYTHON_TLBC": tlbc}) as process:
        wait_until_blocked(process)
        skip_without_ptrace(process)
        wait_until_blocked(process)
        done = python("-m", "stress", "diagnose", process.pid, "--json")
        assert process.poll() is None
    assert (done.returncode, done.stderr) == (1, "")
    report = json.loads(done.stdout)
    assert (report["cause"], report["certainty"]) == ("pool-starvation", "inferred")
    assert "hunter2" not in done.stdout
    lines = {thread["at"]["line"] for thread in report["threads"] if thread["pool"]}
    assert (lines, report["notes"]) == ({hanging_line()}, [])


def test_evidence_drops_values_and_keeps_ids(tmp_path):
    with program("nested_submit", probes=tmp_path) as process:
        at_rest(process, tmp_path)
        skip_without_ptrace(process)
        at_rest(process, tmp_path)
        diagnosis = examine([process.pid], tmp_path)
    assert "hunter2" in json.dumps(diagnosis.evidence(keep_locals=True))
    saved = json.dumps({**diagnosis.evidence(), "seed": 1})
    assert "hunter2" not in saved
    (dump,) = read(saved.encode())
    queues = [v.addr for t in dump.threads for f in t.frames if (v := f.local("work_queue"))]
    assert queues == [dump.pools[0].id] * 2
    assert DetailedDiagnosis([dump]).to_dict() == diagnosis.to_dict()


@pytest.mark.slow
def test_without_the_gil_a_running_threads_frames_are_left_to_py_spy(tmp_path):
    def spinners(diagnosis):
        return [f for t in diagnosis.dumps[0].threads for f in t.frames if f.function == "spin"]

    with program("busy", probes=tmp_path) as process:
        probed = at_rest(process, tmp_path)
        assert len(spinners(probed)) == (2 if getattr(sys, "_is_gil_enabled", lambda: 1)() else 0)
        skip_without_ptrace(process)
        assert len(spinners(examine([process.pid], tmp_path))) == 2


@pytest.mark.slow
def test_the_command_uses_a_probe_that_it_finds(tmp_path):
    with program("nested_submit", probes=tmp_path) as process:
        at_rest(process, tmp_path)
        done = python("-m", "stress", "diagnose", process.pid)
    assert done.stdout.startswith("pool-starvation (proved)")


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLED)
def test_fresh_dumps(name, tmp_path):
    log = tmp_path / "faulthandler.txt"
    with log.open("wb") as file, program(name, probes=tmp_path, stderr=file) as process:
        at_rest(process, tmp_path)
        skip_without_ptrace(process)
        at_rest(process, tmp_path)
        found = {"live": examine([process.pid])}
        for options in ([], ["--locals"], ["--json", "--locals"]):
            at_rest(process, tmp_path)  # each dump wakes the threads for a moment
            command = [pyspy.find(), "dump", "--pid", str(process.pid), *options]
            output = subprocess.run(command, capture_output=True, check=True, timeout=50).stdout
            found[" ".join(["py-spy", *options])] = DetailedDiagnosis(read(output))
        process.send_signal(signal.SIGUSR1)
        until(lambda: log.read_text().endswith(("<module>\n", "_shutdown\n")))
        found["faulthandler"] = DetailedDiagnosis(read(log.read_bytes()))

    truth, _ = TRUTH[name]
    for source, diagnosis in found.items():
        seen = f"{source}: {diagnosis.explain()}"
        assert diagnosis.certainty == "inferred", seen
        if truth in ("pool-starvation", "exit-join") or source == "live":
            assert diagnosis.cause == truth or (truth, diagnosis.cause) == ("blocked", "running"), (
                seen
            )
        else:
            assert diagnosis.cause != "pool-starvation", seen
