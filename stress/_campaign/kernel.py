"""What the system says of processes, whatever language they are written in."""

import contextlib
import os
import platform
from pathlib import Path

import psutil

from stress._probe import THREAD_NAME, kernel

# Linux's number for `read`.
_READ = {"x86_64": "0", "aarch64": "63"}.get(platform.machine())


def cpu_seconds(processes: list[psutil.Process]) -> dict[int, float]:
    """By pid, the CPU time used so far."""
    used = {}
    for process in processes:
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            used[process.pid] = times.user + times.system
    return used


def all_wait_for_ever(pids: list[int]) -> bool:
    """Does every thread wait, with no timeout, for a lock, a child, or a pipe among them?

    A thread that has been woken but has had no CPU yet does not wait. Neither does one that is
    stopped, as by Ctrl-Z. False wherever Linux's /proc/PID/task/TID/syscall cannot be read.
    """
    try:
        # Threads are read one by one, and two that take turns can each be caught waiting.
        turns = _turns(pids)
        return bool(turns) and all(_waits(*thread) for thread in turns) and turns == _turns(pids)
    except (OSError, ValueError):
        return False


def _turns(pids: list[int]) -> dict[tuple[int, int], str | None]:
    return {
        (pid, task): kernel.turns(pid, task)
        for pid in pids
        for task in kernel.tasks(pid)
        if kernel.read(f"/proc/{pid}/task/{task}/comm").strip() != THREAD_NAME
    }


def _waits(pid: int, task: int) -> bool:
    folder = f"/proc/{pid}/task/{task}"
    if kernel.read(f"{folder}/stat").rpartition(") ")[2][:1] != "S":
        return False
    if kernel.activity(pid, task) in ("lock", "child"):
        return True
    call, descriptor, *_ = kernel.read(f"{folder}/syscall").split()
    if call != _READ:
        return False
    # A pipe that we hold too came from outside, where someone may yet write.
    ours = {Path(os.path.realpath(fd)).name for fd in Path("/proc/self/fd").iterdir()}
    file = os.readlink(f"{folder}/fd/{int(descriptor, 16)}")
    return file.startswith("pipe:") and file not in ours
