"""Notes on exceptions: where one came from, and which others it stands in for."""

import traceback
from collections.abc import Iterable
from contextlib import suppress


def note(error: BaseException, text: str) -> None:
    with suppress(Exception):  # an exception can be frozen, and is still the one to raise
        if text not in getattr(error, "__notes__", ()):
            error.add_note(text)


def note_others(error: BaseException, others: Iterable[tuple[str, BaseException]]) -> None:
    """Record on `error` the named failures that are not raised themselves."""
    texts = [
        f"{name} also failed{_place(other)}: {_summary(other)}"
        for name, other in others
        if other is not error
    ]
    with suppress(Exception):
        for text in texts:
            error.add_note(text)


def _place(error: BaseException) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))
    return f" at {frames[-1][0].f_code.co_filename}:{frames[-1][1]}" if frames else ""


def _summary(error: BaseException) -> str:
    lines = "".join(traceback.format_exception_only(error)).splitlines()
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            lines += _summary(member).splitlines()
    return "\n  ".join(lines)
