"""What the check reports."""

from dataclasses import dataclass
from typing import NamedTuple

from taskgroup._races.values import Live


@dataclass(frozen=True, slots=True)
class Finding:
    """A write that a loop's items may race on, or a gap in the check. `find_races` returns these.

    Attributes:
        name: What the items share, such as `total`, `self.count` or `out`; or what was not
            analysed.
        line: The line of the write, or 0 if there is no Python code to point at.
        message: What can go wrong, and the cure.
        filename: The file that `line` is in, or "" if there is none.
        analysed: False if this is a gap in the check and not a race.

    `str(finding)` gives "filename:line: message". Findings are immutable and compare by value.

    Example:
        races = [finding for finding in find_races(body) if finding.analysed]
    """

    name: str
    line: int
    message: str
    filename: str
    analysed: bool = True

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}: {self.message}" if self.line else self.message


class Where(NamedTuple):
    """A line of code, and how the body gets there."""

    filename: str = ""
    line: int = 0
    module: str = ""
    code_id: int = 0
    """Tells apart functions that share a file name and a line, as those from `exec` do."""
    callbacks: tuple[Live, ...] = ()
    """The code of each function on the way that was handed to a library, or to an inner loop."""


@dataclass(frozen=True, slots=True)
class LocatedFinding:
    """A finding, with what the warning needs to know about it."""

    finding: Finding
    where: Where


def race(name: str, message: str, where: Where) -> LocatedFinding:
    return LocatedFinding(Finding(name, where.line, message, where.filename), where)


def not_analysed(name: str, reason: str, where: Where) -> LocatedFinding:
    message = f"`{name}` was not analysed: {reason}. It may still race; repro.explore can test it."
    return LocatedFinding(Finding(name, where.line, message, where.filename, analysed=False), where)
