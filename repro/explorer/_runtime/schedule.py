"""A schedule as text, such as `v2-7t1.12t2`.

After the version come the departures from the default order: at step 7 thread 1 runs, at step 12
thread 2. `v2-0` has none. Each further part is optional:

    -L0a1b2c     tags of the modules whose lines (L) or instructions (I) are steps
    -A0a1b2c3d   tags of the instructions whose accesses to shared data are steps
    -E3t1        events that were let happen: the third that thread 1 was offered

Version 1 has only the first of these, and its runs take fewer kinds of step.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from repro._support import InputError

VERSION = 2
_PAIRS = r"[0-9]{1,9}t[0-9]{1,6}(?:\.[0-9]{1,9}t[0-9]{1,6})*"
_FORM = re.compile(
    rf"v(?P<version>[12])-(?P<switches>0|{_PAIRS})"
    r"(?:-(?P<grain>[LI])(?P<tags>(?:[0-9a-f]{6})+))?"
    r"(?:-A(?P<points>(?:[0-9a-f]{8})+))?"
    rf"(?:-E(?P<events>{_PAIRS}))?"
)


@dataclass(frozen=True)
class Schedule:
    """All that it takes to repeat one run of a program."""

    switches: tuple[tuple[int, int], ...] = ()  # (step, thread), by rising step
    tags: tuple[str, ...] = ()
    instructions: bool = False
    version: int = 1
    points: frozenset[int] = frozenset()
    events: tuple[tuple[int, int], ...] = ()  # (the offer's number, thread)

    def __str__(self) -> str:
        parts = [f"v{self.version}", _text(self.switches) or "0"]
        if self.tags:
            parts.append(("I" if self.instructions else "L") + "".join(self.tags))
        if self.points:
            parts.append("A" + "".join(f"{point:08x}" for point in sorted(self.points)))
        if self.events:
            parts.append("E" + _text(self.events))
        return "-".join(parts)

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        if not isinstance(text, str):
            raise TypeError(f"a schedule is a string, not {type(text).__name__}")
        shown = repr(text if len(text) <= 60 else text[:57] + "...")
        version = re.match(r"v([0-9]{1,9})-", text.strip())
        if version and int(version[1]) > VERSION:
            raise InputError(
                f"schedule {shown} has format version {version[1]}, and this release reads "
                f"up to version {VERSION}: upgrade to replay it"
            )
        match = _FORM.fullmatch(text.strip())
        if match is None or (match["version"] == "1" and (match["points"] or match["events"])):
            raise InputError(f"{shown} is not a schedule: explore prints one, such as v2-7t1.12t2")
        switches = _pairs(match["switches"])
        steps = [step for step, _ in switches]
        if steps != sorted(set(steps)):
            raise InputError(f"{shown} is not a schedule: its steps are out of order")
        return cls(
            switches,
            tuple(re.findall(".{6}", match["tags"] or "")),
            match["grain"] == "I",
            int(match["version"]),
            frozenset(int(tag, 16) for tag in re.findall(".{8}", match["points"] or "")),
            _pairs(match["events"] or ""),
        )


def _text(pairs: Iterable[tuple[int, int]]) -> str:
    return ".".join(f"{number}t{thread}" for number, thread in pairs)


def _pairs(text: str) -> tuple[tuple[int, int], ...]:
    return tuple((int(number), int(thread)) for number, thread in re.findall(r"(\d+)t(\d+)", text))
