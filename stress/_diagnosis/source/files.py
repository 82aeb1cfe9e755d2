"""Parsed source files, and the place of a frame in one."""

import ast
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MAX_BYTES = 2 << 20
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


class SourceFile:
    """One file's syntax tree, with the names that the whole file defines."""

    def __init__(self, path: str, source: bytes) -> None:
        self.lines = source.splitlines()
        # A bad escape would print a warning, and no thread can silence warnings for itself alone.
        self.tree = tree = ast.parse(re.sub(rb"\\[^\r\n]", b"__", source))
        file = PurePath(path)
        self.module = file.parent.name if file.stem == "__init__" else file.stem
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self.imported: dict[str, str] = {}  # by local name: "module.name", or "module"
        self.assigned: dict[str, ast.expr] = {}  # by the last part of the target's name
        for node in statements(tree, into_functions=True):
            if isinstance(node, Function):
                self.functions[node.name].append(node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                origin = (getattr(node, "module", None) or "").rpartition(".")[2]
                for alias in node.names:
                    whole = f"{origin}.{alias.name}".lstrip(".")
                    self.imported[alias.asname or alias.name] = whole
            elif isinstance(node, ast.Assign):
                for target in node.targets:
                    self._note(target, node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                self._note(node.target, node.value)

    def _note(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self._note(*pair)
        elif isinstance(value, ast.Call):
            self.assigned[last_name(target)] = value

    @functools.cached_property
    def calls(self) -> list[ast.Call]:
        """Every call in the file."""
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]

    def locate(self, function: str, line: int) -> "Position | None":
        """Where a frame stands. None if the file has no such function there: it has changed."""
        name = function.rpartition(".")[2]
        chain: list[ast.AST] = [self.tree]
        while inner := [node for node in blocks(chain[-1]) if _spans(node, line)]:
            chain.append(inner[-1])
        scopes = [node for node in chain if isinstance(node, Function | ast.ClassDef)]
        if name == "<module>":
            scope: ast.AST | None = self.tree if len(chain) > 1 else None
        elif name.startswith("<"):  # a lambda or a comprehension
            kinds = ast.Lambda if name == "<lambda>" else (ast.ListComp, ast.GeneratorExp)
            nodes = (n for e in expressions(chain[-1]) for n in ast.walk(e) if _spans(n, line))
            scope = next((n for n in reversed(list(nodes)) if isinstance(n, kinds)), None)
            return Position(self, line, scope, tuple(scopes), ()) if scope else None
        else:
            scope = next((node for node in reversed(scopes) if node.name == name), None)
        if scope is None:
            return None
        depth = chain.index(scope)
        outer = tuple(node for node in chain[:depth] if isinstance(node, Function))
        return Position(self, line, scope, outer, tuple(chain[depth + 1 :]))


@dataclass(frozen=True, eq=False)
class Position:
    """A line, and the code around it."""

    file: SourceFile
    line: int
    scope: ast.AST  # the frame's function, lambda, class or module
    outer: tuple[ast.AST, ...]  # the functions in which the scope is defined
    enclosing: tuple[ast.AST, ...]  # the scope's statements that span the line, outermost first

    @functools.cached_property
    def statement(self) -> ast.AST:
        """The statement on the line. A compound one is meant, if its header is there too."""
        headers = (n for n in self.enclosing if getattr(n, "lineno", None) == self.line)
        return next(headers, self.enclosing[-1] if self.enclosing else self.scope)

    @property
    def text(self) -> str:
        return self.file.lines[self.line - 1].decode(errors="replace")

    @functools.cached_property
    def calls(self) -> list[ast.Call]:
        """The calls in which the frame may stand."""
        parts = [self.statement, *self.enclosing[-1:]]
        nodes = {n: None for part in parts for e in expressions(part) for n in ast.walk(e)}
        return [node for node in nodes if isinstance(node, ast.Call) and _spans(node, self.line)]

    @functools.cached_property
    def variables(self) -> frozenset[str]:
        """The names that mean a local or closure variable here, and not a global one."""
        names, declared_global = set(), set[str]()
        for scope in () if isinstance(self.scope, ast.Module) else (self.scope, *self.outer):
            for node in ast.walk(scope):
                if isinstance(node, ast.arg):
                    names.add(node.arg)
                elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    names.add(node.id)
                elif isinstance(node, ast.Global):
                    declared_global.update(node.names)
        return frozenset(names - declared_global)


def read(path: str) -> SourceFile | None:
    """The parsed file, if it is on this machine and this Python can parse it."""
    try:
        status = os.stat(path)
        if os.path.isfile(path) and status.st_size <= _MAX_BYTES:
            return _parse(path, status.st_mtime_ns)
    # SystemError: on 3.11 the parser can fail if another thread parses at the same time.
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError, SystemError):
        pass
    return None


@functools.lru_cache(maxsize=32)
def _parse(path: str, modified: int) -> SourceFile:
    with open(path, "rb") as file:
        return SourceFile(path, file.read())


def last_name(node: ast.AST) -> str:
    """`lock` of `self.lock`, `locks[i]` gives `locks`, and a call gives its function's name."""
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def receiver(call: ast.Call) -> ast.expr | None:
    """The object whose method is called."""
    return call.func.value if isinstance(call.func, ast.Attribute) else None


def blocks(node: ast.AST) -> Iterator[ast.AST]:
    """The statements directly inside a compound statement."""
    for field in _BLOCKS:
        if isinstance(block := getattr(node, field, None), list):
            for inner in block:
                yield from inner.body if isinstance(inner, ast.match_case) else [inner]


def statements(node: ast.AST, *, into_functions: bool = False) -> Iterator[ast.AST]:
    """All statements inside `node`, in the order of the file."""
    for inner in blocks(node):
        yield inner
        if into_functions or not isinstance(inner, Function | ast.ClassDef):
            yield from statements(inner, into_functions=into_functions)


def expressions(node: ast.AST) -> list[ast.AST]:
    """What a statement evaluates itself, without the statements inside it."""
    inner = ast.stmt | ast.ExceptHandler | ast.match_case
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, inner)]


def calls_in(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [found for node in nodes for found in ast.walk(node) if isinstance(found, ast.Call)]


def _spans(node: ast.AST, line: int) -> bool:
    first, last = getattr(node, "lineno", None), getattr(node, "end_lineno", None)
    return first is not None and last is not None and first <= line <= last
