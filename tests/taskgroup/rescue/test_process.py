"""`python -m taskgroup`, and rescues around exit and fork."""

import pytest

from tests.support import ROOT, assert_refused, needs_posix, python

STARVES = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor

def starve(then=int):
    pool, event = ThreadPoolExecutor(1), threading.Event()
    future = pool.submit(event.wait)
    pool.submit(lambda: (event.set(), then()))
    return pool, future
"""


def run(*args, **options):
    return python("-m", "taskgroup", "--after", "0.02", *args, **options)


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "app.main"]], ids=["script", "module"])
def test_a_program_runs_as_it_would_have_but_is_rescued(program, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour.py").write_text(STARVES)
    (tmp_path / "app/main.py").write_text(
        "import sys, importlib\n"
        "neighbour = importlib.import_module('app.neighbour' if __spec__ else 'neighbour')\n"
        "print(neighbour.starve()[1].result(), __name__, sys.argv[1:])\n"
        "sys.exit(7)\n"
    )
    done = run(*program, "--after", "-m", "--", "-h", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "True __main__ ['--after', '-m', '--', '-h']\n")
    assert "has stalled" in done.stderr


SHOWS_ITSELF = """
import atexit, pickle, sys

class Job: ...

print(sys.argv, sys.path[:2], __file__, __package__, type(__loader__), type(__builtins__))
atexit.register(lambda: print(pickle.dumps(Job()), sys.argv))
raise KeyboardInterrupt
"""


@pytest.mark.parametrize(
    "program",
    [
        "app/__main__.py",
        "-mapp",
        pytest.param("app", marks=pytest.mark.slow),
        pytest.param("bad.py", marks=pytest.mark.slow),
    ],
)
def test_a_program_sees_and_prints_what_it_would_under_python_alone(program, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(SHOWS_ITSELF)
    (tmp_path / "bad.py").write_text("def (\n")
    alone, ours = python(program, "x", cwd=tmp_path), run(program, "x", cwd=tmp_path)
    assert (ours.returncode, ours.stdout) == (alone.returncode, alone.stdout)
    expected = [line for line in alone.stderr.splitlines() if "runpy" not in line]
    assert ours.stderr.splitlines() == expected


@pytest.mark.parametrize(
    "args, words",
    [
        (["missing.py"], "cannot open 'missing.py'"),
        (["-m", "no.such"], "no module named 'no.such'"),
        pytest.param([], "give a script", marks=pytest.mark.slow),
        pytest.param(["--after", "0", "x.py"], "after must be", marks=pytest.mark.slow),
    ],
)
def test_bad_input_is_refused(args, words):
    assert_refused(run(*args), words)


@needs_posix
def test_a_forked_child_is_watched_and_exit_waits_for_spare_threads(tmp_path):
    (tmp_path / "main.py").write_text(
        STARVES
        + """
import os, time, warnings
warnings.simplefilter("ignore", DeprecationWarning)
if not (pid := os.fork()):
    os._exit(6 + starve()[1].result())
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

# No worker is left to come to this task's placeholder, and nobody waits in `shutdown`.
pool, future = starve(lambda: (time.sleep(0.1), print("finished")))
future.result()
pool.shutdown(wait=False, cancel_futures=True)
# This one starves after the last line.
starve()
"""
    )
    done = run(tmp_path / "main.py")
    assert (done.returncode, done.stdout.split()) == (0, ["7", "finished"]), done.stderr


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_no_task_is_lost_or_run_twice_in_a_soak():
    done = python("-m", "tests.taskgroup.rescue.soak", 0, 400, cwd=ROOT, timeout=290)
    assert done.stdout.startswith("400 rounds passed"), done.stderr
