"""Looking at running processes: through the probe, py-spy and the kernel."""

import concurrent.futures
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import FrameType

import psutil

from repro._support import InputError
from stress._diagnosis import pyspy
from stress._diagnosis.details import DetailedDiagnosis
from stress._diagnosis.evidence import from_probe
from stress._diagnosis.model import Dump, DumpFrame
from stress._diagnosis.source import with_source
from stress._diagnosis.system import SystemView, is_stopped, script_of, tree_of
from stress._probe import DIRECTORY_VARIABLE, activity, ask, blocked_on, take, tasks

Directory = str | os.PathLike[str]

_STILL_SECONDS = 0.1  # for which a thread must not run, to count as waiting
_QUICK_SECONDS = 2.0


def examine(
    pids: Iterable[int], directory: Directory | None = None, *, py_spy: bool = True
) -> DetailedDiagnosis:
    """Diagnose live processes together. `directory` is the one that their probes were armed with.

    Usually blocks for under half a second. Processes that have ended, or cannot be read, are no
    error.
    """
    return DetailedDiagnosis(_dumps(list(pids), directory, py_spy))


def _dumps(pids: Sequence[int], directory: Directory | None, py_spy: bool) -> list[Dump]:
    look = _Look(pids)
    answers = ask(pids, directory, 5.0 if py_spy else _QUICK_SECONDS) if directory else {}
    for pid, answer in answers.items():
        if answer:
            look.probed[pid] = from_probe(answer)
        else:
            look.note(pid, f"The probe in process {pid} did not answer; C code may hold the GIL.")
    if py_spy:
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            return look.finish(pids, pool.map, _STILL_SECONDS)
    return look.finish([], map, 0)


def dump_tree(pid: int) -> list[Dump]:
    """Read a process and its descendants for the user, who is told if none can be read."""
    try:
        root = psutil.Process(pid)
        if root.status() == psutil.STATUS_ZOMBIE:
            raise InputError(f"process {pid} has ended")
    except (psutil.NoSuchProcess, OverflowError, ValueError):
        hint = f"; for the file, write ./{pid}" if os.path.isfile(str(pid)) else ""
        raise InputError(f"no such process: {pid}{hint}") from None
    try:
        directory = root.environ().get(DIRECTORY_VARIABLE)
    except psutil.Error:
        directory = None
    # Asking writes to the folder, so do not let another user's process choose it.
    if directory and not _is_ours(directory):
        directory = None
    dumps = _dumps([p for p in tree_of(pid) if p != os.getpid()], directory, py_spy=True)
    if all(dump.source == "system" for dump in dumps):
        notes = [note for dump in dumps for note in dump.notes]
        raise InputError(" ".join(notes[:2]) or f"process {pid} is not running Python")
    return dumps


def dump_self(caller: FrameType | None, *, py_spy: bool = True) -> list[Dump]:
    """Read this process and its descendants. `caller` is the frame that asks, if it counts.

    It starts no thread, since a Python that is exiting allows none.
    """
    own, *descendants = pids = tree_of(os.getpid())
    look = _Look(pids)
    interrupted = _interrupted_frame(caller)
    look.probed[own] = from_probe(take(interrupted or caller, interrupted=bool(interrupted)))
    # py-spy is a child of ours, which a thread that waits for any child would get for its own.
    calls = ((activity(own, task), blocked_on(own, task)) for task in tasks(own))
    # On any other process it would end at once, and that SIGCHLD can wake a thread that waits.
    pythons = list(filter(pyspy.looks_like_python, descendants)) if py_spy else []
    py_spy = bool(pythons) and ("child", {}) not in calls
    return look.finish(pythons if py_spy else [], map, _STILL_SECONDS, may_pause=False)


def _interrupted_frame(frame: FrameType | None) -> FrameType | None:
    """Where the main thread stood, if `frame` runs in a signal handler."""
    if frame is None or threading.get_ident() != threading.main_thread().ident:
        return None
    handlers = {getattr(signal.getsignal(n), "__code__", None) for n in signal.valid_signals()}
    while frame is not None and frame.f_code not in handlers:
        frame = frame.f_back
    return frame.f_back if frame else None


class _Look:
    """One reading of some processes. Each process's entries are written by one thread."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._pids = pids
        self._system = SystemView(pids)
        self._began = time.monotonic()
        self.probed: dict[int, Dump] = {}
        self._spied: dict[int, Dump] = {}
        self._notes: dict[int, list[str]] = {pid: [] for pid in pids}

    def note(self, pid: int, text: str) -> None:
        self._notes[pid].append(text)

    def finish(
        self,
        to_spy: Sequence[int],
        each: Callable[..., Iterable[str | None]],
        seconds: float,
        *,
        may_pause: bool = True,
    ) -> list[Dump]:
        """Read `to_spy` with py-spy, through the map `each`, and watch all for `seconds`."""
        for pid in filter(is_stopped, self._pids):
            self.note(pid, f"Process {pid} is stopped, by a signal or a debugger: resume it.")
        errors = dict(zip(to_spy, each(self._spy, to_spy), strict=True))
        time.sleep(max(0, self._began + seconds - time.monotonic()))
        self._system.finish()
        # Only now, since a pause wakes every thread. A stopped process cannot be paused again.
        again = [pid for pid in errors if errors[pid] and may_pause and not is_stopped(pid)]
        errors.update(zip(again, each(lambda pid: self._spy(pid, pause=True), again), strict=True))
        for pid, error in errors.items():
            if error:
                self.note(pid, error)
        dumps = list(filter(None, map(self._dump, self._pids)))
        return dumps or [Dump("system", (), notes=("The process had ended.",))]

    def _spy(self, pid: int, pause: bool = False) -> str | None:
        """Why py-spy failed, if it did. A process that is not Python is no failure."""
        try:
            self._spied[pid] = pyspy.dump(pid, pause=pause)
        except pyspy.NotPython:
            pass
        except pyspy.Unreadable as error:
            return str(error)
        return None

    def _dump(self, pid: int) -> Dump | None:
        probed, spied = self.probed.get(pid), self._spied.get(pid)
        dump = _with_locals(probed, spied) if probed and spied else probed or spied
        if (dump := dump or self._system.stackless(pid)) is None:
            return None
        dump = replace(self._system.complete(dump, pid), notes=(*dump.notes, *self._notes[pid]))
        return dump if dump.source == "system" else with_source(dump, script_of(pid))


def _is_ours(directory: str) -> bool:
    try:
        return not hasattr(os, "geteuid") or os.stat(directory).st_uid == os.geteuid()
    except OSError:
        return False


def _with_locals(probed: Dump, spied: Dump) -> Dump:
    """The probe's picture, with py-spy's variables wherever the two saw the same stack."""
    stacks: Mapping[int, Sequence[DumpFrame]] = {t.id: t.frames for t in spied.threads}

    def merged(ours: Sequence[DumpFrame], theirs: Sequence[DumpFrame]) -> tuple[DumpFrame, ...]:
        if not ours:  # the probe does not read a running thread when there is no GIL
            return tuple(theirs)
        if [frame.file for frame in ours] != [frame.file for frame in theirs]:
            return tuple(ours)
        return tuple(
            replace(a, locals=(*a.locals, *(v for v in b.locals if not a.local(v.name))))
            for a, b in zip(ours, theirs, strict=True)
        )

    threads = (replace(t, frames=merged(t.frames, stacks.get(t.id, ()))) for t in probed.threads)
    return replace(probed, threads=tuple(threads))
