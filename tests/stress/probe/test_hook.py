"""The start-up hook must not change what a program does."""

import os
import shutil
import subprocess
import sys

import pytest

from stress._probe import environment
from tests.stress.diagnosis.support import at_rest, needs_proc, started

LOOK_AROUND = """
import os, signal, sys
print(sys.path, "threading" in sys.modules, getattr(sys.modules.get("sitecustomize"), "MARK", 0))
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), os.dup(0), sys.getswitchinterval())
import threading
print(threading.active_count(), flush=True)
if not os.fork():
    os._exit(0)
os.wait()
sys.exit(7)
"""


def run(env, source=LOOK_AROUND, python=sys.executable):
    done = subprocess.run(
        [python, "-W", "always", "-c", source],
        env=env,
        input="",
        capture_output=True,
        text=True,
        timeout=50,
    )
    return done.returncode, done.stdout, done.stderr


@pytest.fixture
def probes(tmp_path):
    (tmp_path / "probes").mkdir()
    return tmp_path / "probes"


@pytest.mark.parametrize("own", [None, "MARK = 42", "import no_such_module"])
def test_the_program_sees_no_difference(own, tmp_path, probes):
    base = {**os.environ, "PYTHONPATH": str(tmp_path)}
    if own:
        (tmp_path / "sitecustomize.py").write_text(own)
    plain = run(base)
    assert plain[0] == 7
    assert (" 42\n" in plain[1]) == (own == "MARK = 42")
    assert run(environment(probes, base=base)) == plain


OPENS_ELSEWHERE = """
import _thread, os, sys
me, opened = _thread.get_ident(), []

def audit(event, args):
    if event == "open" and _thread.get_ident() != me:
        opened.append(os.path.basename(args[0]))

sys.addaudithook(audit)
sys.setswitchinterval(100)  # with the GIL, the new probe now runs only if this thread waits for it
child = os.fork()
early = opened.copy()
if not child:
    os._exit(early != ["comm"])
print(os.wait()[1], early, opened)
"""


@needs_proc
def test_a_starting_probe_never_competes_for_a_descriptor(probes):
    assert run(environment(probes), OPENS_ELSEWHERE) == (0, "0 ['comm'] ['comm']\n", "")


# A thread drops its local data after its last line, while the kernel still counts it.
SLOW_TO_LEAVE = """
import _thread, os, sys, time
agent = sys.modules["_taskgroup_probe.agent"]
local, held, waited = _thread._local(), _thread.allocate_lock(), 0

class Linger:
    def __del__(self):
        with held:
            pass

def audit(event, args):
    if event == "open" and args[0].endswith("/comm") and not held.locked():
        held.acquire()
        local.data = Linger()

def nap(seconds):  # the first two seconds pass at once
    global waited
    waited += seconds
    if waited > 2:
        agent.sleep = time.sleep
        held.release()

def fork():
    if not os.fork():
        os._exit(0)
    os.wait()

sys.addaudithook(audit)
fork()  # the probe that starts after this one will linger
(probe,) = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
agent.sleep = nap
fork()
print(probe in os.listdir("/proc/self/task"), flush=True)
os._exit(0)
"""


@needs_proc
def test_a_fork_waits_for_a_probe_that_is_slow_to_leave(probes):
    assert run(environment(probes), SLOW_TO_LEAVE) == (0, "False\n", "")


def test_exit_leaves_no_mark(probes):
    source = "import os; print(os.listdir(os.environ['TASKGROUP_PROBE']))"
    assert ".armed" in run(environment(probes), source)[1]
    assert list(probes.iterdir()) == []


def test_switch_interval_reaches_a_grandchild(probes):
    inner = "import sys; print(round(sys.getswitchinterval(), 5))"
    source = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"
    assert run(environment(probes, switch_interval=0.002), source) == (0, "0.002\n", "")


def test_a_missing_folder_is_no_error(tmp_path):
    assert run(environment(tmp_path / "gone"), "print(1)") == (0, "1\n", "")


def test_the_users_tlbc_setting_stands(probes):
    assert environment(probes, base={})["PYTHON_TLBC"] == "0"
    assert environment(probes, base={"PYTHON_TLBC": "1"})["PYTHON_TLBC"] == "1"


def test_a_python_without_our_package_is_armed(probes):
    python = shutil.which("python3", path=os.defpath) or pytest.skip("there is no system Python")
    source = (
        "import os; print(os.listdir(os.environ['TASKGROUP_PROBE']) == [f'{os.getpid()}.armed'])"
    )
    assert run(environment(probes), source, python) == (0, "True\n", "")


@needs_proc
def test_a_campaign_inside_another_starts_one_probe(tmp_path, probes):
    source = "import threading; print(flush=True); threading.Event().wait()"
    with started("-c", source, probes=probes, env=environment(tmp_path)) as process:
        assert at_rest(process, probes).dumps[0].source == "probe"
        assert len(os.listdir(f"/proc/{process.pid}/task")) == 2
