"""What the kernel says that processes are doing, whatever language they are written in."""

import contextlib
import os
from pathlib import Path

import psutil

from stress._probe import THREAD_NAME, kernel

# By process and thread, a value that changes whenever the thread gets a processor.
Turns = dict[tuple[int, int], str | None]


def cpu_seconds(processes: list[psutil.Process]) -> dict[int, float]:
    """By pid, the CPU time used so far."""
    used = {}
    for process in processes:
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            used[process.pid] = times.user + times.system
    return used


def blocked_threads(pids: list[int]) -> Turns | None:
    """The threads' turns, if each waits with no timeout for a lock, a child or a pipe among them.

    A thread that has been woken but has had no CPU yet does not wait. Neither does one that is
    stopped, as by Ctrl-Z. None wherever Linux's /proc/PID/task/TID/syscall cannot be read.
    """
    # Threads are read one by one, and two that take turns can each be caught waiting.
    turns = _turns(pids)
    with contextlib.suppress(OSError):
        if turns and all(_waits(*thread) for thread in turns) and turns == _turns(pids):
            return turns
    return None


def _turns(pids: list[int]) -> Turns:
    return {
        (pid, task): kernel.turns(pid, task)
        for pid in pids
        for task in kernel.tasks(pid)
        if kernel.name(pid, task) != THREAD_NAME
    }


def _waits(pid: int, task: int) -> bool:
    if kernel.state(pid, task) != "S":
        return False
    if kernel.activity(pid, task) in ("lock", "child"):
        return True
    file = kernel.file_in_use(pid, task)
    if not (file and file.startswith("pipe:")):
        return False
    # A pipe that we hold too leads outside, where someone may yet write or read.
    return file not in {Path(os.path.realpath(fd)).name for fd in Path("/proc/self/fd").iterdir()}
