"""Looking at running processes: through the probe, py-spy and the kernel."""

import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil

from repro._support import InputError
from stress._diagnosis import pyspy
from stress._diagnosis.causes import Process
from stress._diagnosis.evidence import from_probe
from stress._diagnosis.model import Dump, DumpFrame, Thread
from stress._diagnosis.python_status import is_parked
from stress._diagnosis.report import Diagnosis
from stress._diagnosis.statements import with_statements
from stress._diagnosis.status import State
from stress._probe import THREAD_NAME, ask, kernel
from stress._probe.client import DIRECTORY_VARIABLE

Directory = str | os.PathLike[str]

_MAX_PROCESSES = 64
_WATCH_SECONDS = 0.2
_QUICK_SECONDS = 2.0


def examine(
    pids: Iterable[int], directory: Directory | None = None, *, py_spy: bool = True
) -> Diagnosis:
    """Diagnose live processes together. `directory` is the one that their probes were armed with.

    Usually blocks for under half a second, and py-spy pauses each process for a moment. Processes
    that have ended, or cannot be read, are no error.
    """
    pids = list(pids)
    answers = ask(pids, directory, 5.0 if py_spy else _QUICK_SECONDS) if directory else {}

    def look(pid: int) -> Dump | None:
        answer = answers.get(pid)
        probed = from_probe(answer) if answer else None
        notes = []
        if pid in answers and not answer:
            notes.append(f"The probe in process {pid} did not answer; C code may hold the GIL.")
        stopped = _is_stopped(pid)  # py-spy cannot pause it again
        if stopped:
            notes.append(f"Process {pid} is stopped, by a signal or a debugger: resume it.")
        try:
            if stopped or not py_spy:
                dump = probed or _from_system(pid)
            else:
                dump = _with_locals(probed, pyspy.dump(pid)) if probed else _from_outside(pid)
        except pyspy.Unreadable as error:
            dump = probed or _from_system(pid)
            if pid in answers or not isinstance(error, pyspy.NotPython):
                notes.append(str(error))
        return dump and replace(dump, notes=(*dump.notes, *notes))

    with ThreadPoolExecutor(8) as pool:
        dumps = [dump for dump in pool.map(look, pids) if dump]
    return Diagnosis(dumps or [Dump("system", (), notes=("The process had ended.",))])


def all_blocked(pids: Iterable[int], directory: Directory) -> bool | None:
    """Whether every thread waits with no timeout, by the probe alone. None if no probe answered."""
    pids = list(pids)
    turns = {(pid, task): kernel.turns(pid, task) for pid in pids for task in kernel.tasks(pid)}
    answers = ask(pids, directory, _QUICK_SECONDS)
    if not any(answers.values()):
        return None
    dumps = (from_probe(a) if (a := answers.get(pid)) else _from_system(pid) for pid in pids)
    someone_waits = False
    for dump in filter(None, dumps):
        if dump.native_busy:
            return False
        for s in Process(dump).stances:
            waits = s.state is State.WAITING or (s.state is State.CHILD and len(pids) > 1)
            if s.state is not State.IDLE and (s.timed or not waits):
                return False
            someone_waits = someone_waits or s.state is State.WAITING
            # The processes answer at different moments, and work may have passed between them.
            key = dump.pid or 0, s.thread.native_id or 0
            if len(pids) > 1 and not is_parked(s.thread) and turns.get(key) != kernel.turns(*key):
                return False
    return someone_waits


def examine_tree(pid: int) -> Diagnosis:
    """Diagnose a process and its descendants for the user, who is told if none can be read."""
    try:
        root = psutil.Process(pid)
        if root.status() == psutil.STATUS_ZOMBIE:
            raise InputError(f"process {pid} has ended")
        tree = [pid, *(child.pid for child in root.children(recursive=True))]
    except (psutil.NoSuchProcess, OverflowError):
        hint = f"; for the file, write ./{pid}" if os.path.isfile(str(pid)) else ""
        raise InputError(f"no such process: {pid}{hint}") from None
    except psutil.AccessDenied:
        tree = [pid]
    try:
        directory = root.environ().get(DIRECTORY_VARIABLE)
    except psutil.Error:
        directory = None
    # Asking writes to the folder, so do not let another user's process choose it.
    if directory and not _is_ours(directory):
        directory = None
    diagnosis = examine([p for p in tree if p != os.getpid()][:_MAX_PROCESSES], directory)
    if all(dump.source == "system" for dump in diagnosis.dumps):
        raise InputError(" ".join(diagnosis.notes[:2]) or f"process {pid} is not running Python")
    return diagnosis


def _is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    except psutil.Error:
        return False


def _is_ours(directory: str) -> bool:
    try:
        return not hasattr(os, "geteuid") or os.stat(directory).st_uid == os.geteuid()
    except OSError:
        return False


def _watch(pid: int, seconds: float) -> dict[int | None, tuple[str | None, bool]]:
    """What each native thread is doing, and whether it ran in the meantime."""
    before = {task: kernel.turns(pid, task) for task in kernel.tasks(pid)}
    time.sleep(seconds)
    return {
        task: (kernel.activity(pid, task), kernel.turns(pid, task) != before.get(task))
        for task in kernel.tasks(pid)
        if kernel.name(pid, task) != THREAD_NAME
    }


def _from_outside(pid: int) -> Dump:
    seen = _watch(pid, _WATCH_SECONDS)  # before py-spy, whose pause wakes every thread
    dump = with_statements(pyspy.dump(pid))
    threads = []
    for thread in dump.threads:
        activity, moved = seen.pop(thread.native_id, (None, bool(seen) and bool(thread.native_id)))
        threads.append(replace(thread, activity=activity or thread.activity, moved=moved))
    busy = any(activity == "cpu" for activity, _ in seen.values())
    return replace(dump, threads=tuple(threads), native_busy=busy)


def _from_system(pid: int) -> Dump | None:
    """A process whose stacks are closed to us: only what the kernel says of its threads."""
    try:
        process = psutil.Process(pid)
        name, status = process.name(), process.status()
    except psutil.Error:
        return None
    if status == psutil.STATUS_ZOMBIE:
        return None
    seen = _watch(pid, 0.02) or {pid: ("cpu" if status == psutil.STATUS_RUNNING else None, False)}
    threads = [
        Thread(task or 0, (), f"{name}[{task}]", task, task == pid, activity=activity, moved=moved)
        for task, (activity, moved) in seen.items()
    ]
    return Dump("system", tuple(threads), pid)


def _with_locals(probed: Dump, spied: Dump) -> Dump:
    """The probe's picture, with py-spy's variables wherever the two saw the same stack."""
    stacks = {thread.id: thread.frames for thread in spied.threads}

    def merged(ours: Sequence[DumpFrame], theirs: Sequence[DumpFrame]) -> tuple[DumpFrame, ...]:
        if not ours:  # the probe does not read a running thread when there is no GIL
            return tuple(theirs)
        if [frame.file for frame in ours] != [frame.file for frame in theirs]:
            return tuple(ours)
        return tuple(replace(a, locals=b.locals) for a, b in zip(ours, theirs, strict=True))

    threads = (replace(t, frames=merged(t.frames, stacks.get(t.id, ()))) for t in probed.threads)
    return replace(probed, threads=tuple(threads))
