"""Undoing what terminals, editors and log collectors do to a dump."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from repro._support import parse_json
from stress._diagnosis.readers import syntax

_MAX_LINE = 20_000  # a C++ frame can be this long
_MAX_LINES = 1_000_000  # A file with more holds a great many dumps, of which the last counts.
_NEAR = 8000  # characters; pytest prints a function's whole source before its frame
_FRAME_HINT = re.compile(
    r", ?line ?\d|:\d+(?:\) *$|[:,]? in )|\.py(?:\(\d|:\d+: ?\w*$)|#\d+ +(?:0x|\S+ \()", re.M
)
_WRAP_WIDTHS = range(40, 250)
_WORD_END = re.compile(r"[\w.<>/+-]+")

# Colours, also where the escape character was itself spelled out; links and window titles.
# After a second backslash it is part of a string in JSON, which cutting it out would break.
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|(?:\^\[|␛|\ufffd|#x1B|(?<!\\)\\(?:033|x1b|e))\[[\d;]*[mK]"
    r"|\x1b[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B|[\ufeff\u200b\x00\x1a]"
)
_JSON_RECORD = re.compile(r'^\{ ?".*\}[ \t]*$\n?', re.M)
_MESSAGE_KEYS = {"message", "msg", "textpayload", "event", "line"}


def plain_text(text: str) -> str:
    """`text` with plain line ends and spaces, and no colour."""
    return re.sub(r"\r+\n?", "\n", _ESCAPES.sub("", text)).replace("\xa0", " ")


def without_json_records(text: str) -> str:
    """Replace each record of a log in JSON, such as Docker's, with the text that was logged."""

    def logged(line: re.Match[str]) -> str:
        with suppress(ValueError):
            record, _ = parse_json(line[0])
            # Docker keeps the line end, and splits a long line into records that have none.
            if isinstance(record.get("log"), str) and len(record["log"]) >= 16_384:
                return plain_text(record["log"])
            return "".join(
                plain_text(value).removesuffix("\n") + "\n"
                for key, value in record.items()
                if isinstance(value, str)
                and (key == "log" or key.lower() in _MESSAGE_KEYS or "\n" in value)
            )
        return line[0]

    return _JSON_RECORD.sub(logged, text)


def lines_near_frames(text: str) -> list[str]:
    """The lines that are not blank, leaving out the stretches of a long log that hold no frame."""
    lines: deque[str] = deque(maxlen=_MAX_LINES)
    end = 0
    while hint := _FRAME_HINT.search(text, max(end - _NEAR // 2, 0) if lines else end):
        start = max(end, text.rfind("\n", 0, max(hint.start() - _NEAR, 0)) + 1)
        end = text.find("\n", max(hint.end(), end) + _NEAR) + 1 or len(text)
        lines += [line[:_MAX_LINE] for line in text[start:end].split("\n") if line.strip()]
        if end == len(text):
            break
    return list(lines)


def unwrapped(lines: list[str]) -> Iterable[str]:
    """Join the lines that a terminal or a mail program broke, within a word or between two."""
    width = max((_columns(line) for line in lines if syntax.FRAME_START.search(line)), default=0)
    return _joined(lines, width) if width in _WRAP_WIDTHS else lines


def _joined(lines: list[str], width: int) -> Iterator[str]:
    between_words = _is_broken_between_words(lines, width)
    whole = last = lines[0]  # the line so far, and its last piece
    for line in lines[1:]:
        room = width - _columns(last)
        first_word = line.split()[0]
        full = room == 0 and not line.startswith("  ")
        word_moved = 0 <= room <= len(first_word) and line.startswith(first_word)
        cut_frame = syntax.FRAME_START.search(whole) and not syntax.is_complete(whole)
        if not (full or word_moved or cut_frame) or _begins_anew(line, whole):
            continues = False
        elif syntax.is_complete(whole):  # Only the end of its last word can be missing.
            nameless = whole.rstrip().endswith(" in")
            continues = (full or nameless) and bool(
                _WORD_END.fullmatch(line.lstrip() if nameless else line)
            )
        else:
            continues = len(whole) < _MAX_LINE
        if continues:
            # Even a program that breaks between words has to break one that is wider than a line.
            long_word = len(whole.rpartition(" ")[2] + first_word) > width
            in_word = last.endswith("-") or (room == 0 and (long_word or not between_words))
            whole += line if in_word else " " + line.lstrip()
        else:
            yield whole
            whole = line
        last = line
    yield whole


def _is_broken_between_words(lines: list[str], width: int) -> bool:
    return any(
        1 < width - _columns(line) <= len(following.partition(" ")[0])
        and syntax.FRAME_START.search(line)
        and not syntax.is_complete(line)
        and not _begins_anew(following, line)
        for line, following in pairwise(lines)
    )


def _columns(line: str) -> int:
    return len(line.expandtabs())


def _begins_anew(line: str, before: str) -> bool:
    """Whether `line` opens a frame, a header or a record of the log, and so continues nothing."""
    first, other = (re.sub(r"\d+", "0", each.split()[0]) for each in (line, before))
    return first == other or syntax.opens_something(line)
