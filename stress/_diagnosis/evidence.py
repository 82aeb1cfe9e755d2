"""The stored form of dumps: JSON with a format version."""

import dataclasses
import functools
import types
from collections.abc import Sequence
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from repro._support import InputError
from stress._diagnosis.model import Dump, Local

FORMAT = "taskgroup-evidence"
VERSION = 1
REPORT_FORMAT = "taskgroup-stress-report"  # a campaign's other file, easily given in its place

_T = TypeVar("_T")
_hints = functools.cache(get_type_hints)


def save(dumps: Sequence[Dump], keep_locals: bool) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        if not dataclasses.is_dataclass(value):
            return value
        if isinstance(value, Local) and not keep_locals:
            value = dataclasses.replace(value, value=None)
        return {
            field.name: plain(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if getattr(value, field.name) != field.default
        }

    return {"format": FORMAT, "version": VERSION, "processes": plain(tuple(dumps))}


def load(document: dict[str, Any]) -> list[Dump]:
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError("the evidence is damaged: it has no format version")
    if version > VERSION:
        raise InputError(
            f"the evidence has format version {version}, and this release reads up to {VERSION}:"
            " upgrade taskgroup-threads"
        )
    dumps = list(_build(tuple[Dump, ...], document.get("processes"), "processes"))
    if not dumps:
        raise InputError("the evidence holds no process")
    return dumps


def from_probe(snapshot: dict[str, Any]) -> Dump:
    return build(Dump, {**snapshot, "source": "probe"}, "snapshot")


def build(kind: type[_T], data: object, name: str) -> _T:
    """Make one of the model's classes from plain data, checking each type. Extra keys may come."""
    return cast(_T, _build(kind, data, name))


def _build(kind: Any, data: Any, path: str) -> Any:
    if type(data) is kind:
        return data
    if isinstance(kind, types.UnionType):
        return None if data is None else _build(get_args(kind)[0], data, path)
    if get_origin(kind) is tuple and isinstance(data, list):
        return tuple(_build(get_args(kind)[0], x, f"{path}[{i}]") for i, x in enumerate(data))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        return kind(
            **{
                field.name: _build(
                    _hints(kind)[field.name], data.get(field.name), f"{path}.{field.name}"
                )
                for field in dataclasses.fields(kind)
                if field.name in data or field.default is dataclasses.MISSING
            }
        )
    raise InputError(f"the dump is damaged: {path} is missing or has the wrong type")
