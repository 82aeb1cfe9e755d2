"""Writing reports and evidence. A bad path is refused at the start, and loses nothing later."""

import contextlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from repro._support import InputError

Warn = Callable[[str], object]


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


def write_file(path: Path, text: str, warn: Warn) -> bool:
    """Write `path`. If that fails, write a temporary file, say where it is, and return False."""
    try:
        _replace(path, text)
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


def _replace(path: Path, text: str) -> None:
    """All or nothing, so a full disk spares the old report; but a device or link is written to."""
    special = path.is_symlink() or (path.exists() and not path.is_file())
    if special or not os.access(path.parent, os.W_OK):
        path.write_text(text, encoding="utf-8")
        return
    draft = path.with_name(f".taskgroup-{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


class EvidenceFolder:
    """A file for each hang, which only its owner may read. No earlier file is overwritten."""

    def __init__(self, path: Path | None, warn: Warn) -> None:
        """With no `path`, a temporary folder is made for the first hang, and left."""
        self._path, self._warn = path, warn
        if path is not None:
            try:
                path.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=path).close()
            except OSError as error:
                reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                raise InputError(f"cannot write in --evidence {str(path)!r}: {reason}") from None

    def save(self, name: str, evidence: dict[str, Any]) -> Path | None:
        text = json.dumps(evidence, indent=1) + "\n"
        if self._path is not None:
            try:
                return _create(self._path, name, text)
            except OSError as error:
                self._warn(f"cannot save evidence in {str(self._path)!r}: {error.strerror}")
        try:
            self._path = Path(tempfile.mkdtemp(prefix="taskgroup-evidence-"))
            return _create(self._path, name, text)
        except OSError as error:
            self._warn(f"cannot save evidence in a temporary folder: {error.strerror}")
            return None


def _create(folder: Path, name: str, text: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)  # The command under test may have cleaned it away.
    paths = (folder / f"{name}{f'.{n}' if n > 1 else ''}.json" for n in itertools.count(1))
    while True:
        path = next(paths)
        with contextlib.suppress(FileExistsError):
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(fd, "w", encoding="utf-8") as file:
                file.write(text)
            return path
