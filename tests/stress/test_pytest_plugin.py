"""pytest with `-p stress.pytest_plugin`, on tests that really hang."""

import os
import textwrap
from xml.etree import ElementTree

import pytest

from stress._diagnosis import DetailedDiagnosis
from stress._diagnosis.readers import read
from tests.support import python

PRELUDE = """
import atexit, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
import pytest
from stress._diagnosis import Leftovers

atexit.register(print, "exit handlers ran")

def time_out_once_blocked(threads):
    '''Bring the timeout forward, so that the test depends on no clock.'''
    def watch():
        while not Leftovers().look(None).stuck_threads >= {t.ident for t in threads}:
            pass
        signal.setitimer(signal.ITIMER_REAL, 0.001)
    threading.Thread(target=watch, daemon=True).start()

def starve(pool):
    gate, submitted = threading.Barrier(2), threading.Barrier(3)
    def crawl():
        gate.wait()
        child = pool.submit(int)
        submitted.wait()
        return child.result()
    futures = [pool.submit(crawl), pool.submit(crawl)]
    submitted.wait()
    time_out_once_blocked([*pool._threads, threading.main_thread()])
    futures[0].result()
"""
PLUGIN = ["-p", "stress.pytest_plugin"]


def run_pytest(folder, source, *options, timeout=40):
    (folder / "test_it.py").write_text(PRELUDE + textwrap.dedent(source))
    done = python(
        *("-m", "pytest", "-p", "pytest_timeout", f"--timeout={timeout}", "--junitxml=report.xml"),
        *options,
        cwd=folder,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PY_COLORS": "0"},
    )
    problems = {}
    if os.path.exists(folder / "report.xml"):
        for case in ElementTree.parse(folder / "report.xml").iter("testcase"):
            problems[case.get("name")] = "".join(problem.text or "" for problem in case)
    return done, problems


def test_a_timeout_gains_the_diagnosis_and_pytest_ends(tmp_path):
    done, problems = run_pytest(
        tmp_path,
        """
        def test_plain():
            starve(ThreadPoolExecutor(2, "first"))

        def test_with():
            with ThreadPoolExecutor(2, "second") as pool:
                starve(pool)

        @pytest.fixture
        def pool():
            with ThreadPoolExecutor(2, "third") as pool:
                yield pool

        def test_fixture(pool):
            starve(pool)

        def test_after():
            pass
        """,
        *PLUGIN,
        "--tb=short",
    )
    assert done.returncode == 1, done.stdout + done.stderr
    assert "3 failed, 1 passed, 1 error" in done.stdout
    assert "exit handlers ran" in done.stdout
    assert "pool-starvation (proved): every worker of first waits" in problems["test_plain"]
    assert "pool-starvation (proved): every worker of second waits" in problems["test_with"]
    assert "blocked again" in problems["test_with"]
    assert "every worker of third waits" in problems["test_fixture"]
    assert problems["test_after"] == ""


@pytest.mark.slow
def test_a_slow_test_is_not_blamed_on_an_earlier_hang_and_unproved_hangs_end_too(tmp_path):
    done, problems = run_pytest(
        tmp_path,
        """
        def test_starves():
            starve(ThreadPoolExecutor(2))

        def test_slow():
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            time.sleep(100)

        @pytest.mark.timeout(2)
        def test_event():
            with ThreadPoolExecutor(1) as pool:
                pool.submit(threading.Event().wait).result()
        """,
        *PLUGIN,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    assert "running (inferred)" in problems["test_slow"]
    assert "starvation" not in problems["test_slow"]
    assert "blocked (inferred)" in problems["test_event"]


@pytest.mark.slow
def test_a_run_without_timeouts_is_left_alone(tmp_path):
    source = """
        def test_passes():
            threading.Timer(0.5, print, ["the thread was awaited"]).start()
    """
    done, _ = run_pytest(tmp_path, source, *PLUGIN, "-s")
    assert (done.returncode, done.stderr) == (0, "")
    assert "the thread was awaited" in done.stdout


ONE_WORKER = """
    def test_hangs():
        pool = ThreadPoolExecutor(1)
        pool.submit(lambda: pool.submit(int).result()).result()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [["--timeout-method=thread"], ["--tb=native", "--color=yes"]], ids=" ".join
)
def test_each_method_is_diagnosed_and_its_log_can_be_read_again(options, tmp_path):
    done, _ = run_pytest(tmp_path, ONE_WORKER, *PLUGIN, *options, timeout=2)
    assert done.returncode == 1
    assert "pool-starvation (proved)" in done.stdout
    report = DetailedDiagnosis(read(done.stdout.encode())).to_dict()
    assert (report["cause"], report["certainty"]) == ("pool-starvation", "inferred")
    functions = [thread["at"]["function"] for thread in report["threads"]]
    assert functions == ["<lambda>", "test_hangs"]


@pytest.mark.slow
def test_under_xdist_the_thread_method_keeps_the_diagnosis(tmp_path):
    source = """
        def test_hangs():
            threading.Event().wait()
    """
    options = ["-p", "xdist.plugin", "-n1", "--max-worker-restart=0", "--timeout-method=thread"]
    done, problems = run_pytest(tmp_path, source, *PLUGIN, *options, timeout=1)
    assert done.returncode == 1
    # It would be `running` if the thread that reads from the controller counted as work.
    assert "blocked (inferred)" in problems["test_hangs"]
    assert "blocked (inferred)" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("target", ["threading.Event().wait", "lambda: time.sleep(1000)"])
def test_a_passing_test_that_leaks_a_thread_is_named_and_pytest_ends(tmp_path, target):
    source = f"""
        from stress._plugin import exit
        exit._GRACE_SECONDS = 0.1

        def test_tidy():
            pass

        def test_leaks():
            threading.Thread(target={target}, name="leaked").start()
    """
    # A thread that may yet finish is given as long as a test is.
    timeout = 2 if "sleep" in target else 0
    done, _ = run_pytest(tmp_path, source, *PLUGIN, timeout=timeout)
    assert (done.returncode, "2 passed" in done.stdout) == (1, True)
    assert "leaked was started by test_it.py::test_leaks" in done.stderr
    assert "exit-join" in done.stderr
    assert "exit handlers ran" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "flags"), [("tests/stress", []), ("stress", ["-P"])])
def test_a_project_may_have_a_stress_package_and_a_repro_script(tmp_path, folder, flags):
    package = tmp_path / folder
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("LOAD = 3")
    (package / "conftest.py").write_text("from stress import LOAD")
    (package / "test_load.py").write_text("from . import LOAD\ndef test_it(): assert LOAD == 3")
    (tmp_path / "repro.py").write_text("raise SystemExit('the script ran')")
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = python(*flags, "-m", "pytest", *PLUGIN, cwd=tmp_path, env=env)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
