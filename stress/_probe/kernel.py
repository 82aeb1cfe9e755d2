"""What Linux says that a thread is doing. Elsewhere every answer is "unknown"."""

from __future__ import annotations

import os
from os import close as _close  # bound now: tests patch `os` and `open`
from os import listdir, readlink
from os import open as _open
from os import read as _read
from os import write as _write

# System call numbers: futex; the sleeps, with restart_syscall, which resumes only timed calls;
# wait4 and waitid; read, write, readv and writev.
_CALLS = {
    "x86_64": ("202", ("35", "230", "219"), ("61", "247"), ("0", "1", "19", "20")),
    "aarch64": ("98", ("101", "115", "128"), ("260", "95"), ("63", "64", "65", "66")),
}.get(os.uname().machine if hasattr(os, "uname") else "")
_RECEIVE, _POLL = ("45", "7") if _CALLS and _CALLS[0] == "202" else ("207", "73")
_FUTEX_PRIVATE = 0x80
_PF_FORKNOEXEC = 0x40
_TERM_OR_HUP = 1 << 14 | 1 << 0


def read(path: str) -> str:
    descriptor = _open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: _read(descriptor, 1 << 16), b"")).decode("utf-8", "replace")
    finally:
        _close(descriptor)


def write(path: str, data: bytes) -> None:
    descriptor = _open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        while data:
            data = data[_write(descriptor, data) :]
    finally:
        _close(descriptor)


def tasks(pid: int | str) -> list[int]:
    """The native ids of a process's threads."""
    try:
        return [int(name) for name in listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def task_state(pid: int | str, task: int | None) -> str | None:
    """The letter that `ps` shows."""
    try:
        return read(f"/proc/{pid}/task/{task}/stat").rpartition(")")[2].split()[0]
    except (OSError, IndexError):
        return None


def _call(pid: int | str, task: int | None) -> list[str]:
    """The system call in which a thread stands: its number, and then its arguments."""
    try:
        return read(f"/proc/{pid}/task/{task}/syscall").split()
    except OSError:  # another process's needs the right to trace it
        return []


def activity(pid: int | str, task: int | None) -> str | None:
    """One of "cpu", "lock" (with no timeout), "sleep", "child", "io", "asleep"; None if unknown."""
    letter = task_state(pid, task)
    if letter is None:
        return None
    call = _call(pid, task)
    if letter in "RD" or call[:1] == ["running"]:
        return "cpu"
    if _CALLS is None or len(call) < 5:
        return "asleep"
    futex, sleeps, child_waits, _ = _CALLS
    if call[0] == futex:
        return "lock" if call[4] == "0x0" else "sleep"
    return "sleep" if call[0] in sleeps else "child" if call[0] in child_waits else "io"


def blocked_on(pid: int | str, task: int | None) -> dict[str, int]:
    """What a system call names: a `shared` lock, a `child`, or a pipe it `reads` or `writes`."""
    call = _call(pid, task)
    if _CALLS is None or len(call) < 5:
        return {}
    futex, _, (wait4, waitid), transfers = _CALLS
    first, second = int(call[1], 16) & 0xFFFFFFFF, int(call[2], 16) & 0xFFFFFFFF
    if call[0] == futex:
        return {"shared": not second & _FUTEX_PRIVATE}
    if call[0] == wait4 or (call[0] == waitid and first == os.P_PID):
        child = first if call[0] == wait4 else second
        return {"child": child} if 0 < child < 1 << 31 else {}
    if call[0] not in transfers:
        return {}
    link, writes = f"/proc/{pid}/task/{task}/fd/{first}", call[0] in transfers[1::2]
    inode = _inode(link, "pipe") or (writes and _local_socket(pid, link))
    return {"writes" if writes else "reads": inode} if inode else {}


def awaited_file(pid: int | str, task: int | None) -> tuple[int, bool] | None:
    """The descriptor that a thread reads, and whether it polls, as a socket with a timeout does."""
    call = _call(pid, task)
    if _CALLS is None or len(call) < 5 or call[0] not in (_RECEIVE, _POLL, _CALLS[3][0]):
        return None
    if call[0] != _POLL:
        return int(call[1], 16) & 0xFFFFFFFF, False
    try:
        memory = _open(f"/proc/{pid}/mem", os.O_RDONLY)
        try:
            return int.from_bytes(os.pread(memory, 4, int(call[1], 16)), "little"), True
        finally:
            _close(memory)
    except OSError:
        return None


def _local_socket(pid: int | str, link: str) -> int | None:
    inode = _inode(link, "socket")
    try:
        return inode if inode and f" {inode}\n" in read(f"/proc/{pid}/net/unix") else None
    except OSError:
        return None


def pipes(pid: int | str) -> tuple[set[int], set[int]]:
    """The inodes of the pipes that a process can read, and of those that it can write."""
    readable, writable = set(), set()
    try:
        paths = [f"/proc/{pid}/fd/{number}" for number in listdir(f"/proc/{pid}/fd")]
    except OSError:
        paths = []
    for path in paths:
        inode = _inode(path, "pipe")
        try:
            mode = os.lstat(path).st_mode if inode else 0  # the link's mode is the descriptor's
        except OSError:
            continue
        if inode and mode & 0o400:
            readable.add(inode)
        if inode and mode & 0o200:
            writable.add(inode)
    return readable, writable


def _inode(link: str, kind: str) -> int | None:
    try:
        target = readlink(link)
    except OSError:
        return None
    return int(target[len(kind) + 2 : -1]) if target.startswith(kind + ":[") else None


def process_flags(pid: int | str) -> tuple[bool, bool]:
    """Whether a process is a fork that started no new program; and catches SIGTERM or SIGHUP."""
    try:
        fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        return bool(int(fields[6]) & _PF_FORKNOEXEC), bool(int(fields[31]) & _TERM_OR_HUP)
    except (OSError, IndexError):
        return False, False


def task_name(pid: int | str, task: int) -> str | None:
    try:
        return read(f"/proc/{pid}/task/{task}/comm").rstrip("\n")
    except OSError:
        return None


def turns(pid: int | str, task: int | None) -> str | None:
    """A value that changes whenever the thread gets a processor."""
    try:
        return read(f"/proc/{pid}/task/{task}/schedstat")
    except OSError:
        return None
