"""The standard library's `faulthandler`, which pytest's `faulthandler_timeout` also uses."""

import re
from collections.abc import Iterator

from stress._diagnosis.frames import where
from stress._diagnosis.model import Dump, DumpFrame, Thread
from stress._diagnosis.readers.pyspy_json import is_probe
from stress._diagnosis.readers.text import MAX_LINE

_THREAD = re.compile(
    r"(?:(?:Current thread|Thread) 0x([0-9a-fA-F]{1,16})(?: \[(.{0,80})\])?|Stack)"
    r" \(most recent call first\)"
)
_FRAME = re.compile(r'File ["“](.{1,1000})["”], line (\d{1,9}|\?\?\?) in (\S+)')
_KERNEL_NAME_LENGTH = 15
_ONE_THREAD = "The dump shows one thread only: ask faulthandler for all_threads=True."
_CUT = "faulthandler stops at 100 threads and 100 frames, so part of the picture is missing."


def read(lines: list[str]) -> Iterator[Dump]:
    stacks: dict[int, tuple[str | None, list[DumpFrame]]] = {}
    frames: list[DumpFrame] | None = None
    for line in lines:
        if "most recent call first" in line and (found := _THREAD.search(line[:MAX_LINE])):
            ident = int(found[1] or "0", 16)
            if ident in stacks:
                yield _dump(stacks)
                stacks = {}
            frames = []
            stacks[ident] = found[2], frames
        elif "Timeout (" in line or "Fatal Python error" in line:
            yield _dump(stacks)
            stacks, frames = {}, None
        elif frames is not None and "File " in line and (found := _FRAME.search(line[:MAX_LINE])):
            frames.append(
                DumpFrame(found[3], found[1], int(found[2]) if found[2] != "???" else None)
            )
    yield _dump(stacks)


def _dump(stacks: dict[int, tuple[str | None, list[DumpFrame]]]) -> Dump:
    threads = []
    last = next(reversed(stacks), None)
    for ident, (name, frames) in stacks.items():
        # The oldest thread comes last.
        main = ident == last and all(where(f) != ("threading", "_bootstrap") for f in frames[-1:])
        # From 3.14 the kernel's name is shown. One that fills its field was probably cut short.
        whole = name is not None and len(name) < _KERNEL_NAME_LENGTH and not main
        threads.append(Thread(ident, tuple(frames), name if whole else None, main=main))
    notes = [_ONE_THREAD] if 0 in stacks else []
    if len(threads) >= 100 or any(len(thread.frames) >= 100 for thread in threads):
        notes.append(_CUT)
    return Dump("faulthandler", tuple(t for t in threads if not is_probe(t)), notes=tuple(notes))
