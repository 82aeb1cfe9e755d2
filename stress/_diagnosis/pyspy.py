"""Running py-spy, and saying what to do when it fails."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import psutil

from repro._support import InputError
from stress import _probe
from stress._diagnosis.frames import is_users
from stress._diagnosis.model import Dump
from stress._diagnosis.readers import read_py_spy_json

_SECONDS = 30
_ALLOW = (
    "Run this as root (sudo), or on Linux set kernel.yama.ptrace_scope=0, or start the container"
    " with --cap-add SYS_PTRACE; and detach any debugger. `taskgroup-stress exec` needs none of"
    " these."
)
_WRONG_LINES = (
    "Some lines are guessed from the source or left out, so a lock's holder may be missed: py-spy"
    " reads them wrongly from a free-threaded Python 3.14 unless it runs with -X tlbc=0 or"
    " PYTHON_TLBC=0. Fewer are lost if this command runs on that same Python."
)


class Unreadable(Exception):
    """py-spy gave no dump. The message is one line, for the user."""


class NotPython(Unreadable):
    pass


def find() -> str | None:
    """py-spy from our own installation, whose version is known to be new enough, or from PATH."""
    ours = os.pathsep.join([os.path.dirname(sys.executable), sysconfig.get_path("scripts")])
    return shutil.which("py-spy", path=ours) or shutil.which("py-spy")


def dump(pid: int, *, pause: bool = True) -> Dump:
    """The stacks of a process. A `pause` wakes every thread; without one, reading may fail."""
    program = find()
    if program is None:
        raise Unreadable("py-spy was not found: install it with `pip install 'py-spy>=0.4.4'`")
    output = _run(program, pid, pause)
    try:
        found, *_ = read_py_spy_json(json.loads(output))
    except (ValueError, InputError):
        raise Unreadable(f"py-spy found no thread in process {pid}") from None
    return _with_right_lines(found, pid) if _has_thread_local_bytecode(found, pid) else found


def _with_right_lines(found: Dump, pid: int) -> Dump:
    """The first thread runs the original bytecode. py-spy misreads the other threads' copies."""
    stacks, threads = _unwound(pid), []
    for thread in found.threads:
        if not thread.main or _probe.process_flags(pid)[0]:
            theirs = stacks.get(thread.native_id) or stacks.get(pid if thread.main else None, [])
            frames = [replace(frame, line=None) for frame in thread.frames]
            # The unwinder may stop early, at a call from C.
            for index, (frame, (file, line)) in enumerate(zip(thread.frames, theirs, strict=False)):
                if file != frame.file:
                    break
                frames[index] = replace(frame, line=line)
            thread = replace(thread, frames=tuple(frames))
        threads.append(thread)
    lost = any(f.line is None and is_users(f) for thread in threads for f in thread.frames)
    return replace(found, threads=tuple(threads), notes=(_WRONG_LINES,) * lost)


def _unwound(pid: int) -> dict[int | None, list[tuple[str, int]]]:
    """Each thread's files and lines, by Python's own unwinder. It reads only a Python like ours."""
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        return {}
    try:
        unwinder = importlib.import_module("_remote_debugging").RemoteUnwinder
        stacks = unwinder(pid, all_threads=True).get_stack_trace()
        return {t.thread_id: [(f.filename, f.lineno) for f in t.frame_info] for t in stacks}
    except Exception:  # the module is private, and changes between releases
        return {}


def _run(program: str, pid: int, pause: bool) -> str:
    # One variable that it cannot decode fails the whole dump.
    for options in (["--locals"], []) if pause else (["--locals", "--nonblocking"],):
        try:
            done = subprocess.run(
                [program, "dump", "--json", *options, "--pid", str(pid)],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unreadable(f"py-spy could not read process {pid}: {error}") from None
        if done.returncode == 0:
            return done.stdout
        message = " ".join(done.stderr.partition("Stack backtrace")[0].split())
        if re.search(r"(?i)permission denied|not permitted|EPERM|requires root", message):
            raise Unreadable(f"py-spy may not attach to process {pid}. {_ALLOW}")
        if not looks_like_python(pid):
            raise NotPython(f"process {pid} is not running Python")
    raise Unreadable(f"py-spy (0.4.4 or newer is needed) could not read process {pid}: {message}")


def _binaries(pid: int) -> str:
    """Text that holds the paths of a process's executable and libraries, each at a line's end."""
    try:
        maps = Path(f"/proc/{pid}/maps")
        mapped = maps.read_text("utf-8", "replace") if maps.exists() else ""
        return f"{psutil.Process(pid).exe()}\n{mapped}"
    except (psutil.Error, OSError):
        return ""


def looks_like_python(pid: int) -> bool:
    return bool(re.search(r"(?im)python[^/\\]*$", _binaries(pid)))


def _has_thread_local_bytecode(found: Dump, pid: int) -> bool:
    # The executable may lack the "t" that its library's folder has.
    files = {frame.file for thread in found.threads for frame in thread.frames}
    if not re.search(r"python-?3\.?(?:1[4-9]|[2-9]\d)t", " ".join([_binaries(pid), *files])):
        return False
    try:
        process = psutil.Process(pid)
        option = re.search(r"-X ?tlbc=(\d)", " ".join(process.cmdline()))
        return (option[1] if option else process.environ().get("PYTHON_TLBC")) != "0"
    except psutil.Error:
        return True
