"""Saving the evidence of each hang."""

import contextlib
import itertools
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from repro._support import InputError


class EvidenceFolder:
    """A file for each hang, which only its owner may read. No earlier file is overwritten."""

    def __init__(self, path: Path | None, warn: Callable[[str], object]) -> None:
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
