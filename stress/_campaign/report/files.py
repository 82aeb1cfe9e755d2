"""Writing reports. A bad path is refused at the start, and loses nothing later."""

import contextlib
import dataclasses
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from repro._support import InputError
from stress._campaign.report.junit import to_junit
from stress._campaign.results import CampaignReport

_CHECKPOINT_SECONDS = 10.0


class ReportFiles:
    """The files of `--report` and `--junit`, which never show an earlier campaign as this one.

    From `begin` until `finish` they say that the campaign has not finished, and so they still do
    if it is killed. A pipe or a device is written only once, at the end.
    """

    def __init__(
        self, as_json: Path | None, as_junit: Path | None, warn: Callable[[str], object]
    ) -> None:
        formats = [(as_json, _to_json_text), (as_junit, to_junit)]
        self._files = [(path, to_text) for path, to_text in formats if path is not None]
        self._warn = warn
        self._earlier: dict[Path, bytes] = {}
        self._saved_at, self._saved_runs = time.monotonic(), 0

    def begin(self, report: CampaignReport) -> None:
        """Replace the reports of an earlier campaign."""
        for path, to_text in self._files:
            with contextlib.suppress(OSError):
                if path.is_file() and path.stat().st_size:
                    self._earlier[path] = path.read_bytes()
                    _replace(path, to_text(_unfinished(report)).encode())

    def checkpoint(self, report: CampaignReport) -> None:
        """Save the runs so far, now and then. Call it as often as you like."""
        runs = sum(campaign.runs for campaign in report.campaigns)
        if runs == self._saved_runs or time.monotonic() - self._saved_at < _CHECKPOINT_SECONDS:
            return
        for path, to_text in self._files:
            with contextlib.suppress(OSError):  # `finish` will say so.
                if path.is_file() or not path.exists():
                    _replace(path, to_text(_unfinished(report)).encode())
        self._saved_at, self._saved_runs = time.monotonic(), runs

    def restore(self) -> None:
        """Put the earlier reports back, for a campaign that could not start."""
        for path, content in self._earlier.items():
            with contextlib.suppress(OSError):
                _replace(path, content)

    def finish(self, report: CampaignReport) -> bool:
        """Write the final reports. False if one had to go elsewhere, which `warn` has been told."""
        written = [_write(path, to_text(report), self._warn) for path, to_text in self._files]
        return all(written)


def _to_json_text(report: CampaignReport) -> str:
    return json.dumps(report.to_json(), indent=2) + "\n"


def _unfinished(report: CampaignReport) -> CampaignReport:
    error = "the campaign has not finished: it is still running, or it was killed"
    return dataclasses.replace(report, stopped="error", error=error)


def check_file(path: Path, option: str) -> None:
    """Raise InputError unless `path` can be written. What it holds now stays as it is."""
    try:
        if not os.path.exists(path):
            real = Path(os.path.realpath(path))
            real.touch(exist_ok=False)
            real.unlink()
        elif not path.is_fifo():  # Its reader would take our closing it for the end.
            os.close(os.open(path, os.O_WRONLY | os.O_APPEND))
    except OSError as error:
        raise InputError(f"cannot write {option} {str(path)!r}: {error.strerror}") from None


def _write(path: Path, text: str, warn: Callable[[str], object]) -> bool:
    """Write `path`. If that fails, write a temporary file, say where it is, and return False."""
    try:
        _replace(path, text.encode())
    except OSError as error:
        try:
            with tempfile.NamedTemporaryFile(
                "w", encoding="utf-8", prefix="taskgroup-report-", suffix=path.suffix, delete=False
            ) as spare:
                spare.write(text)
            rescue = f"it is in {spare.name} instead"
        except OSError:
            rescue = f"here it is:\n{text}"
        warn(f"cannot write {str(path)!r}: {error.strerror}; {rescue}")
        return False
    return True


def _replace(path: Path, content: bytes) -> None:
    """All or nothing, so a full disk spares the old report; but a device or link is written to."""
    special = path.is_symlink() or (path.exists() and not path.is_file())
    if special or not os.access(path.parent, os.W_OK):
        path.write_bytes(content)
        return
    draft = path.with_name(f".taskgroup-{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
