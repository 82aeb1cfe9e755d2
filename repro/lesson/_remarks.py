"""What a page says about the data that threads contested, and about events between steps."""

from collections import defaultdict
from typing import NamedTuple

from repro.explorer import Result

_EVENTS = {"collect": "the garbage collector runs", "delay": "is delayed"}


class StepNote(NamedTuple):
    text: str  # such as "reads cache (line 12)"
    file: str = ""
    line: int = 0


def notes_by_step(result: Result) -> dict[int, list[StepNote]]:
    """What each step's thread did besides the operation that it announced, by the step's number."""
    notes = defaultdict(list)
    accesses = {
        (access.steps, access.number): (access, race.variable)
        for race in result._remarks.races
        for access in race.accesses
    }
    for (steps, _), (access, variable) in sorted(accesses.items()):
        text = f"{access.verb}s {variable} (line {access.line})"
        notes[steps - 1].append(StepNote(text, access.file, access.line))
    for steps, event in result._remarks.events:
        notes[max(0, steps - 1)].append(StepNote(_EVENTS[event]))
    return dict(notes)


def contested(result: Result) -> str:
    """A sentence for each race, to follow the one on how the run ended."""
    assert result._trace is not None
    sentences = []
    for race in result._remarks.races:
        first, second = (
            f"the {access.verb} by {result._trace.threads[access.thread].name} (line {access.line})"
            for access in race.accesses
        )
        sentences.append(f"A race on {race.variable}: nothing orders {first} and {second}.")
    return " ".join(sentences)
