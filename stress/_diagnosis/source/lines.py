"""The line on which a frame must stand, given the function that it has called."""

import ast
from collections.abc import Iterator

from stress._diagnosis.source.files import (
    Function,
    SourceFile,
    blocks,
    calls_in,
    expressions,
    last_name,
)


def guess_line(file: SourceFile, function: str, callee: str | None) -> int | None:
    """The one line of the function that makes this call. Of nested locks, the innermost counts."""
    if callee is None:
        return None
    found = [each for node in file.functions.get(function, []) for each in _lines(node, callee, 0)]
    deepest = max((depth for depth, _ in found), default=0)
    lines = {line for depth, line in found if depth == deepest}
    return lines.pop() if len(lines) == 1 else None


def _lines(parent: ast.AST, callee: str, depth: int) -> Iterator[tuple[int, int]]:
    """Each line that may call `callee`. If that takes a lock, with how many were taken before."""
    takes_lock = callee in ("acquire", "__enter__")
    for statement in blocks(parent):
        if isinstance(statement, Function | ast.ClassDef):
            continue
        nodes = [node for part in expressions(statement) for node in ast.walk(part)]
        deferred = calls_in(node for node in nodes if isinstance(node, ast.Lambda))
        for call in calls_in(expressions(statement)):
            if last_name(call) == callee and call not in deferred:
                yield depth, call.lineno
                depth += takes_lock
        if takes_lock and isinstance(statement, ast.With):
            yield depth, statement.lineno
            yield from _lines(statement, callee, depth + 1)
        else:
            yield from _lines(statement, callee, depth)
