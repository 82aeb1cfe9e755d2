"""gdb's `thread apply all bt`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stress._diagnosis.model import Dump, DumpFrame, Thread
from stress._diagnosis.readers.text import MAX_LINE

_THREAD = re.compile(r"\bThread (\d{1,9})(?:\.(\d{1,9}))? \((?:Thread|LWP|process) .*\):\s*$")
_FRAME = re.compile(r"(?<![\w#])#(\d{1,6})\s+(?:0x[0-9a-f]+ in )?(\S.*)")
_PLACE = re.compile(r"(?:^|\s)(?:at (\S+):(\d{1,9})|from (\S+))\s*$")
_ARGUMENTS = re.compile(r" \((?:\)\s*$|\w+=|\.\.\.\)|$)")
_PYTHON = (
    "These are the interpreter's C frames. `py-spy dump` shows the Python ones, and tells more."
)


def read(lines: list[str]) -> Iterator[Dump]:
    stacks: dict[int, list[DumpFrame]] = {}
    frames: list[DumpFrame] | None = None
    hashes = 0  # in the log's prefix, which may look like a frame's number
    for line in lines:
        line = line[:MAX_LINE]
        if "Thread " in line and len(line) < 500 and (found := _THREAD.search(line)):
            number = int(found[2] or found[1])
            if number in stacks:
                yield _dump(stacks)
                stacks = {}
            frames = stacks[number] = []
            hashes = line.count("#", 0, found.start())
        elif frames is None:
            continue
        elif found := _FRAME.search(line.split("#", hashes)[-1]):
            if int(found[1]) < len(frames) or not (" (" in found[2] or "0x" in found[0]):
                continue  # someone else's output
            call = _PLACE.sub("", found[2])
            frames.append(_placed(DumpFrame(_ARGUMENTS.split(call)[0].strip(), ""), line))
        elif frames and not frames[-1].file:  # gdb wraps a long frame to the terminal's width
            frames[-1] = _placed(frames[-1], line)
    yield _dump(stacks)


def _placed(frame: DumpFrame, line: str) -> DumpFrame:
    place = _PLACE.search(line)
    if place is None:
        return frame
    return replace(frame, file=place[1] or place[3], line=int(place[2]) if place[2] else None)


def _dump(stacks: dict[int, list[DumpFrame]]) -> Dump:
    threads = tuple(
        Thread(number, tuple(frames), f"thread {number}", main=number == 1)
        for number, frames in stacks.items()
    )
    python = any("_PyEval_" in frame.function for frames in stacks.values() for frame in frames)
    return Dump("gdb", threads, notes=(_PYTHON,) if python else ())
