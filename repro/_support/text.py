"""Putting counts, lists and users' text into sentences."""

from collections.abc import Sequence


def printable(text: str, keep: str = "") -> str:
    """`text` with whatever a terminal would obey or XML forbids spelled as an escape, as \\x1b.

    That includes line ends and tabs, unless they are in `keep`.
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    """As in "1 run" and "2,000 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
