"""The width of a report, and how it shows a paragraph or a line of source."""

import os
import textwrap

from repro._support import printable
from repro.explorer._record import SourceFrame, ThreadState

WIDTH = 100


def paragraph(text: str) -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def fit(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(0, width - 3)] + "..."


def short_name(file: str) -> str:
    """A file's name, with its package's where it would say nothing alone."""
    folder, name = os.path.split(file)
    return f"{os.path.basename(folder)}/{name}" if name == "__init__.py" else name


def line_of(frame: SourceFrame) -> str:
    return printable(f"{short_name(frame.file)}:{frame.line}  {frame.source}".rstrip())


def place(state: ThreadState) -> str:
    """The user's own line that a thread stands at, else the innermost that there is."""
    if not state.frames:
        return "(at exit)" if state.op in ("exit", "settle") else ""
    own = [frame for frame in state.frames if not frame.library]
    if state.op in ("line", "access") or own:
        return line_of(state.frames[-1] if state.op in ("line", "access") else own[-1])
    inner = [frame for frame in state.frames if not frame.standard] or state.frames
    return printable(f"(in {inner[-1].function})")
