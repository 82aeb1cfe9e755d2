"""Finding a JSON dump inside a log."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from repro._support import parse_json

_JSON_START = re.compile(
    r'^[ \t]*(?:\[[ \t]*\{|\{[ \t]*")|\[ ?\{ ?"|\{ ?"format"|[\[{][ \t]*$', re.M
)
_JSON_LINE = re.compile(r'\s*(?:".*|[\[\]{}, ]+|(?:-?[\d.e+-]+|true|false|null),?)\s*')
JSON_MARKER = re.compile(r'"os_thread_id"|"taskgroup-evidence"')  # early in each document
_MAX_JSON_TRIES = 200
_MAX_JSON_LINES = 3_000_000


def json_documents(text: str) -> Iterator[Any]:
    """The JSON in a log that may be a dump, even with a timestamp before each of its lines."""
    with suppress(ValueError):
        document, end = parse_json(text)
        if not text[end:].strip():
            yield document
            return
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
    with suppress(ValueError):
        document, length = parse_json(text[start:])
        return document, start + length
    line_start = text.rfind("\n", 0, start) + 1
    strip = _like(text[line_start:start])
    kept, depth = [], 0
    for line in islice(re.compile(r".*\n?").finditer(text, line_start), _MAX_JSON_LINES):
        head = strip.match(line[0])
        rest = line[0][head.end() :].strip() if head else ""
        if not _JSON_LINE.fullmatch(rest):
            continue  # someone else's output
        kept.append(rest)
        depth += rest.endswith(("[", "{")) - rest.startswith(("]", "}"))
        if depth <= 0:
            try:
                return parse_json("".join(kept))[0], line.end()
            except ValueError:
                return None
    return None


def _like(prefix: str) -> re.Pattern[str]:
    """Matches other lines' prefixes: as many words, or as far as the same closing character."""
    if not prefix[-1:].strip():
        return re.compile(rf"(?:\s*\S++){{{len(prefix.split())}}}")
    last = re.escape(prefix[-1])
    return re.compile(rf"(?:[^{last}]*{last}){{{prefix.count(prefix[-1])}}}")
