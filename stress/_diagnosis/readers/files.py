"""Opening a saved dump."""

import sys
from pathlib import Path

from repro._support import InputError
from stress._diagnosis.model import Dump

MAX_MEGABYTES = 64


def read_file(path: str) -> list[Dump]:
    """The dumps in a file, or in standard input for "-": one for each process.

    Raises InputError if the file cannot be read or holds no dump.
    """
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
    except MemoryError:
        raise InputError(f"{path} does not fit in memory: cut it down to the dump") from None


def read(data: bytes) -> list[Dump]:
    """As `read_file`, for a file's content."""
    # Imported here, since its patterns take long to compile and a live process needs none of them.
    from stress._diagnosis.readers.content import dumps_in

    return dumps_in(data)
