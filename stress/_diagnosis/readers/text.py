"""Undoing what terminals, editors and CI systems do to a dump."""

import json
import re
from collections.abc import Iterator
from typing import Any

from repro._support import InputError, decode

MAX_LINE = 20_000  # a C++ frame can be this long; the patterns need not look further

# Colours, also where the escape character was itself spelled out; links and window titles.
# After a second backslash it is part of a string in JSON, which cutting it out would break.
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|(?:\^\[|␛|\ufffd|#x1B|(?<!\\)\\(?:033|x1b|e))\[[\d;]*[mK]"
    r"|\x1b[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B|[\ufeff\u200b\x00\x1a]"
)
_JSON_START = re.compile(
    r'^[ \t]*(?:\[[ \t]*\{|\{[ \t]*")|\[ ?\{ ?"|\{ ?"format"|[\[{][ \t]*$', re.M
)
_JSON_LINE = re.compile(r'\s*(?:".*|[\[\]{}, ]+|(?:-?[\d.e+-]+|true|false|null),?)\s*')
JSON_MARKER = re.compile(r'"os_thread_id"|"taskgroup-evidence"')  # early in each document
_MAX_JSON_TRIES = 200


def plain_text(data: bytes) -> str:
    """Text with plain line ends and no colour."""
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise InputError("the file is compressed: unpack it first")
    text = re.sub(r"\r+\n?", "\n", _ESCAPES.sub("", decode(data)))
    return text.replace("\xa0", " ")


def json_documents(text: str) -> Iterator[Any]:
    """The JSON in a log that may be a dump, even with a timestamp before each of its lines."""
    try:
        yield json.loads(text)
        return
    except (ValueError, RecursionError):
        pass
    done, tries = 0, 0
    for marker in (found.start() for found in JSON_MARKER.finditer(text)):
        if marker < done:
            continue
        # The document opens shortly before its first marker. Try the outermost opening first.
        openings = list(_JSON_START.finditer(text, max(done, marker - 1000), marker + 20))
        for opening in openings[-4:]:
            tries += 1
            if tries > _MAX_JSON_TRIES:
                return
            parsed = _parse(text, opening.end() - len(opening[0].lstrip()))
            if parsed and parsed[1] > marker:  # else it was a line of a log in JSON
                document, done = parsed
                yield document
                break


def _parse(text: str, start: int) -> tuple[Any, int] | None:
    """The JSON that opens at `start`, and about where it ends."""
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        pass
    line_start = text.rfind("\n", 0, start) + 1
    strip = _like(text[line_start:start])
    kept, depth = [], 0
    for line in re.compile(r".*\n?").finditer(text, line_start):
        head = strip.match(line[0])
        rest = line[0][head.end() :].strip() if head else ""
        if not _JSON_LINE.fullmatch(rest):
            continue  # someone else's output
        kept.append(rest)
        depth += rest.endswith(("[", "{")) - rest.startswith(("]", "}"))
        if depth <= 0:
            try:
                return json.loads("".join(kept)), line.end()
            except (ValueError, RecursionError):
                return None
    return None


def _like(prefix: str) -> re.Pattern[str]:
    """Matches other lines' prefixes: as many words, or as far as the same closing character."""
    if not prefix[-1:].strip():
        return re.compile(rf"(?:\s*\S++){{{len(prefix.split())}}}")
    last = re.escape(prefix[-1])
    return re.compile(rf"(?:[^{last}]*{last}){{{prefix.count(prefix[-1])}}}")
