"""Which lock a thread waits for, and who holds it.

A lock is C code and leaves no frame, so this reads the source: the `with` or `.acquire()` on the
thread's line names the lock. An RLock knows its owner. A plain Lock does not; its holder is taken
to be the thread that stands inside a `with` block on it, and such a wait is not certain.
"""

from __future__ import annotations

import _ast
from _thread import LockType, RLock  # type: ignore[attr-defined,unused-ignore]

from . import kernel
from .pools import where
from .waits import wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any


def _walk(node: Any, line: int) -> Iterator[Any]:
    """The nodes that span a line, outermost first."""
    for field in node._fields:
        value = getattr(node, field, None)
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, _ast.AST) and (
                getattr(child, "lineno", line) <= line <= getattr(child, "end_lineno", line)
            ):
                yield child
                yield from _walk(child, line)


def _value(node: Any, frame: FrameType) -> Any:
    """The value of `name.attribute...`, found without running any of the program's code."""
    if isinstance(node, _ast.Name):
        variables = frame.f_locals
        return variables[node.id] if node.id in variables else frame.f_globals.get(node.id)
    if not isinstance(node, _ast.Attribute):
        return None
    owner = _value(node.value, frame)
    try:
        return object.__getattribute__(owner, "__dict__")[node.attr]
    except (AttributeError, KeyError):
        for kind in type(owner).__mro__:
            found = vars(kind).get(node.attr)
            if found is not None:
                is_slot = type(found).__name__ == "member_descriptor"
                return found.__get__(owner) if is_slot else found
    return None


def _source(path: str) -> str:
    """A file's text without its escapes, since a bad one would print a warning when parsed."""
    text = kernel.read(path).lstrip("\ufeff").replace("\r\n", "\n")
    for escape in ("\\\\", "\\'", '\\"'):
        text = text.replace(escape, "__")
    return "\\\n".join(part.replace("\\", "_") for part in text.split("\\\n"))


def _blocks(call: Any) -> bool:
    """False if a call of `acquire` only tries the lock."""
    given = call.args[:1] + [key.value for key in call.keywords if key.arg == "blocking"]
    return not any(isinstance(node, _ast.Constant) and not node.value for node in given)


def _owner(lock: Any) -> int:
    return int(repr(lock).split("owner=")[1].split()[0])


class LockReader:
    def __init__(self, candidates: dict[int, str | None]) -> None:
        self._candidates = candidates  # the activity of each thread that may wait for a lock
        self._trees: dict[str, Any] = {}

    def wait_of(self, ident: int, still: dict[int, list[FrameType]]) -> dict[str, Any] | None:
        top = still[ident][0]
        package = str(where(top)[0]).partition(".")[0]
        if ident not in self._candidates or package in ("threading", "taskgroup"):
            return None
        wanted, other_calls = [], False
        for node in self._nodes(top):
            if isinstance(node, _ast.With) and not self._inside(node, top):
                wanted += [(_value(item.context_expr, top), False) for item in node.items]
            elif isinstance(node, _ast.Call) and getattr(node.func, "attr", "") != "acquire":
                other_calls = True
            elif isinstance(node, _ast.Call) and _blocks(node):
                timed = len(node.args) > 1 or any(key.arg != "blocking" for key in node.keywords)
                wanted.append((_value(node.func.value, top), timed))  # type: ignore[attr-defined]
        if self._candidates[ident] == "sleep":  # whatever it stands in has a timeout
            wanted = [(lock, timed) for lock, timed in wanted if timed]
        # The thread may stand in any call on its line.
        certain = len(wanted) == 1 and not other_calls
        for lock, timed in wanted:
            if type(lock) is RLock and _owner(lock) not in (0, ident):
                return wait("all", [{"thread": _owner(lock)}], timed, certain)
            if type(lock) is LockType and lock.locked():
                holders = [other for other, stack in still.items() if self._holds(stack, lock)]
                if holders or len(wanted) == 1:
                    return wait("any", [{"thread": other} for other in holders], timed, False)
        return None

    def _holds(self, stack: list[FrameType], lock: object) -> bool:
        return any(
            _value(item.context_expr, frame) is lock
            for frame in stack
            if where(frame)[0] != "threading"
            for node in self._nodes(frame)
            if isinstance(node, _ast.With) and self._inside(node, frame)
            for item in node.items
        )

    @staticmethod
    def _inside(block: Any, frame: FrameType) -> bool:
        return bool(block.lineno < block.body[0].lineno <= frame.f_lineno)

    def _nodes(self, frame: FrameType) -> list[Any]:
        path = frame.f_code.co_filename
        if path not in self._trees:
            try:
                self._trees[path] = compile(_source(path), path, "exec", _ast.PyCF_ONLY_AST)
            except (OSError, SyntaxError, ValueError):
                self._trees[path] = None
        tree = self._trees[path]
        nodes = list(_walk(tree, frame.f_lineno)) if tree else []
        # A function defined inside a `with` block does not run inside it.
        return [n for n in nodes if getattr(n, "lineno", 0) >= frame.f_code.co_firstlineno]
