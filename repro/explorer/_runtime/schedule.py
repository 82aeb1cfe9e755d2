"""A schedule as text, such as `v1-7t1.12t2`.

After the version come the departures from the default order: at step 7 thread 1 runs, at step 12
thread 2. `v1-0` has none. A last part, such as `-L0a1b2c`, holds tags of the modules whose lines
(L) or instructions (I) are steps.
"""

import re
from dataclasses import dataclass

from repro._support import InputError

VERSION = 1
_SWITCH = r"[0-9]{1,9}t[0-9]{1,6}"
_FORM = re.compile(rf"v1-(0|{_SWITCH}(?:\.{_SWITCH})*)(?:-([LI])((?:[0-9a-f]{{6}})+))?")


@dataclass(frozen=True)
class Schedule:
    switches: tuple[tuple[int, int], ...] = ()  # (step, thread), by rising step
    tags: tuple[str, ...] = ()
    instructions: bool = False

    def __str__(self) -> str:
        text = ".".join(f"{step}t{thread}" for step, thread in self.switches) or "0"
        grain = f"-{'I' if self.instructions else 'L'}{''.join(self.tags)}" if self.tags else ""
        return f"v{VERSION}-{text}{grain}"

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        if not isinstance(text, str):
            raise TypeError(f"a schedule is a string, not {type(text).__name__}")
        shown = repr(text if len(text) <= 60 else text[:57] + "...")
        version = re.match(r"v([0-9]{1,9})-", text.strip())
        if version and int(version[1]) > VERSION:
            raise InputError(
                f"schedule {shown} has format version {version[1]}, and this release reads "
                f"version {VERSION}: upgrade to replay it"
            )
        match = _FORM.fullmatch(text.strip())
        if match is None:
            raise InputError(f"{shown} is not a schedule: explore prints one, such as v1-7t1.12t2")
        switches = tuple((int(s), int(t)) for s, t in re.findall(r"(\d+)t(\d+)", match[1]))
        steps = [step for step, _ in switches]
        if steps != sorted(set(steps)):
            raise InputError(f"{shown} is not a schedule: its steps are out of order")
        return cls(switches, tuple(re.findall("......", match[3] or "")), match[2] == "I")
