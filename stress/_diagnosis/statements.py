"""What a line of source suggests that a thread is doing.

A call into C (a sleep, a lock, a read) leaves no frame, and most dumps do not say whether the
thread is on a processor. The line itself is the next best witness.
"""

import ast
import functools
import os
import re
import warnings
from dataclasses import replace

from stress._diagnosis.model import Dump, DumpFrame

_MAX_SOURCE_BYTES = 2 << 20
_PATTERNS = [
    ("sleep", r"\bsleep\(|\.acquire\((?:True, *\w|.*timeout=)|\.get\(.*timeout="),
    ("lock", r"\.acquire\(|\bwith [\w.\[\], ]+:|\.get\((?:block=True|True)?\)"),
    ("io", r"\b(?:accept|connect|recv\w*|read\w*|send\w*|select|poll|input|waitpid)\("),
]


def guess(statement: str) -> str | None:
    """One of `_probe.kernel.activity`'s words."""
    for activity, pattern in _PATTERNS:
        if re.search(pattern, statement[:500]):
            return activity
    return None


def with_statements(dump: Dump) -> Dump:
    """Add a guess, or "other", for each thread whose source is here and fits its top frame."""
    read = functools.cache(_read)

    def statement(frame: DumpFrame) -> str | None:
        lines, spans = read(frame.file)
        name, line = frame.function.rpartition(".")[2], frame.line or 0
        if not 0 < line <= len(lines):
            return None
        fits = name.startswith("<") or any(n == name and a <= line <= b for n, a, b in spans)
        return (guess(lines[line - 1]) or "other") if fits else None

    return replace(
        dump,
        threads=tuple(
            replace(thread, statement=statement(thread.frames[0]))
            if thread.frames and thread.statement is None
            else thread
            for thread in dump.threads
        ),
    )


def _read(path: str) -> tuple[list[str], list[tuple[str, int, int]]]:
    """A file's lines, and the name and extent of each function in it."""
    try:
        if not (path.endswith(".py") and os.path.isfile(path)):
            return [], []
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            source = file.read(_MAX_SOURCE_BYTES)
            tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return [], []
    return [line.decode(errors="replace") for line in source.splitlines()], [
        (node.name, node.lineno, node.end_lineno or node.lineno)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
