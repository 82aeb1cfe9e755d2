"""A file's text, and diagnostics that point into it."""

import codecs
import re
import shlex
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from repro._support import InputError

MAX_BYTES = 64 * 2**20
# Matches before the marker, which stays as a comment in the part that it opens.
_SPLIT_MARKER = re.compile(r"^(?=[ \t]*// -----(?!-))", re.MULTILINE)

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class Diagnostic(NamedTuple):
    offset: int
    message: str
    note: "Diagnostic | None" = None


class InvalidIR(Exception):
    """The text does not parse, or the IR does not verify."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics


def encode(text: str) -> bytes:
    """The bytes that `text` was read from, even where they were not UTF-8."""
    return text.encode("utf-8", "surrogateescape")


def escape(text: str) -> str:
    """`text` with what a terminal would act on written as MLIR's hexadecimal escapes."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else "".join(f"\\{byte:02X}" for byte in encode(char))
        for char in text
    )


class Source:
    """The text of a file, or of a part of one that starts on line `first_line`."""

    def __init__(self, text: str, name: str = "<text>", first_line: int = 1) -> None:
        self.first_line = first_line
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.name = escape(name)

    @classmethod
    def load(cls, path: str) -> "Source":
        """Read a file, or standard input for "-". Raises InputError."""
        shown = "<stdin>" if path == "-" else escape(path)
        try:
            with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as f:
                data = f.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {shown}: {error.strerror}") from None
        if len(data) > MAX_BYTES:
            raise InputError(f"{shown} is over the size limit of {MAX_BYTES >> 20} MiB")
        if data.startswith(b"ML\xefR"):
            raise InputError(f"{shown} is MLIR bytecode. {cls('', shown).how_to_convert()}")
        for mark, encoding in _MARKS:
            if data.startswith(mark):
                return cls(data.decode(encoding, "replace"), shown)
        return cls(data.decode("utf-8", "surrogateescape"), shown)

    def split(self) -> list["Source"]:
        """The parts between `// -----` lines, which mlir-opt's tests take as separate inputs."""
        parts, line = [], self.first_line
        for text in _SPLIT_MARKER.split(self.text):
            parts.append(Source(text, self.name, line))
            line += text.count("\n")
        return parts

    def first_split_marker(self) -> int | None:
        found = _SPLIT_MARKER.search(self.text)
        return found.start() if found else None

    def how_to_convert(self) -> str:
        name = "FILE.mlir" if self.name.startswith("<") else shlex.quote(self.name)
        split = " -split-input-file" * (self.first_split_marker() is not None)
        return (
            "Only the generic form is read; convert it with: "
            f"mlir-opt -allow-unregistered-dialect -mlir-print-op-generic{split} {name}"
        )

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    @cached_property
    def _extra_bytes(self) -> list[int]:
        """A character's offset, once for each byte that it has after the first."""
        wide = re.finditer(r"[^\0-\x7f]", self.text)
        return [found.start() for found in wide for _ in encode(found[0])[1:]]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, from 1. A column counts bytes of UTF-8, as MLIR's does."""
        line = bisect_right(self._line_starts, offset)
        start = self._line_starts[line - 1]
        extra = bisect_left(self._extra_bytes, offset) - bisect_left(self._extra_bytes, start)
        return self.first_line + line - 1, offset - start + extra + 1

    def where(self, offset: int) -> str:
        return "{}:{}:{}".format(self.name, *self.position(offset))

    def render(self, diagnostics: Sequence[Diagnostic]) -> str:
        return "".join(
            f"{self.where(each.offset)}: {severity}: {escape(each.message)}\n"
            for error in diagnostics
            for severity, each in (("error", error), ("note", error.note))
            if each is not None
        )
