"""The edges that leave one thread in the wait-for graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from stress._diagnosis.analysis.holders import Match
from stress._diagnosis.analysis.processes import Node


@dataclass(frozen=True)
class Providers:
    """Who could end one wait. All of them decide if it is stuck, and the known ones explain why."""

    known: Sequence[Node] = ()  # there is evidence that the wait is for these
    possible: Sequence[Node] = ()  # and none that it is not for these
    needs_all: bool = False
    timed: bool = False  # the wait ends by itself in the end
    seen: bool = False  # the known providers were seen, and not guessed
    proved: bool = False  # and nothing else can end the wait
    vague: bool = False  # the known providers are merely all the threads of the right sort
    owed: bool = False  # it waits for what should be given back, and so is never just idle
    match: Match | None = None  # for something that is held
