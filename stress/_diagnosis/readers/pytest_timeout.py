"""pytest-timeout's output. Its signal method leaves the main thread to pytest's own traceback."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from stress._diagnosis.model import Dump, DumpFrame, Thread
from stress._diagnosis.readers.pyspy_json import is_probe
from stress._diagnosis.statements import guess

_MAX_LINE = 2000
_STACK = re.compile(r"~ Stack of (.*) \((\d{1,20})\) ~")
_FRAME = re.compile(r'File ["“](.+)["”], line (\d{1,9}), in (\S+)')
_EDGE = re.compile(r"\+ Timeout \+")
_TEST = re.compile(r"__ \S.* __")
_DEF = re.compile(r"\bdef (\w+)\(")
_ENTRY = re.compile(r"(?<![^\s\]|>])([^\s\]|>]+\.py):(\d{1,9}):(?: in (\S+)| Failed)?\s*$")
_FAILED = re.compile(r"\bE +Failed: Timeout ")


@dataclass
class _Stack:
    name: str
    frames: list[DumpFrame] = field(default_factory=list)  # outermost first
    statement: str | None = None  # the source of the last frame

    def thread(self, ident: int) -> Thread:
        statement = self.statement and (guess(self.statement) or "other")
        frames = tuple(reversed(self.frames))
        return Thread(ident, frames, self.name, main=self.name == "MainThread", statement=statement)


def read(lines: list[str]) -> Iterator[Dump]:
    """Only the last timeout: threads that an earlier test left stuck are in that one too."""
    lines = [line for line in lines if len(line) <= _MAX_LINE]
    threads = [t for i, stack in _stacks(lines).items() if not is_probe(t := stack.thread(i))]
    if not any(thread.main for thread in threads) and (main := _failure(lines)):
        threads.append(main.thread(0))
    yield Dump("pytest-timeout", tuple(threads))


def _stacks(lines: list[str]) -> dict[int, _Stack]:
    stacks: dict[int, _Stack] = {}
    stack = None
    for line in lines:
        if "Stack of" in line and (found := _STACK.search(line)):
            if stack is None or int(found[2]) in stacks:
                stacks = {}
            stack = stacks[int(found[2])] = _Stack(found[1])
        elif stack is None:
            continue
        elif _EDGE.search(line):
            stack = None
        elif found := _FRAME.search(line):
            stack.frames.append(DumpFrame(found[3], found[1], int(found[2])))
            stack.statement = None
        elif stack.statement is None and line.strip():
            stack.statement = line
    return stacks


def _failure(lines: list[str]) -> _Stack | None:
    """The traceback of the last test that failed with a timeout, in the long or the short style."""
    ends = [i for i, line in enumerate(lines) if "Failed: Timeout" in line and _FAILED.search(line)]
    if not ends:
        return None
    end = ends[-1]
    start = next((i for i in range(end, -1, -1) if _TEST.search(lines[i])), max(end - 500, 0))
    stack = _Stack("MainThread")
    function = None  # a long entry shows its function's source first, and its place last
    for line in lines[start:end]:
        if found := _ENTRY.search(line):
            stack.frames.append(DumpFrame(found[3] or function or "?", found[1], int(found[2])))
            function = None
        elif function is None and (found := _DEF.search(line)):
            function = found[1]
        elif re.search(r"\w", line):
            stack.statement = line
    for line in lines[end + 1 : end + 6]:
        if (found := _ENTRY.search(line)) and not found[3]:
            stack.frames.append(DumpFrame(function or "?", found[1], int(found[2])))
            break
    return stack if stack.frames else None
