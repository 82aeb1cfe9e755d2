"""Finding the dumps in a file's content, and choosing among them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from repro._support import InputError, decode
from stress._diagnosis import evidence
from stress._diagnosis.model import Dump
from stress._diagnosis.readers import completeness, pyspy_json
from stress._diagnosis.readers.embedded_json import JSON_MARKER, json_documents
from stress._diagnosis.readers.stacks import read_stacks
from stress._diagnosis.readers.text import lines_near_frames, plain_text, without_json_records
from stress._diagnosis.readers.threads import dumps_of
from stress._diagnosis.source import with_source

_LINES_IN_DOUBT = (
    "py-spy's line numbers are wrong for a free-threaded Python 3.14, unless it ran with -X tlbc=0."
)


def dumps_in(data: bytes) -> list[Dump]:
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise InputError("the file is compressed: unpack it first")
    text = plain_text(decode(data))
    if not text or text.isspace():
        raise InputError("the file is empty")
    documents = list(_json_dumps(text))
    has_json = JSON_MARKER.search(text)
    if not documents and (logged := without_json_records(text)) != text:
        text, documents = logged, list(_json_dumps(logged))
    if saved := [document for document in documents if isinstance(document, dict)]:
        return evidence.load(saved[0])
    found = [dump for document in documents for dump in pyspy_json.read_py_spy_json(document)]
    found = found or dumps_of(read_stacks(lines_near_frames(text)))
    if found:
        return [with_source(_with_notes(dump, text)) for dump in _latest(found)]
    if has_json or JSON_MARKER.search(text):
        raise InputError("the dump's JSON is cut short or damaged")
    raise InputError(
        "not a recognised dump: expected the stacks of threads, as py-spy, pystack, gdb,"
        " faulthandler, pytest or a Python traceback prints them, or a campaign's evidence"
    )


def _json_dumps(text: str) -> Iterator[Any]:
    """Evidence, which is an object, and py-spy's dumps, which are arrays."""
    for document in json_documents(text):
        kind = document.get("format") if isinstance(document, dict) else None
        if kind == evidence.REPORT_FORMAT:
            raise InputError("this is a campaign's report: show it with `taskgroup-stress report`")
        if kind == evidence.EVIDENCE_FORMAT or pyspy_json.recognises(document):
            yield document


def _with_notes(dump: Dump, text: str) -> Dump:
    notes = dump.notes
    if dump.source == "py-spy" and re.search(r"python3\.14t|Python v3\.14", text):
        notes = (_LINES_IN_DOUBT, *notes)
    if completeness.ONE_THREAD in notes and "Cannot show all threads" in text:
        notes = tuple(completeness.NO_GIL if n == completeness.ONE_THREAD else n for n in notes)
    return replace(dump, notes=notes)


def _latest(dumps: list[Dump]) -> list[Dump]:
    """The last dump of each process, or the last whole one if there is any."""
    by_process: dict[object, list[Dump]] = {}
    key: object = None
    for dump in dumps:
        # faulthandler gives no pid, but each process's main thread has an id of its own.
        mains = [t.id for t in dump.threads if t.main and dump.source == "faulthandler"]
        key = dump.pid or (mains[0] if mains and not dump.incomplete else key)
        by_process.setdefault(key, []).append(dump)
    chosen = []
    for same in by_process.values():
        dump = next((each for each in reversed(same) if not each.incomplete), same[-1])
        which = "the last" if dump is same[-1] else "the last whole one"
        note = f"The file holds several dumps of one process; this is {which}."
        chosen.append(replace(dump, notes=(*dump.notes, note)) if len(same) > 1 else dump)
    return chosen
