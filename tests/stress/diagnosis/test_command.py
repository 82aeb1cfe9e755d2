"""`taskgroup-stress diagnose` as users run it."""

import json
import subprocess

import pytest

from stress._diagnosis.readers import MAX_MEGABYTES
from tests.stress.diagnosis.support import DUMPS, SAMPLES
from tests.support import assert_refused, python


def diagnose(*args, **options):
    return python("-m", "stress", "diagnose", *args, **options)


def test_a_hang_exits_with_1():
    done = diagnose(DUMPS / "llvm12-gdb.txt")
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("pool-starvation (inferred): every worker of LLVM's")
    assert "13.0.1" in done.stdout


def test_a_running_program_exits_with_0_and_standard_input_is_read():
    done = diagnose("-", "--json", input=(SAMPLES / "llvm19-busy-gdb.txt").read_text())
    report = json.loads(done.stdout)
    assert (done.returncode, report["cause"], report["certainty"]) == (0, "running", "inferred")
    assert [thread["state"] for thread in report["threads"]] == ["running", "idle", "waiting"]


@pytest.mark.parametrize("pid", [2**22 + 1, 10**30])
@pytest.mark.slow
def test_no_such_process(pid):
    assert_refused(diagnose(pid), "no such process", str(pid))


@pytest.mark.slow
def test_a_process_that_is_not_python():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert_refused(diagnose(process.pid), str(process.pid))


def test_an_unreadable_file(tmp_path):
    assert_refused(diagnose(tmp_path / "a\x1b\nb"), "cannot read", r"a\x1b\nb", "No such file")


@pytest.mark.slow
def test_an_unrecognised_file():
    assert_refused(diagnose(DUMPS / "truth.tsv"), "truth.tsv", "not a recognised dump")


@pytest.mark.slow
def test_a_file_over_the_limit(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate((MAX_MEGABYTES << 20) + 1)
    assert_refused(diagnose(tmp_path / "huge"), f"limit of {MAX_MEGABYTES} MiB")
