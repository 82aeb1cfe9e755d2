"""What the source assigns a call's result to, such as `b` in `a = Lock(); b = Lock()`."""

import ast
import itertools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple


class Assigned(NamedTuple):
    target: str  # as written, such as "self._lock" or "locks['a']"
    repeated: bool  # the call is the element of a list comprehension, and `target` is the list


_Position = tuple[int | None, int | None]  # the line and column where a call ends


class Assignments:
    """Parses each file once."""

    def __init__(self) -> None:
        self._files: dict[str, dict[_Position, Assigned]] = {}

    def of(self, code: CodeType, offset: int) -> Assigned | None:
        """For the call at this bytecode offset. None if the source does not name its result."""
        if code.co_filename not in self._files:
            self._files[code.co_filename] = dict(_in_file(code.co_filename))
        _, line, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
        return self._files[code.co_filename].get((line, column))


def _in_file(file: str) -> Iterator[tuple[_Position, Assigned]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it read the file.
            tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):  # The file has changed since.
        return
    for node in ast.walk(tree):
        match node:
            case (
                ast.Assign(targets=[target, *_], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.NamedExpr(target=target, value=value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                yield from _unpacked(target, value)


def _unpacked(target: ast.expr, value: ast.expr) -> Iterator[tuple[_Position, Assigned]]:
    match target, value:
        case (ast.Tuple(targets) | ast.List(targets), ast.Tuple(values) | ast.List(values)):
            if not any(isinstance(each, ast.Starred) for each in [*targets, *values]):
                for pair in zip(targets, values, strict=False):
                    yield from _unpacked(*pair)
        # Not `locks[key]`, which would be the same name for every key.
        case (ast.Name() | ast.Attribute() | ast.Subscript(slice=ast.Constant()), _):
            yield from _calls_in(ast.unparse(target), value)


def _calls_in(target: str, value: ast.expr) -> Iterator[tuple[_Position, Assigned]]:
    match value:
        case ast.Call():
            yield (value.end_lineno, value.end_col_offset), Assigned(target, False)
        case ast.ListComp(ast.Call() as call, [ast.comprehension()]):
            yield (call.end_lineno, call.end_col_offset), Assigned(target, True)
        case ast.BoolOp(values=choices):
            for choice in choices:
                yield from _calls_in(target, choice)
        case ast.IfExp(body=first, orelse=second):
            yield from _calls_in(target, first)
            yield from _calls_in(target, second)
        case ast.List(items) | ast.Tuple(items):
            plain = itertools.takewhile(lambda item: not isinstance(item, ast.Starred), items)
            for index, item in enumerate(plain):
                yield from _calls_in(f"{target}[{index}]", item)
        case ast.Dict(keys, items):
            for key, item in zip(keys, items, strict=True):
                if isinstance(key, ast.Constant):
                    yield from _calls_in(f"{target}[{key.value!r}]", item)
