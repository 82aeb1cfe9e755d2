"""Notes on exceptions: where one came from, and which others it stands in for.

Their number and length are capped. Every item of a vast loop may fail, even with one and the same
exception, and a report of that must neither take long nor bury the traceback.
"""

import traceback
from collections.abc import Sequence

MOST_LISTED = 20  # of the other failures
_MOST_NOTES = 50
_MOST_LINES = 30
_OVERFLOW = "further notes are left out"


def note(error: BaseException, text: str) -> None:
    """Add a note to `error`, unless it has that one already or too many."""
    try:
        notes: Sequence[str] = getattr(error, "__notes__", ())
        if len(notes) >= _MOST_NOTES:
            if notes[-1] != _OVERFLOW:
                error.add_note(_OVERFLOW)
        elif text not in notes:
            error.add_note(text)
    except Exception:  # an exception can be frozen, and is still the one to raise
        pass


def note_others(
    error: BaseException, others: Sequence[tuple[str, BaseException]], total: int = 0
) -> None:
    """Record on `error` the named failures that are not raised themselves.

    A caller with many may pass only the first `MOST_LISTED`, and their `total` number.
    """
    told: dict[int, str] = {}  # an exception that many items raise has a vast traceback
    for name, other in others[:MOST_LISTED]:
        if other is not error:
            if id(other) not in told:
                told[id(other)] = f"{_place(other)}: " + "\n  ".join(_summary(other))
            note(error, f"{name} also failed{told[id(other)]}")
    if (unlisted := max(total, len(others)) - MOST_LISTED) > 0:
        note(error, f"and {unlisted:,} more failed")


def _place(error: BaseException) -> str:
    entry = error.__traceback__
    if entry is None:
        return ""
    while entry.tb_next is not None:  # `walk_tb` would work out the line of each
        entry = entry.tb_next
    return f" at {entry.tb_frame.f_code.co_filename}:{entry.tb_lineno}"


def _summary(error: BaseException) -> list[str]:
    lines: list[str] = []
    pending = [error]
    while pending and len(lines) <= _MOST_LINES:
        error = pending.pop()
        if isinstance(error, BaseExceptionGroup):  # `traceback` would go through every member
            lines.append(f"{type(error).__name__}: {error.message}")
            pending += reversed(error.exceptions[:_MOST_LINES])
        else:
            lines += "".join(traceback.format_exception_only(error)).splitlines()
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "..."]
