"""`taskgroup-stress exec`: what passes through, and what counts as a hang."""

import json
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from stress._campaign.run.activity import blocked_threads
from stress._campaign.workload.jitter import switch_interval
from stress._probe.kernel import activity
from tests.stress.campaign.conftest import STARVES, groups, program
from tests.stress.diagnosis.support import started, until
from tests.support import ROOT, assert_refused

THREADS = """
    import itertools, os, signal, subprocess, sys, threading, time
    from concurrent.futures import Future

    def background(step):
        threading.Thread(target=lambda: [step() for _ in itertools.count()], daemon=True).start()

    def heartbeat():
        beaten = threading.Event()
        background(lambda: (print("alive"), beaten.set(), time.sleep(0.05)))
        beaten.wait(40)  # With no timeout, this wait could be taken for the hang.
"""
POLLS = "threading.Thread(target=starve).start()\nwhile True: time.sleep(0.1)"
PROGRAMS = f"sys.path.append({str(ROOT)!r}); from tests.stress.diagnosis.programs import *"
# So that a test need not wait for seconds to see that a slow run is left alone.
IMPATIENT = """
    import sys
    if "supervisor" in " ".join(sys.orig_argv):
        from stress._campaign.run import runners, detector
        runners._COMMAND = detector.Thresholds(first_check=0.1, blocked=0.2)
        detector._BUSY_GAP, detector._SUPERVISED = 0.2, {supervised}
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


def test_json_has_standard_output_to_itself(stress):
    done = stress("exec", "--json", "sh", "-c", "echo noise; kill -TERM $$")
    assert (done.returncode, done.stderr) == (143, "noise\n")
    assert json.loads(done.stdout)["failures"] == 1


def test_the_watchdog_diagnoses_a_hang_behind_a_heartbeat(stress):
    stress.customize(IMPATIENT.format(supervised=100))
    source = "print('before'); heartbeat(); starve()"
    done = stress("exec", "--", *program(STARVES, THREADS, source))
    assert done.returncode == 1
    assert done.stdout.startswith("before\nalive\n")
    assert "1 hang: pool-starvation (proved)" in done.stderr
    (path,) = stress.temp.glob("*/*.json")
    assert str(path) in done.stderr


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


def test_slow_work_that_reaches_the_timeout_is_no_hang(stress):
    report = stress.json("exec", "--timeout", 0.2, "sleep", 1000, status=1)
    assert (report["hangs"], report["failures"], report["timeouts"]) == (0, 1, 1)


@pytest.mark.parametrize("command", ["no-such-command", "./not-executable"])
def test_a_command_that_cannot_run_is_refused(stress, command):
    (stress.folder / "not-executable").touch()
    assert_refused(stress("exec", "--runs", 3, "--report", "r.json", "--", command), command)
    assert not (stress.folder / "r.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "time.sleep(1.5)",
        "threading.Event().wait(1.5)",
        "end = time.time() + 1.5\nwhile time.time() < end: pass",
        "subprocess.run(['sleep', '1.5'])",
        "f = Future(); threading.Timer(1.5, f.set_result, [0]).start(); f.result()",
        "threading.Thread(target=time.sleep, args=[1.5]).start()",
        "a, b = ThreadPoolExecutor(1), ThreadPoolExecutor(1)\n"
        "a.submit(lambda: b.submit(time.sleep, 1.5).result()).result()",
        "done = threading.Event(); signal.signal(signal.SIGALRM, lambda *_: done.set())\n"
        "signal.alarm(2); done.wait()",
        "background(starve); time.sleep(1.5); os._exit(0)",
        "if not (pid := os.fork()): starve()\ntime.sleep(1.5); os.kill(pid, 9)",
    ],
)
def test_slow_work_is_left_to_finish(stress, source):
    stress.customize(IMPATIENT.format(supervised=100))
    stress.json("exec", "--", *program(STARVES, THREADS, source), status=0)


@pytest.mark.slow
def test_a_thread_that_is_still_free_is_given_time_to_end_a_deadlock(stress):
    stress.customize(IMPATIENT.format(supervised=100).replace("blocked=0.2", "blocked=100"))
    source = "threading.Timer(1.5, os._exit, [0]).start(); starve()"
    stress.json("exec", "--", *program(STARVES, THREADS, source), status=0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_a_process_that_woke_between_two_looks_has_not_stood_still():
    source = """
    import signal, threading
    signal.signal(signal.SIGUSR1, lambda *_: print(flush=True))
    print(flush=True)
    threading.Event().wait()
    """
    with started(*program(source)[1:]) as process:
        if until(lambda: {"lock", "asleep"} & {activity(process.pid, process.pid)}) != {"lock"}:
            pytest.skip("system calls may not be read here")
        before = until(lambda: blocked_threads([process.pid]))
        assert blocked_threads([process.pid]) == before
        process.send_signal(signal.SIGUSR1)
        process.stdout.readline()
        assert until(lambda: blocked_threads([process.pid])) != before


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_threads_that_get_almost_no_cpu_are_not_hung(stress):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    turns = """
    os.nice(19)
    with ThreadPoolExecutor(1) as pool:
        end = time.time() + 2
        while time.time() < end:
            pool.submit(sum, range(10_000)).result()
    os._exit(0)
    """
    stress.customize(IMPATIENT.format(supervised=100))
    with subprocess.Popen(program(pin, "while True: pass")) as hog:
        try:
            stress.json("exec", "--", *program(STARVES, THREADS, pin, turns), status=0)
        finally:
            hog.kill()


@pytest.mark.slow
def test_a_command_may_wait_for_its_input_and_be_stopped(stress):
    stress.customize(IMPATIENT.format(supervised=100))
    script = "echo $$; kill -STOP $$; echo woken; exec cat"
    process = stress.start("exec", "sh", "-c", script, stdin=subprocess.PIPE)
    shell = psutil.Process(int(process.stdout.readline()))
    until(lambda: shell.status() == psutil.STATUS_STOPPED)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1.5)
    shell.resume()
    assert process.stdout.readline() == b"woken\n"
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1.5)
    assert process.communicate(b"late") == (b"late", b"")
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "source", "cause"),
    [
        ("{}", "background(int); starve()", "pool-starvation"),
        ("{} | cat", "Future().result()", "blocked"),
        ("{} | cat", "heartbeat(); starve()", "pool-starvation"),
        ("unset PYTHONPATH; {}", "Future().result()", "blocked"),
        ("{}", "threading.Thread(target=threading.Event().wait).start()", "exit-join"),
        ("{}", POLLS, "pool-starvation"),
        ("{}", f"{PROGRAMS}; starved_through_event_loop()", "pool-starvation"),
        ("{}", f"{PROGRAMS}; heartbeat(); lock_cycle()", "lock-cycle"),
        ("{}", "subprocess.Popen('yes', stdout=subprocess.PIPE).wait()", "blocked"),
        ("{}", "subprocess.Popen('cat', stdin=subprocess.PIPE).wait()", "blocked"),
    ],
)
def test_a_hang_needs_no_timeout(stress, template, source, cause):
    stress.customize(IMPATIENT.format(supervised=0.3))
    script = template.format(shlex.join(program(STARVES, THREADS, source)))
    (group,) = groups(stress.json("exec", "sh", "-c", script, status=1))
    assert (group["kind"], group["diagnosis"]["cause"]) == ("hang", cause)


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
