"""The `explore` and `replay` commands."""

import itertools
import json
import math
import os
import shlex
import signal
import subprocess
import sys
import textwrap

import pytest

import repro
from repro._cli import main
from repro._cli.target import choose_target
from tests.support import ROOT, assert_refused, python

CLASSICS = ROOT / "tests/repro/explorer/classics.py"
CHATTY = """
import atexit, logging
atexit.register(print, "noise")
logging.getLogger().addHandler(logging.StreamHandler())
"""
RACY_COUNTER = """
import threading
n = 0
def add():
    global n
    before = n
    n = before + 1
def main():
    other = threading.Thread(target=add)
    other.start()
    add()
    other.join()
    assert n == 2
"""
SLOW = [pytest.mark.slow, pytest.mark.timeout(300)]


def command(*arguments, **options):
    return python("-m", "repro", *arguments, **options)


@pytest.fixture
def in_process(monkeypatch, capfd):
    """Runs a command that loads no file, without the cost of a new interpreter."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["taskgroup-repro", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(line, stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def verdict(in_process):
    def explore(runtime, workers, shape, more=""):
        line = f"explore --runtime {runtime} --workers {workers} --shape {shape} --json {more}"
        done = in_process(f"{line} --timeout inf")
        found = json.loads(done.stdout)
        assert done.returncode == {"exhausted": 0, "deadlock": 1}[found["verdict"]]
        assert (found["schedule"] is None) == (found["verdict"] == "exhausted")
        return found["verdict"]

    return explore


@pytest.mark.parametrize("shape", ["2x2", *(pytest.param(s, marks=SLOW) for s in ["3x2", "2x2x2"])])
@pytest.mark.parametrize(
    "runtime",  # The quick tests search `fixed` with no bound, below.
    ["buggy", *(pytest.param(each, marks=SLOW) for each in ["fixed", "worker-guard"]), "context"],
)
def test_the_port_hangs_where_llvm_does_and_only_there(verdict, runtime, shape):
    hangs = runtime == "buggy" and shape != "2x2"
    assert verdict(runtime, 2, shape) == ("deadlock" if hangs else "exhausted")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workers", "shape"),
    [(2, "2x3"), (2, "3x3"), (2, "4x2"), (2, "2x2x3"), (3, "2x2"), (3, "4x2"), (3, "3x2x2")],
)
def test_the_shape_rule(verdict, workers, shape):
    spawned = [int(size) - 1 for size in shape.split("x")]
    can_block = sum(math.prod(spawned[:depth]) for depth in range(1, len(spawned)))
    hangs = can_block >= workers
    # Three workers have too many schedules to try them all.
    more = "" if workers == 2 or hangs else "--preemptions 0"
    assert verdict("buggy", workers, shape, more) == ("deadlock" if hangs else "exhausted")


@pytest.mark.parametrize("workers", [4, 8])
@pytest.mark.slow
def test_a_pileup_finds_the_hang_however_many_workers_it_takes(verdict, workers):
    more = "--strategy pileup --max-schedules 200"
    assert verdict("buggy", workers, f"{workers + 1}x2", more) == "deadlock"


@pytest.mark.slow
def test_sampling_ahead_keeps_to_the_bound(in_process):
    done = in_process("explore --workers 4 --shape 5x2 --max-schedules 1300 --json")
    assert json.loads(done.stdout)["verdict"] == "inconclusive"  # The hang takes 3 preemptions.


@pytest.mark.parametrize("shape", ["2x2", pytest.param("3x2", marks=SLOW)])
def test_the_fix_holds_with_no_bound(verdict, shape):
    assert verdict("fixed", 2, shape, "--preemptions all") == "exhausted"
    assert verdict("buggy", 2, "3x2", "--preemptions all") == "deadlock"


@pytest.mark.parametrize("workload", ["tree", "verify", "compile"])
@pytest.mark.slow
def test_another_workload_hangs_too_and_its_printed_command_replays(in_process, workload):
    found = json.loads(in_process(f"explore --workload {workload} --seed 5 --json").stdout)
    again = json.loads(in_process(found["replay"].partition(" ")[2] + " --json").stdout)
    assert (found["kind"], found["waits"]) == ("pool starvation", again["waits"])


@pytest.mark.slow
def test_a_schedule_replays_alike_again_and_again_and_in_new_processes(in_process):
    found = json.loads(in_process("explore --json").stdout)
    options = dict.fromkeys(["function", "runtime", "workers", "shape", "workload", "file"])
    program = choose_target({**options, "seed": 0}).program
    reports = {repro.replay(program, found["schedule"]).explain() for _ in range(10)}
    assert [report.partition(":")[0] for report in reports] == ["deadlock"]
    for hash_seed in "12":
        done = command(*found["replay"].split()[1:], "--json", env={"PYTHONHASHSEED": hash_seed})
        assert (done.returncode, json.loads(done.stdout)["waits"]) == (1, found["waits"])


def write(folder, name, source):
    (folder / name).write_text(textwrap.dedent(source))


def test_a_file_and_its_neighbours_start_afresh_and_what_they_print_stays_out(tmp_path):
    write(tmp_path, "beside.py", "import threading\nb = threading.Lock()\nruns = []\n" + CHATTY)
    write(
        tmp_path,
        "my app.py",
        """
        import logging, os
        from threading import Lock, Thread
        from beside import b, runs
        a = Lock()
        calls = []

        def backward():
            with b, a:
                pass

        def main():
            calls.append(1), runs.append(1)
            assert calls == runs == [1]
            print("noise"), os.write(1, b"noise"), logging.error("noise")
            Thread(target=backward, name="[red]\\x1b[2J").start()
            with a, b:
                pass

        if __name__ == "__main__":
            raise SystemExit("run as a script")
        """,
    )
    done = command("explore", "my app.py:main", "--trace=t.json", "--html=t.html", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert "main waits for Lock b, held by [red]\\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout
    assert not any(line.startswith("noise") for line in done.stdout.splitlines())
    assert "with b, a:" in (tmp_path / "t.html").read_text()

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [e["args"]["name"] for e in events if e["name"] == "thread_name"] == [
        "main",
        "[red]\x1b[2J",
    ]
    assert sum(event.get("cat") == "deadlock" for event in events) == 2
    for thread in (1, 2):
        slices = sorted(
            (e["ts"], e["dur"]) for e in events if e["ph"] == "X" and e["tid"] == thread
        )
        assert all(at + span <= then for (at, span), (then, _) in itertools.pairwise(slices))

    again = command(*shlex.split(done.stdout.splitlines()[-1])[1:], "--json", cwd=tmp_path)
    assert (again.returncode, json.loads(again.stdout)["kind"]) == (1, "lock cycle")
    assert "noise" in again.stderr


@pytest.mark.slow
def test_races_or_lines_of_a_file_and_a_spent_budget(in_process, tmp_path, monkeypatch):
    monkeypatch.setattr("repro._cli.explore.silence_at_exit", lambda: None)
    monkeypatch.setattr(sys, "path", sys.path[:])
    file = tmp_path / "racy_counter.py"
    file.write_text(RACY_COUNTER)

    def explore(options):
        done = in_process(f"explore {shlex.quote(str(file))}:main --json {options}")
        found = json.loads(done.stdout)
        assert [race["variable"] for race in found["races"]] == ([] if options else ["n"])
        return done.returncode, found["verdict"], (found["schedule"] or "")[:2]

    try:
        assert explore("") == (1, "failure", "v2")
        assert explore("--no-races") == (0, "exhausted", "")
        assert explore(f"--no-races --lines {shlex.quote(str(file))}") == (1, "failure", "v1")
        assert explore("--no-races --max-schedules 1") == (3, "inconclusive", "")
    finally:
        sys.modules.pop("racy_counter", None)


@pytest.mark.slow
def test_a_long_search_shows_progress_and_ctrl_c_prints_what_was_covered():
    line = "-m repro explore --runtime fixed --workers 4 --shape 9x9 --json"
    with subprocess.Popen(
        [sys.executable, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "schedules in" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            found = json.loads(process.communicate(timeout=30)[0])
        finally:
            process.kill()
    assert (process.returncode, found["verdict"]) == (130, "inconclusive")
    assert found["reason"].startswith(f"interrupted after {found['schedules']:,} schedules")


@pytest.mark.slow
def test_a_program_that_waits_for_input_is_told_so_and_the_command_ends(tmp_path):
    write(tmp_path, "app.py", "def main(): input()")
    reading, writing = os.pipe()
    done = command("explore", "app.py:main", cwd=tmp_path, stdin=reading)
    os.close(reading), os.close(writing)
    assert done.returncode == 3
    assert "main is blocked outside the explorer's control at app.py:1" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_gets_one_line():
    with open("/dev/full", "w") as full:
        line = [sys.executable, "-m", "repro", "replay", "v1-0"]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True, timeout=50)
    assert done.returncode == 2
    assert (
        done.stderr == "taskgroup-repro: error: cannot write the output: No space left on device\n"
    )


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("explore --shape 3y2", "3y2"),
        ("explore --runtime rayon", "rayon"),
        ("explore --workers 0", "--workers"),
        ("explore --preemptions -1", "--preemptions"),
        ("explore --timeout nan", "--timeout"),
        ("explore --lines no_such_module", "no_such_module"),
        ("explore --instructions", "--lines"),
        ("explore --input x.mlir", "--workload"),
        ("explore --trace no/such/folder/t.json", "cannot write"),
        ("explore --html app.py", "overwrite"),
        ("explore app.py", "FILE.py:FUNCTION"),
        ("explore no_such_file.py:main", "cannot read"),
        ("explore app.py:main --shape 2x2", "not both"),
        ("replay banana", "not a schedule"),
        ("replay v9-0", "version 9"),
        ("replay v1-2t7", "does not fit"),
    ],
)
def test_bad_input_gets_one_line(in_process, line, word):
    assert_refused(in_process(line), word)


@pytest.mark.parametrize(
    ("source", "word"),
    [
        ("def main(:", "not valid Python"),
        ("import no_such_module", "no_such_module"),
        ("def other(): pass", "no function main"),
        ("def main(x): pass", "no arguments"),
    ],
)
def test_a_file_that_cannot_be_run_gets_one_line(tmp_path, source, word):
    write(tmp_path, "app.py", source)
    assert_refused(command("explore", "app.py:main", cwd=tmp_path), word)
