import json
import os
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from stress._cli import main
from tests.support import python

STARVES = """
    from concurrent.futures import ThreadPoolExecutor

    def starve():
        pool = ThreadPoolExecutor(1)
        pool.submit(lambda: pool.submit(int).result()).result()
"""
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


def program(*parts):
    """A command that runs this Python source."""
    return [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))]


def groups(report):
    return [group for campaign in report["campaigns"] for group in campaign["groups"]]


def wait_for(condition):
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Stress:
    """Runs `taskgroup-stress` in a folder of the test's own, which also marks its processes."""

    def __init__(self, folder):
        self.folder = folder
        self.temp = folder / "temp"
        self.temp.mkdir()
        self.env = {"TMPDIR": str(self.temp)}

    def __call__(self, *args, env=None, **options):
        env = self.env | (env or {})
        return python("-m", "stress", *args, env=env, cwd=self.folder, **options)

    def start(self, *args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen(
            [sys.executable, "-m", "stress", *map(str, args)],
            env=os.environ | self.env,
            cwd=self.folder,
            start_new_session=True,
            **options,
        )

    def json(self, command, *args, status, **options):
        done = self(command, "--json", *args, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    def customize(self, source):
        """Have every Python that starts from now on run `source` first."""
        site = self.folder / "site"
        site.mkdir()
        (site / "sitecustomize.py").write_text(textwrap.dedent(source))
        self.env["PYTHONPATH"] = str(site)

    def processes(self):
        """What the test has started, and is alive."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TMPDIR") == str(self.temp)
        ]


@pytest.fixture
def in_process(tmp_path, monkeypatch, capsys):
    """Runs `taskgroup-stress` in this process, for a command line that starts no run."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["taskgroup-stress", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(args, ended.value.code, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def stress(tmp_path):
    """Any test that uses this also checks that no process was left behind."""
    runner = Stress(tmp_path)
    yield runner
    left = runner.processes()
    for process in left:
        process.kill()
    assert left == []
