"""Ctrl-C from a Windows console, where a wait for a lock cannot be interrupted."""

import os
import subprocess

import pytest

from tests.support import script

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs a Windows console")

# The worker's task ends only after the caller has seen the interrupt, so a caller that slept
# through it would hang.
PROGRAM = """
import ctypes, sys, threading, time
import taskgroup

console = ctypes.windll.kernel32
console.SetConsoleCtrlHandler(None, False)  # A child process may start with Ctrl-C ignored.
started, interrupted = threading.Event(), threading.Event()
main = threading.main_thread()

def body(item=None):
    if threading.current_thread() is main:
        return started.wait()
    started.set()
    while sys._current_frames()[main.ident].f_code.co_name not in ("park", "park_for", "sleep"):
        time.sleep(0.001)
    assert console.GenerateConsoleCtrlEvent(0, 0)
    while not (taskgroup.cancelled() or interrupted.wait(0.001)):
        pass

def loop():
    taskgroup.parallel_for(body, range(2))

def group():
    with taskgroup.TaskGroup() as group:
        group.spawn(body)
        started.wait()

def shutdown():
    with taskgroup.ThreadPoolExecutor() as pool:
        pool.submit(body)

def result():
    taskgroup.ThreadPoolExecutor().submit(body).result()

try:
    with taskgroup.Context(2):
        {wait}()
except KeyboardInterrupt:
    interrupted.set()
    print("interrupted")
"""


@pytest.mark.parametrize("wait", ["loop", "group", "shutdown", "result"])
def test_ctrl_c_wakes_a_waiting_caller(wait):
    # In a console of its own, since the event goes to every process that shares one.
    out = script(
        PROGRAM.format(wait=wait),
        stdin=subprocess.DEVNULL,
        creationflags=subprocess.CREATE_NO_WINDOW,
    )
    assert out == "interrupted\n"
