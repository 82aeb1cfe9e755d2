"""Writing reports. A bad path is refused at the start, and loses nothing later."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from repro._support import InputError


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


def write_file(path: Path, text: str, warn: Callable[[str], object]) -> bool:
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
