"""`stress.diagnose`, `stress.watch` and `stress.expected_wait`, as a service uses them."""

import json
import textwrap

import pytest

import stress
from tests.stress.diagnosis.support import DUMPS, needs_proc
from tests.support import python

PRELUDE = """
import asyncio, json, logging, os, queue, sys, threading, time
import stress

def start(function, *args, name=None):
    threading.Thread(target=function, args=args, name=name, daemon=True).start()

def deadlock(name):
    a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
    def move(first, second):
        with first:
            both.wait()
            with second:
                pass
    start(move, a, b, name=name + "-1"), start(move, b, a, name=name + "-2")

def at_rest():
    while True:
        found = stress.diagnose()
        if sum(t["state"] == "running" for t in found.to_dict()["threads"]) == 1:  # the caller
            return found
"""


def run(folder, source):
    (folder / "service.py").write_text(PRELUDE + textwrap.dedent(source))
    done = python(folder / "service.py")
    assert done.returncode == 0, done.stderr
    return done


def test_importing_the_package_loads_no_diagnosis():
    source = "import sys, stress; stress.expected_wait; print(*sys.modules)"
    loaded = python("-c", source).stdout.split()
    assert not {"psutil", "repro", "taskgroup", "stress._diagnosis"}.intersection(loaded)


def test_a_file_is_diagnosed_by_its_path():
    found = stress.diagnose(DUMPS / "executor_nested_submit.pyspy.txt")
    public = "cause certainty explain findings notes signature summary to_dict"
    assert " ".join(name for name in dir(found) if name[0] != "_") == public
    assert isinstance(found.findings[0].lines[0], stress.SourceLine)
    (finding,) = json.loads(json.dumps(found.to_dict()))["findings"]
    assert (finding["kind"], finding["certainty"]) == ("pool-starvation", "inferred")
    assert finding["threads"] == ["ThreadPoolExecutor-0_0", "ThreadPoolExecutor-0_1"]
    assert finding["lines"] == [{"file": "/app/executor_nested_submit.py", "line": 10}]
    assert finding["summary"] == found.summary and "taskgroup" in finding["cure"]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: stress.diagnose(True), TypeError, "a pid or a path"),
        (lambda: stress.diagnose(-1), ValueError, "no such process"),
        (lambda: stress.diagnose("no such file"), ValueError, "cannot read"),
        (lambda: stress.watch(0), ValueError, "more than 0"),
        (lambda: stress.watch(float("nan")), ValueError, "more than 0"),
        (lambda: stress.watch("30"), TypeError, "number of seconds"),
        (lambda: stress.watch(1, "print"), TypeError, "callable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@needs_proc
def test_diagnose_spares_what_the_caller_holds_and_what_is_expected(tmp_path):
    source = """
        permits, leaked = threading.Semaphore(1), threading.Semaphore(0)
        def take(semaphore):
            with semaphore:
                pass
        def standby():
            with stress.expected_wait():
                take(leaked)
        async def suspended():
            with stress.expected_wait():
                await asyncio.sleep(600)
        async def blocks():
            task = asyncio.ensure_future(suspended())
            await asyncio.sleep(0)
            threading.Event().wait()

        with permits:
            start(take, permits), start(standby)
            print(at_rest().findings)
        start(asyncio.run, blocks(), name="loop")
        print(sorted((f.kind, *f.threads) for f in at_rest().findings))
    """
    healthy, hung = run(tmp_path, source).stdout.splitlines()
    assert healthy == "[]"
    assert hung == "[('event-loop-blocked', 'loop')]"


@needs_proc
@pytest.mark.slow
def test_what_the_caller_does_with_a_diagnosis_hides_no_hang(tmp_path):
    source = """
        permits, results = threading.Semaphore(0), queue.Queue()
        def take():
            with permits:
                pass
        start(take)
        with open(os.devnull, "w") as report:
            results.put(at_rest())
        print([finding.kind for finding in results.get().findings])
    """
    assert run(tmp_path, source).stdout == "['resource-exhausted']\n"


@needs_proc
@pytest.mark.slow
def test_a_signal_handler_diagnoses_the_wait_that_it_interrupted(tmp_path):
    source = """
        import signal
        from stress._probe import activity
        lock, main = threading.Lock(), threading.main_thread()
        def report(*_):
            print([finding.kind for finding in stress.diagnose().findings], flush=True)
            os._exit(0)
        def send():
            while not (lock.locked() and sys._current_frames()[main.ident].f_code is ask.__code__):
                time.sleep(0.01)
            while activity("self", main.native_id) != "lock":
                time.sleep(0.01)
            signal.pthread_kill(main.ident, signal.SIGUSR1)
        def ask():
            with lock:
                pass
        signal.signal(signal.SIGUSR1, report)
        start(send)
        with lock:
            ask()
    """
    assert run(tmp_path, source).stdout == "['self-deadlock']\n"


@needs_proc
@pytest.mark.slow
def test_py_spy_is_not_started_for_a_child_that_is_no_python(tmp_path):
    source = """
        import subprocess
        from stress._diagnosis import pyspy
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            child.stdin.write(b"x"), child.stdin.flush(), child.stdout.read(1)
            pyspy.dump = lambda *args, **options: sys.exit("py-spy was started")
            print(len({t["pid"] for t in stress.diagnose().to_dict()["threads"]}))
    """
    assert run(tmp_path, source).stdout == "2\n"


@needs_proc
@pytest.mark.slow
def test_a_wait_for_any_child_never_gets_py_spy(tmp_path):
    source = """
        from stress._probe import activity, tasks
        reader, writer = os.pipe()
        if not (child := os.fork()):
            os._exit(len(os.read(reader, 1)))
        reaped = queue.SimpleQueue()
        start(lambda: reaped.put(os.wait()[0]))
        while "child" not in [activity("self", task) for task in tasks("self")]:
            pass
        stress.diagnose()
        os.write(writer, b"x")
        print(reaped.get() == child)
    """
    assert run(tmp_path, source).stdout == "True\n"


@needs_proc
def test_the_watchdog_reports_each_hang_once_and_outlives_its_callback(tmp_path):
    source = """
        from stress._diagnosis import watchdog as module
        module._CPU_RESERVE = 100  # however slow the machine is
        reports = queue.Queue()
        def on_hang(found):
            reports.put(sorted(name for f in found.findings for name in f.threads))
            raise RuntimeError("a mistake in the callback")
        with stress.watch(0.05, on_hang) as watchdog, stress.expected_wait():
            deadlock("first")
            print(reports.get(), watchdog.hang.cause)
            deadlock("second")
            print(reports.get())
        print(reports.qsize(), [t.name for t in threading.enumerate() if "watch" in t.name])
    """
    done = run(tmp_path, source)
    assert done.stdout.splitlines() == [
        "['first-1', 'first-2'] lock-cycle",
        "['first-1', 'first-2', 'second-1', 'second-2']",
        "0 []",
    ]
    assert done.stderr.count("RuntimeError: a mistake in the callback") == 2


@needs_proc
@pytest.mark.slow
@pytest.mark.parametrize("in_logging", [False, True])
def test_by_default_a_hang_is_logged_even_if_logging_is_stuck(in_logging, tmp_path):
    source = f"""
        logging.basicConfig(format="logged %(name)s %(message)s")
        lock = threading.Lock()
        class Shelf:
            def __str__(self):
                with lock:
                    return ""
        def work():
            with lock:
                logging.error("%s", Shelf()) if {in_logging} else str(Shelf())
        start(work)
        with stress.watch(0.05) as watchdog:
            while not watchdog.hang:
                time.sleep(0.01)
        os._exit(0)  # logging's own exit handler would wait for its lock
    """
    prefix = "stress.watch:" if in_logging else "logged stress"
    assert run(tmp_path, source).stderr.startswith(f"{prefix} self-deadlock (inferred)")


@needs_proc
@pytest.mark.slow
def test_the_watchdog_sees_a_hang_at_exit_and_in_a_child(tmp_path):
    source = """
        import subprocess
        child = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE)
        def on_hang(found):
            print(found.findings[0].kind, flush=True)
            os._exit(0) if child.poll() else child.kill()
        from stress._diagnosis import watchdog as module
        module._CPU_RESERVE = 100
        stress.watch(0.05, on_hang)
        child.wait()
        threading.Thread(target=threading.Event().wait).start()
    """
    assert run(tmp_path, source).stdout.split() == ["pipe-full", "exit-join"]
