"""What the viewer draws: threads, states, and the moves between them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)


class Lane(NamedTuple):
    """One thread in one state."""

    status: str  # absent, ready, waiting, idle or done
    doing: str
    file: str = ""
    line: int = 0
    code: str = ""
    waits: tuple[int, ...] = ()  # the threads that it waits for
    queued: bool = False  # it waits for a task that is still on the stack
    groups: tuple[tuple[str, int | None], ...] = ()  # with the latch's count, unless serial
    next: str = ""  # on its button in the game
    holds: tuple[str, ...] = ()  # the names of its locks
    items: tuple[tuple[str, bool], ...] = ()  # on its stack, lowest first; True if it has the lock


class Caption(NamedTuple):
    """One move in words."""

    thread: int
    text: str  # for the table
    sentence: str
    marked: bool = False  # starred in the table, and the mark's button jumps to it
    alarming: bool = False  # its sentence stands out


class Numbering(Generic[T]):
    """Numbers each distinct value, so that the page stores it once."""

    def __init__(self) -> None:
        self.values: dict[T, int] = {}

    def __getitem__(self, value: T) -> int:
        return self.values.setdefault(value, len(self.values))


@dataclass
class Recording:
    """One drawing's data. A state and a move refer to lanes and captions by their numbers."""

    threads: list[str]
    opening: str  # said before the first move
    mark: str = ""  # what a marked event is
    lanes: Numbering[Lane] = field(default_factory=Numbering)
    events: Numbering[Caption] = field(default_factory=Numbering)
    # Each has "lanes", and may have "outcome" and "summary". The first is the start.
    states: list[dict[str, object]] = field(default_factory=list)
    path: list[tuple[int, int]] = field(default_factory=list)  # an event, and the state after it
    sources: list[dict[str, object]] = field(default_factory=list)  # file, first, lines
    omitted: int = 0  # stretches of source that are not in `sources`
    skipped: int = 0  # steps before the first state

    def as_json(self) -> dict[str, object]:
        return {
            **vars(self),
            "lanes": [lane._asdict() for lane in self.lanes.values],
            "events": [event._asdict() for event in self.events.values],
        }
