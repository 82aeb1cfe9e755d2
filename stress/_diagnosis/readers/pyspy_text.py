"""`py-spy dump`, with or without `--locals`, `--native` and `--subprocesses`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stress._diagnosis.model import Dump, DumpFrame, Thread
from stress._diagnosis.readers.pyspy_json import finish, local

_MAX_LINE = 2000
_PROCESS = re.compile(r"(?<!Parent )\bProcess (\d{1,10}): ")
_THREAD = re.compile(
    r'\bThread (0x[0-9A-Fa-f]{1,16}|\d{1,20}) \((idle|active|active\+gil|gil)\)(?:: ["“](.*)["”])?'
)
_FRAME = re.compile(r"(?<![\w.<>])([\w.<>]+) \(([^()]*(?:\([^()]*\)[^()]*)*?)(?::(\d{1,9}))\)\s*$")
_LOCAL = re.compile(r"\b(\w+): (<[\w.]+ at 0x[0-9a-f]+>|None|-?[\d.]+)\s*$")


def read(lines: list[str]) -> Iterator[Dump]:
    pid: int | None = None
    threads: dict[int, tuple[Thread, list[DumpFrame]]] = {}
    frames: list[DumpFrame] | None = None  # of the thread being read
    prefix_words = 0
    command: list[str] = []

    def dump() -> Dump:
        return finish(pid, [replace(t, frames=tuple(f)) for t, f in threads.values()])

    for line in lines:
        if len(line) > _MAX_LINE:
            continue
        if "Process " in line and (found := _PROCESS.search(line)):
            yield dump()
            pid, threads, frames = int(found[1]), {}, None
            command = line[found.end() :].split()
        elif "Thread " in line and (found := _THREAD.search(line)):
            ident = int(found[1], 16 if found[1].startswith("0x") else 10)
            if ident in threads:
                yield dump()
                threads = {}
            main = found[3] == "MainThread" or ident == pid
            activity = "asleep" if found[2] in ("idle", "gil") else "cpu"
            frames = []
            threads[ident] = Thread(ident, (), found[3], main=main, activity=activity), frames
            prefix_words = len(line[: found.start()].split())
        elif frames is not None and (found := _FRAME.search(line) or _LOCAL.search(line)):
            # Other output has words of its own after the log's prefix.
            if len(line[: found.start()].split()) > prefix_words:
                continue
            if found.re is _FRAME:
                # py-spy shortens paths, but the command line may have the script's in full.
                script = (arg for arg in command[1:] if arg.endswith("/" + found[2]))
                frames.append(DumpFrame(found[1], next(script, found[2]), int(found[3]) or None))
            elif frames:
                variables = (*frames[-1].locals[:100], local(found[1], found[2]))
                frames[-1] = replace(frames[-1], locals=variables)
    yield dump()
