"""`py-spy dump --json`, with or without `--locals`."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from repro._support import from_json
from stress._diagnosis.frames import where
from stress._diagnosis.model import Dump, DumpFrame, LocalVariable, Thread


@dataclass(frozen=True)
class _Local:
    name: str
    addr: int | None = None
    repr: str | None = None


@dataclass(frozen=True)
class _Frame:
    name: str
    filename: str
    line: int | None = None
    locals: tuple[_Local, ...] | None = None


@dataclass(frozen=True)
class _Thread:
    thread_id: int
    frames: tuple[_Frame, ...]
    pid: int | None = None
    thread_name: str | None = None
    os_thread_id: int | None = None
    active: bool | None = None


def recognises(document: object) -> bool:
    return isinstance(document, list) and any(
        isinstance(item, dict) and "thread_id" in item and "frames" in item for item in document
    )


def read_py_spy_json(document: list[object]) -> list[Dump]:
    processes = defaultdict(list)
    for index, item in enumerate(document):
        raw = from_json(_Thread, item, "the dump", f"thread[{index}]")
        frames = tuple(
            DumpFrame(
                frame.name,
                frame.filename,
                frame.line or None,
                tuple(local(v.name, v.repr, v.addr) for v in frame.locals or ()),
            )
            for frame in raw.frames
        )
        main = raw.thread_name == "MainThread" or raw.os_thread_id == raw.pid is not None
        activity = {True: "cpu", False: "asleep", None: None}[raw.active]
        processes[raw.pid].append(
            Thread(
                raw.thread_id, frames, raw.thread_name, raw.os_thread_id, main, activity=activity
            )
        )
    return [finish(Dump("py-spy", tuple(threads), pid)) for pid, threads in processes.items()]


def local(name: str, value: str | None, addr: int | None = None) -> LocalVariable:
    shown = re.fullmatch(r"<([\w.]+) at (0x[0-9a-f]+)>", value or "")
    if shown is None:
        return LocalVariable(name, addr, None, value)
    return LocalVariable(name, addr or int(shown[2], 16), shown[1], value)


def finish(dump: Dump) -> Dump:
    """Drop C frames and the probe's thread, and note each timeout, whose value is not saved."""
    finished = []
    for thread in dump.threads:
        frames = tuple(frame for frame in thread.frames if not _NATIVE.search(frame.file))
        timed = None
        if frames and where(frames[0])[0] in ("threading", "selectors"):
            timeout = frames[0].local("timeout")
            if timeout and timeout.value:
                timed = timeout.value not in ("None", "-1")
        finished.append(replace(thread, frames=frames, timed=timed))
    return replace(dump, threads=tuple(t for t in finished if not _is_probe(t)))


_NATIVE = re.compile(r"\.(?:so[.\d]*|dylib|dll|pyd|[chS]|cc|cpp|rs)$|(?:^|/)python[\d.]*t?$")


def _is_probe(thread: Thread) -> bool:
    return any(
        frame.function.endswith("_serve") and re.search(r"_probe[/\\]agent\.py$", frame.file)
        for frame in thread.frames[-1:]
    )
