"""Saved dumps, as people paste them. One module for each format."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from repro._support import InputError
from stress._diagnosis import evidence
from stress._diagnosis.model import Dump
from stress._diagnosis.readers import faulthandler, gdb, pyspy_json, pyspy_text, pytest_timeout
from stress._diagnosis.readers.text import JSON_MARKER, json_documents, plain_text
from stress._diagnosis.statements import with_statements

MAX_MEGABYTES = 64
_TEXT_READERS = [pyspy_text, pytest_timeout, faulthandler, gdb]  # the most telling first
_LINES_IN_DOUBT = (
    "py-spy's line numbers are wrong for a free-threaded Python 3.14, unless it ran with -X tlbc=0."
)


def read_file(path: str) -> list[Dump]:
    """The dumps in a file, or in standard input for "-": one for each process."""
    limit = MAX_MEGABYTES << 20
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > limit:
        raise InputError(
            f"{path} is over the limit of {MAX_MEGABYTES} MiB: cut it down to the dump"
        )
    try:
        return read(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read(data: bytes) -> list[Dump]:
    text = plain_text(data)
    if not text.strip():
        raise InputError("the file is empty")
    found = []
    for document in json_documents(text):
        if isinstance(document, dict) and document.get("format") == evidence.EVIDENCE_FORMAT:
            return evidence.load(document)
        if isinstance(document, dict) and document.get("format") == evidence.REPORT_FORMAT:
            raise InputError("this is a campaign's report: show it with `taskgroup-stress report`")
        if pyspy_json.recognises(document):
            found += pyspy_json.read(document)
    lines = text.split("\n")
    for reader in _TEXT_READERS:
        found = found or [
            dump for dump in reader.read(lines) if any(t.frames for t in dump.threads)
        ]
    if found and found[0].source == "py-spy" and re.search(r"python3\.14t|Python v3\.14", text):
        found = [replace(dump, notes=(_LINES_IN_DOUBT,)) for dump in found]
    if found:
        return [with_statements(dump) for dump in _latest(found)]
    if JSON_MARKER.search(text):
        raise InputError("the dump's JSON is cut short or damaged")
    raise InputError(
        "not a recognised dump: expected the output of py-spy dump, faulthandler, pytest-timeout"
        " or gdb's `thread apply all bt`, or a campaign's evidence"
    )


def _latest(dumps: list[Dump]) -> list[Dump]:
    """The last dump of each process. Without a pid, the main thread's id stands for it."""
    latest: dict[object, Dump] = {}
    for dump in dumps:
        key = dump.pid or next((thread.id for thread in dump.threads if thread.main), None)
        if key in latest:
            note = "The file holds several dumps of one process; this is the last."
            dump = replace(dump, notes=(*dump.notes, note))
        latest[key] = dump
    return list(latest.values())
