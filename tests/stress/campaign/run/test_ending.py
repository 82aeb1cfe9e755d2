"""However a campaign ends, its results are kept and no process is left: the fixture checks."""

import json
import os
import signal
import subprocess
import xml.etree.ElementTree as ET

import pytest

from tests.stress.campaign.conftest import program, wait_for

# Leaves a grandchild in a session of its own, whose parent has gone.
ESCAPES = """
    import os, signal, time

    def escape(stubborn=False):
        ready, tell = os.pipe()
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                if stubborn:
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                os.write(tell, b"!")
                time.sleep(1000)
            os._exit(0)
        os.read(ready, 1)
"""
SEED_2_STAYS = """
    escape()
    if os.environ["TASKGROUP_STRESS_SEED"] == "2":
        open("stays", "w").close()
        time.sleep(1000)
"""


@pytest.mark.slow
def test_a_grandchild_that_escapes_and_ignores_sigterm_is_ended(stress):
    assert stress("exec", "--", *program(ESCAPES, "escape(stubborn=True)")).returncode == 0


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_a_signal_keeps_the_results_so_far(stress, number):
    # The first batch is one seed, and is counted before the next is dealt.
    options = ["--seed", 1, "--runs", 9, "--json", "--report", "r.json", "--junit", "r.xml"]
    process = stress.start("exec", *options, "--", *program(ESCAPES, SEED_2_STAYS))
    wait_for((stress.folder / "stays").exists)
    os.killpg(process.pid, number)
    out, err = process.communicate()
    assert (process.returncode, b"Traceback" in err) == (128 + number, False)
    report = json.loads(out)
    assert (report["runs"], report["failures"], report["stopped"]) == (1, 0, number.name)
    assert json.loads((stress.folder / "r.json").read_text()) == report
    suites = ET.parse(stress.folder / "r.xml").getroot()
    assert (suites.get("skipped"), suites[0].get("skipped")) == (None, "1")
    assert list(stress.temp.iterdir()) == []


@pytest.mark.slow
def test_ctrl_c_reaches_the_watched_command_and_is_not_its_failure(stress):
    source = """
    import time
    try:
        print("go")
        while True:  # One long sleep would miss a signal that came just before it.
            time.sleep(0.01)
    finally:
        print("bye")
    """
    stress.customize("from stress._campaign.run import runners; runners._AFTER_SIGNAL = 40")
    process = stress.start("exec", "--report", "r.json", "--", *program(source))
    assert process.stdout.readline() == b"go\n"
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[0] == b"bye\n"
    assert process.returncode == 130
    assert json.loads((stress.folder / "r.json").read_text())["failures"] == 0


@pytest.mark.slow
def test_ctrl_c_while_jobs_and_children_start(stress):
    os.mkfifo(stress.folder / "report")  # Until it is read, the campaign cannot begin to exit.
    process = stress.start("run", "--runs", 10**6, "--jobs", 2, "--json", "--report", "report")
    wait_for(lambda: len(stress.processes()) >= 4)
    for _ in range(3):
        os.killpg(process.pid, signal.SIGINT)
    report = json.loads((stress.folder / "report").read_text())
    out, err = process.communicate()
    assert (process.returncode, b"Traceback" in err) == (130, False)
    assert (report["failures"], json.loads(out)) == (0, report)


@pytest.mark.slow
def test_a_job_that_is_ended_from_outside_is_an_error_that_keeps_the_results(stress):
    script = '[ "$TASKGROUP_STRESS_SEED" != 2 ] || { sleep 1000 & kill -KILL $PPID; wait; }'
    done = stress("exec", "--runs", 9, "--json", "sh", "-c", script)
    assert (done.returncode, json.loads(done.stdout)["runs"]) == (2, 2)
    assert "ended unexpectedly" in done.stderr


@pytest.mark.slow
def test_even_sigkill_leaves_no_process_and_no_earlier_report(stress, in_process):
    files = ["--report", "r.json", "--junit", "r.xml"]
    assert stress("exec", *files, "true").returncode == 0
    process = stress.start("exec", *files, "--seed", 2, "--", *program(ESCAPES, SEED_2_STAYS))
    wait_for((stress.folder / "stays").exists)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_for(lambda: not stress.processes())
    assert list(stress.temp.iterdir()) == []
    shown = in_process("report", "r.json")
    assert (shown.returncode, "it was killed" in shown.stdout) == (2, True)
    assert ET.parse(stress.folder / "r.xml").getroot().get("errors") == "1"


# Reports each signal, and ends only when its input does.
DRAINS = """
    import os, signal, sys
    signals = [signal.SIGTERM, signal.SIGHUP]
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    print("ready")
    print(signal.Signals(signal.sigwait(signals)).name)
    print(signal.Signals(signal.sigwait(signals)).name)
    sys.stdin.read()
    sys.exit(3)
"""


@pytest.mark.parametrize("send", [os.kill, pytest.param(os.killpg, marks=pytest.mark.slow)])
def test_the_watchdog_passes_each_signal_on_once_and_lets_the_command_drain(stress, send):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under `nohup`.
    try:
        process = stress.start("exec", "--", *program(DRAINS), stdin=subprocess.PIPE)
    finally:
        signal.signal(signal.SIGHUP, inherited)
    assert process.stdout.readline() == b"ready\n"
    send(process.pid, signal.SIGTERM)
    assert process.stdout.readline() == b"SIGTERM\n"
    os.kill(process.pid, signal.SIGHUP)  # This comes after any second SIGTERM would have.
    assert process.stdout.readline() == b"SIGHUP\n"
    assert (process.communicate(), process.returncode) == ((b"", b""), 3)


@pytest.mark.slow
def test_a_command_that_dies_of_the_signal_was_stopped_and_its_children_drain(stress):
    child = "trap 'read line; echo drained $line; exit' TERM; echo ready; sleep 1000 & wait"
    script = 'sh -c "$0"; true'
    process = stress.start(
        "exec", "--report", "r.json", "sh", "-c", script, child, stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == b"ready\n"
    process.terminate()
    assert (process.communicate(b"all\n")[0], process.returncode) == (b"drained all\n", 143)
    report = json.loads((stress.folder / "r.json").read_text())
    assert (report["failures"], report["stopped"]) == (0, "SIGTERM")
