"""Opening a stored report."""

import json
from pathlib import Path
from typing import Any

from repro._support import InputError
from stress._campaign.results import FORMAT, VERSION, Group, Report, Tally
from stress._diagnosis import evidence

_MAX_BYTES = 256 * 2**20


def load(path: Path) -> Report:
    name = repr(str(path))
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if len(content) > _MAX_BYTES:
        raise InputError(f"{name} is over the limit of {_MAX_BYTES >> 20} MiB")
    try:
        document = json.loads(content)  # From bytes it also reads UTF-16, as PowerShell writes it.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a campaign's JSON report: {error}") from None
    if isinstance(document, dict) and document.get("format") == evidence.FORMAT:
        raise InputError(f"{name} is one run's evidence: read it with `taskgroup-stress diagnose`")
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'{name} is not a campaign\'s JSON report: its "format" is not {FORMAT}')
    try:
        if (version := _get(document, "version", int)) <= VERSION:
            return _report(document)
    except ValueError as error:
        raise InputError(f"{name} is damaged: {error}") from None
    raise InputError(
        f"{name} has format version {version}, and this release reads up to version {VERSION}: "
        "upgrade taskgroup-threads"
    )


def _get(record: dict[str, Any], key: str, kind: Any) -> Any:
    if not isinstance(record.get(key), kind):
        raise ValueError(f'"{key}" is missing, or of the wrong type')
    return record.get(key)


def _list(record: dict[str, Any], key: str, kind: type) -> list[Any]:
    items: list[Any] = _get(record, key, list)
    return [_get({key: item}, key, kind) for item in items]


def _report(record: dict[str, Any]) -> Report:
    report = Report(
        seed=_get(record, "seed", int),
        planned=_get(record, "planned", int | None),
        python=_get(record, "python", str),
        stopped=_get(record, "stopped", str | None),
        error=_get(record, "error", str | None),
        campaigns=[_tally(each) for each in _list(record, "campaigns", dict)],
    )
    if not report.campaigns:
        raise ValueError("it holds no campaign")
    return report


def _tally(record: dict[str, Any]) -> Tally:
    tally = Tally(
        title=_get(record, "title", str),
        settings=_get(record, "settings", dict),
        runs=_get(record, "runs", int),
        seconds=_get(record, "seconds", int | float),
        groups=[_group(each) for each in _list(record, "groups", dict)],
    )
    if not tally.hangs + tally.failures <= tally.runs <= 10**12:
        raise ValueError(f"the counts of {tally.title!r} do not add up")
    return tally


def _group(record: dict[str, Any]) -> Group:
    words = ("kind", "signature", "summary", "detail", "output", "repeat")
    group = Group(
        **{key: _get(record, key, str) for key in words},
        count=_get(record, "count", int),
        seeds=_list(record, "seeds", int),
        status=_get(record, "status", int | None),
        diagnosis=_get(record, "diagnosis", dict | None),
        evidence=_list(record, "evidence", str),
    )
    if group.kind not in ("hang", "failure", "timeout") or group.count < 1:
        raise ValueError(f"it has a group of {group.count} of the kind {group.kind!r}")
    return group
