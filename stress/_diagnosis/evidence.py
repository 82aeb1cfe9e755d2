"""The stored form of dumps: JSON with a format version."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from repro._support import InputError, check_version, from_json
from stress._diagnosis.model import Dump, LocalVariable

EVIDENCE_FORMAT = "taskgroup-evidence"
VERSION = 1
REPORT_FORMAT = "taskgroup-stress-report"  # a campaign's other file, easily given in its place


def save(dumps: Sequence[Dump], keep_locals: bool) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        if not dataclasses.is_dataclass(value):
            return value
        if isinstance(value, LocalVariable) and not keep_locals:
            value = dataclasses.replace(value, value=None)
        return {
            field.name: plain(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if getattr(value, field.name) != field.default
        }

    return {"format": EVIDENCE_FORMAT, "version": VERSION, "processes": plain(tuple(dumps))}


def load(document: dict[str, Any]) -> list[Dump]:
    check_version(document, VERSION, "the evidence")
    dumps = from_json(list[Dump], document.get("processes"), "the evidence", "processes")
    if not dumps:
        raise InputError("the evidence holds no process")
    return dumps


def from_probe(snapshot: dict[str, Any]) -> Dump:
    return from_json(Dump, {**snapshot, "source": "probe"}, "the probe's answer")
