"""Reading JSON that users give us: parsing it within bounds, and checking its shape."""

import dataclasses
import functools
import json
import types
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from repro._support.errors import InputError

_T = TypeVar("_T")
_hints = functools.cache(get_type_hints)

# A parsed value takes up to 200 bytes, so "[{},{},...]" grows to 25 times its size. The documents
# that we read spend at least 10 characters on a value.
_FEW_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 8


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 as text. A byte that does not fit becomes U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


def parse_json(text: str) -> tuple[Any, int]:
    """The JSON value with which `text` begins, and the number of characters that it takes.

    Raises ValueError if there is none, or if it would not fit in memory.
    """
    values = sum(map(text.count, "[{,"))
    if values > max(_FEW_VALUES, len(text) // _CHARACTERS_PER_VALUE):
        raise ValueError(f"it holds about {values:,} values that are nearly empty")
    try:
        return json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except MemoryError:
        raise ValueError("it does not fit in memory") from None


def check_version(document: Mapping[str, Any], newest: int, what: str) -> None:
    """Raise InputError unless this release reads the document's format. `what` names it."""
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{what} is damaged: it has no format version")
    if version > newest:
        raise InputError(
            f"{what} has format version {version}, and this release reads up to version {newest}:"
            " upgrade taskgroup-threads"
        )


def from_json(kind: type[_T], data: object, what: str, path: str = "") -> _T:
    """Make a `kind` from parsed JSON, and check every value against its type annotation.

    `kind` is built from dataclasses, `tuple[X, ...]`, `list[X]`, `dict`, `Literal`, `X | None` and
    JSON's own types. Unknown keys are ignored, and a field with a default may be absent. For
    anything else this raises InputError, saying that `what` is damaged and where below `path`.
    """
    try:
        return cast(_T, _convert(kind, data, path))
    except _Mismatch as mismatch:
        place = str(mismatch).removeprefix(".")
        raise InputError(f"{what} is damaged: {place} is missing or has the wrong type") from None


class _Mismatch(Exception):
    """Holds the path of a value that does not fit its type."""


def _convert(kind: Any, data: Any, path: str) -> Any:
    if type(data) is kind or (kind is float and type(data) is int):
        return data
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (types.UnionType, Union):
        return None if data is None else _convert(arguments[0], data, path)
    if origin in (tuple, list) and isinstance(data, list):
        return origin(_convert(arguments[0], x, f"{path}[{i}]") for i, x in enumerate(data))
    if (origin is dict and isinstance(data, dict)) or (origin is Literal and data in arguments):
        return data
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        hints = _hints(kind)
        return kind(
            **{
                field.name: _convert(hints[name], data.get(name), f"{path}.{name}")
                for field in dataclasses.fields(kind)
                if (name := field.name) in data or _is_required(field)
            }
        )
    raise _Mismatch(path)


def _is_required(field: "dataclasses.Field[Any]") -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
