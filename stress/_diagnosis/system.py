"""What the operating system says of live processes: who moved, and who waits on which pipe."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import psutil

from stress import _probe
from stress._diagnosis.frames import qualified, where
from stress._diagnosis.libraries import CLIENTS, LOOP_RUNNERS
from stress._diagnosis.model import Dump, Thread

_MAX_PROCESSES = 64


class SystemView:
    """The kernel's view of some processes, over the time in which their stacks are read.

    Stacks are read at different moments, and work may pass between two threads in the meantime.
    So a thread counts as waiting only if it got no processor from `__init__` until `finish`.
    """

    def __init__(self, pids: Sequence[int]) -> None:
        self._turns = {pid: {t: _probe.turns(pid, t) for t in _probe.tasks(pid)} for pid in pids}
        self._threads: dict[int, dict[int | None, dict[str, Any]]] = {}
        self._parents = {pid: _parent(pid) for pid in pids}
        # Now, since py-spy will be a child of ours, with pipes of its own.
        self._children = _children(self._parents)
        self._pipes = {pid: _probe.pipes(pid) for pid in pids}
        outsiders = {os.getpid(), *filter(None, self._parents.values())}.difference(pids)
        ends = [_probe.pipes(pid) for pid in outsiders]
        self._read_outside = set[int]().union(*(readable for readable, _ in ends))
        self._written_outside = set[int]().union(*(writable for _, writable in ends))

    def finish(self) -> None:
        for pid, before in self._turns.items():
            self._threads[pid] = {
                task: {
                    **_probe.blocked_on(pid, task),
                    "activity": _probe.activity(pid, task),
                    "moved": task not in before or _probe.turns(pid, task) != before[task],
                }
                for task in _probe.tasks(pid)
                if _probe.task_name(pid, task) != _probe.THREAD_NAME
            }

    def complete(self, dump: Dump, pid: int) -> Dump:
        """A process's dump with the kernel's facts added."""
        unmatched = dict(self._threads[pid])
        threads = []
        for thread in dump.threads:
            # After a fork, the interpreter may still have the parent's number for its thread.
            task = pid if thread.main and thread.native_id not in unmatched else thread.native_id
            ended = bool(self._threads[pid]) and bool(task)
            seen = unmatched.pop(task, {"moved": ended})
            if dump.source == "probe" and seen.get("activity") is not None:
                seen = {**seen, "activity": thread.activity, "moved": thread.moved or seen["moved"]}
            is_reader = pid == os.getpid() and thread.id == threading.get_ident()
            threads.append(thread if is_reader else replace(thread, **seen))
        if dump.source != "probe":
            native = [seen["activity"] for seen in unmatched.values()]
            alive = "sleep" in native or "io" in native
            dump = replace(dump, native_busy="cpu" in native, native_alive=alive)
        forked, handles_signals = _probe.process_flags(pid)
        readable, writable = self._pipes[pid]
        is_exiting = any(where(f)[1] == "_shutdown" for t in threads for f in t.frames[-1:])
        return replace(
            dump,
            threads=tuple(_with_own_requests(threads, pid)),
            parent=self._parents[pid],
            children=self._children[pid],
            forked=forked,
            handles_signals=dump.handles_signals or handles_signals,
            readable=tuple(sorted(readable - self._read_outside)),
            writable=tuple(sorted(writable - self._written_outside)),
            listens=is_exiting and any(s.laddr and not s.raddr for s in _sockets(pid, "all")),
        )

    def stackless(self, pid: int) -> Dump | None:
        """A process whose stacks are closed to us, or None if it has ended."""
        try:
            process = psutil.Process(pid)
            name, status = process.name(), process.status()
        except psutil.Error:
            return None
        if status == psutil.STATUS_ZOMBIE:
            return None
        activity = "cpu" if status == psutil.STATUS_RUNNING else None
        threads = (
            Thread(task or 0, (), f"{name}[{task}]", task, task == pid, activity=activity)
            for task in self._threads[pid] or [pid]
        )
        return Dump("system", tuple(threads), pid)


def is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    except psutil.Error:
        return False


def tree_of(pid: int) -> list[int]:
    """A process and its descendants, as many as are examined together."""
    return [pid, *_descendants(pid)][:_MAX_PROCESSES]


def script_of(pid: int) -> str | None:
    """The file that a Python process was started with."""
    try:
        process = psutil.Process(pid)
        scripts = [word for word in process.cmdline() if word.endswith(".py")]
        return os.path.join(process.cwd(), scripts[0]) if scripts else None
    except psutil.Error:
        return None


def _parent(pid: int) -> int | None:
    try:
        return psutil.Process(pid).ppid()
    except psutil.Error:
        return None


def _children(parents: Mapping[int, int | None]) -> dict[int, tuple[int, ...]]:
    """The living children of each of some processes, whose own parents are given."""
    found: dict[int, list[int]] = {pid: [] for pid in parents}
    for root in (pid for pid, parent in parents.items() if parent not in parents):
        for pid in _descendants(root):
            if (parent := _parent(pid)) in found and _probe.task_state(pid, pid) != "Z":
                found[parent].append(pid)
    return {pid: tuple(children) for pid, children in found.items()}


def _descendants(pid: int) -> list[int]:
    try:
        if pid == os.getpid() and hasattr(os, "waitid"):
            # Listing children is slow, so first ask whether there are any. This reaps none.
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return [process.pid for process in psutil.Process(pid).children(recursive=True)]
    except (ChildProcessError, psutil.Error):
        return []


def _with_own_requests(threads: list[Thread], pid: int) -> Iterator[Thread]:
    """Mark the threads that wait for a reply from a port on which their own process listens."""
    awaited = {t.id: _probe.awaited_file(pid, t.native_id) for t in filter(_is_client, threads)}
    sockets = _sockets(pid, "tcp") if any(awaited.values()) else []
    ports = {s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN}
    own = {s.fd for s in sockets if s.raddr and s.raddr.ip == s.laddr.ip and s.raddr.port in ports}
    for thread in threads:
        descriptor, timed = awaited.get(thread.id) or (None, False)
        yield replace(thread, calls_itself=True, timed=timed) if descriptor in own else thread


def _is_client(thread: Thread) -> bool:
    calls = set(map(qualified, thread.frames))
    blocks_loop = calls & LOOP_RUNNERS and ("selectors", "select") not in calls
    return bool(blocks_loop or calls & CLIENTS)


def _sockets(pid: int, kind: Literal["all", "tcp"]) -> list[Any]:
    try:
        process = psutil.Process(pid)
        sockets = getattr(process, "net_connections", None) or process.connections  # psutil 5
        return list(sockets(kind))
    except psutil.Error:
        return []
