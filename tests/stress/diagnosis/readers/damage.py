"""What happens to a dump on its way into a bug report, and a sweep over all of it.

    python -m tests.stress.diagnosis.readers.damage [FILE...]

The sweep tries every width and every cut, of the samples or of your own files, and prints each
case that changes the answer without saying so.
"""

import re
import sys
import textwrap
from pathlib import Path

from repro._support import InputError
from stress._diagnosis import DetailedDiagnosis
from stress._diagnosis.readers import read

SAMPLES = Path(__file__).with_name("samples")
TEXT_DUMPS = sorted([*SAMPLES.iterdir(), *SAMPLES.parents[1].glob("dumps/*.txt")])
_FRAME = re.compile(r'\s*(?:(?:\(\w+\) )?File:? "|#\d+ |\S+ \(\S+:\d+\)$)')


def diagnose(data):
    return DetailedDiagnosis(read(data if isinstance(data, bytes) else data.encode()))


def answer(text):
    """The cause, whether the dump is whole, and where each thread stands."""
    found = diagnose(text)
    places = sorted(
        (thread.main, [(frame.function, frame.line or 0) for frame in thread.frames])
        for dump in found.dumps
        for thread in dump.threads
    )
    return found.cause, any(dump.incomplete for dump in found.dumps), places


def folded(text, width=80):
    lines = text.splitlines()
    return "".join(
        line[at : at + width] + "\n" for line in lines for at in range(0, len(line) or 1, width)
    )


def word_wrapped(text, width=80):
    return "".join(textwrap.fill(line, width) + "\n" for line in text.splitlines())


def lines_reversed(text):
    return "\n".join(reversed(text.splitlines())) + "\n"


def frames_reversed(text):
    """Under each header, the frames in the other order. Each keeps its own lines."""
    result, frames = [], []
    for line in [*text.splitlines(), ""]:
        if _FRAME.match(line):
            frames.append([line])
        elif frames and line.startswith("  "):
            frames[-1].append(line)
        else:
            result += [*(each for frame in reversed(frames) for each in frame), line]
            frames = []
    return "\n".join(result)


def cuts(text, step):
    """The text without its end, and without its start: at each line, and every `step` letters."""
    ends = {found.end() for found in re.finditer("\n", text)}
    for at in sorted({*ends, *range(0, len(text), step)}):
        yield f"first {at}", text[:at]
        yield f"from {at}", text[at:]


def changes_silently(whole, part):
    """Whether `part` of a dump gets another cause than `whole`, and no word of why.

    A cut between two threads leaves a dump like any other. Only their number can be compared.
    """
    try:
        cause, incomplete, places = answer(part)
    except InputError:
        return False
    between_threads = len(places) < len(whole[2]) and all(each in whole[2] for each in places)
    return cause != whole[0] and not incomplete and not between_threads


def _sweep(path):
    text = path.read_text()
    whole = answer(text)
    changed = {"lines reversed": lines_reversed(text), "frames reversed": frames_reversed(text)}
    for width in (72, 80, 100, 120):
        changed[f"folded at {width}"] = folded(text, width)
        changed[f"wrapped at {width}"] = word_wrapped(text, width)
    for name, other in changed.items():
        if changes_silently(whole, other):
            yield f"{name}: SILENT"
        elif answer(other) != whole:
            yield f"{name}: read differently, as {answer(other)[:2]}"
    for name, part in cuts(text, step=max(37, len(text) // 40)):
        if changes_silently(whole, part):
            yield f"{name}: SILENT"


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or TEXT_DUMPS):
        for problem in _sweep(path):
            print(f"{path.name}: {problem}")
