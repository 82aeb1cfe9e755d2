"""Which locks a frame holds, and which it asks for."""

import ast
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace

from stress._diagnosis.model import DumpFrame, LockUse
from stress._diagnosis.source.files import (
    Function,
    Position,
    blocks,
    calls_in,
    expressions,
    last_name,
    receiver,
    statements,
)

_LOCK_FUNCTION = re.compile(r"_?(acquire|release)_?(\w+)")  # as logging's `_acquireLock()`


def locks_of(frame: DumpFrame, at: Position, callee: str | None) -> DumpFrame:
    """The frame with its `holds` and `wants`. `callee` names the function that it has called."""
    holds = []
    for lock, line, paired in _held(at):
        use = replace(_use(lock, line, frame, at), paired=paired)
        holds.append(replace(use, key="", certain=False) if _is_rebound(lock, line, at) else use)
    wants = []
    statement = at.statement
    if isinstance(statement, ast.With):
        items = [_use(item.context_expr, at.line, frame, at) for item in statement.items]
        entering = callee in (None, "__enter__", "acquire")
        # A callee that the line does not name is a finalizer or a signal handler.
        is_plain = not calls_in(expressions(statement))
        interrupted = is_plain and all(last_name(i.context_expr) != callee for i in statement.items)
        is_inside = interrupted or statement.body[0].lineno == at.line
        if callee in ("__exit__", "__del__") or (not entering and is_inside):
            holds += items
        else:
            # A line does not say which of its items the frame has reached.
            holds += [replace(item, certain=False) for item in items[:-1]]
            wants += [item for item in items if entering or item.name.endswith(")")]
    for call in at.calls:
        action, wanted = _action(call)
        if action == "acquire" and wanted and _blocks(call):
            use = _use(wanted, at.line, frame, at)
            paired = use.name in _released(at.scope, at.line, None)
            wants.append(replace(use, timed=_has_timeout(call), paired=paired, entered=False))
    # The frame may stand in any call on its line.
    other_calls = any(_action(call)[0] != "acquire" for call in at.calls)
    if len(wants) > 1 or other_calls:
        wants = [replace(use, certain=False) for use in wants]
    return replace(frame, holds=tuple(holds), wants=tuple(wants))


def _held(at: Position) -> Iterator[tuple[ast.expr, int, bool]]:
    """Each lock that was taken on the way to the line and not released.

    With it come the line that took it, and whether the function will release it.
    """
    for parent, node in zip((at.scope, *at.enclosing), at.enclosing, strict=False):
        if isinstance(parent, ast.With) and parent is not at.statement:
            for item in parent.items:
                for lock in (item.context_expr, *_inner_locks(item.context_expr, at)):
                    if ast.unparse(lock) not in _released(at.scope, parent.lineno, at):
                        yield lock, parent.lineno, True
        elif isinstance(parent, ast.For) and node in parent.body:
            yield from ((lock, parent.lineno, True) for lock in _inner_locks(parent.iter, at))
        taken = [found for earlier in _before(node, parent) for found in _acquired(earlier)]
        if isinstance(parent, ast.If) and node in parent.body:
            taken += _acquired_by(parent.test)
        for lock, line in taken:
            if (name := ast.unparse(lock)) not in _released(at.scope, line, at):
                yield lock, line, name in _released(at.scope, line, None)


def _is_rebound(lock: ast.expr, since: int, at: Position) -> bool:
    """Whether a variable in the expression has changed since the lock was taken."""
    names = {node.id for node in ast.walk(lock) if isinstance(node, ast.Name)}
    return any(
        isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in names
        for statement in statements(at.scope)
        if since < getattr(statement, "lineno", 0) < at.line
        for part in expressions(statement)
        for node in ast.walk(part)
    )


def _before(node: ast.AST, parent: ast.AST) -> list[ast.AST]:
    """The statements before `node` in its own block."""
    for _, block in ast.iter_fields(parent):
        if isinstance(block, list) and node in block:
            return block[: block.index(node)]
    return []


def _acquired(statement: ast.AST) -> list[tuple[ast.expr, int]]:
    """The lock that is held once this statement has run, if it takes one."""
    match statement:
        case ast.Expr(value=ast.Call() as call) if _blocks(call) and not _has_timeout(call):
            return _acquired_by(call)
        case ast.If(test=ast.UnaryOp(op=ast.Not(), operand=attempt), body=[*_, last]):
            if isinstance(last, ast.Return | ast.Raise | ast.Continue | ast.Break):
                return _acquired_by(attempt)
    return []


def _acquired_by(call: ast.expr) -> list[tuple[ast.expr, int]]:
    action, lock = _action(call) if isinstance(call, ast.Call) else (None, None)
    return [(lock, call.lineno)] if action == "acquire" and lock else []


def _released(scope: ast.AST, since: int, until: Position | None) -> set[str]:
    """The locks that the scope releases after line `since`, and before `until` if that is given."""
    return {
        ast.unparse(lock)
        for statement in statements(scope)
        if since < getattr(statement, "lineno", 0) < (until.line if until else 1 << 30)
        for action, lock in map(_action, calls_in(expressions(statement)))
        if action == "release" and lock
    }


def _inner_locks(manager: ast.expr, at: Position) -> Iterator[ast.expr]:
    """The locks that a generator of this file, such as a `@contextmanager`, holds as it yields."""
    if not isinstance(manager, ast.Call):
        return
    for function in at.file.functions.get(last_name(manager), [])[:1]:
        for lock in _held_at_yield(function):
            match lock, receiver(manager):
                case ast.Attribute(value=ast.Name(id="self"), attr=name), ast.expr() as owner:
                    yield ast.Attribute(owner, name, ast.Load())
                case ast.Name(), _:
                    yield lock


def _held_at_yield(function: Function) -> Iterator[ast.expr]:
    def yields(code: ast.AST) -> bool:
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(code))

    for statement in blocks(function) if yields(function) else ():
        yield from (lock for lock, _ in _acquired(statement))
        if isinstance(statement, ast.With) and yields(statement):
            yield from (item.context_expr for item in statement.items)


def _action(call: ast.Call) -> tuple[str | None, ast.expr | None]:
    """Whether a call does "acquire" or "release", and of which lock."""
    name = last_name(call)
    if name in ("acquire", "__enter__", "release"):
        return name.replace("__enter__", "acquire"), receiver(call)
    if found := _LOCK_FUNCTION.fullmatch(name):
        owner = receiver(call)
        lock = ast.Attribute(owner, found[2], ast.Load()) if owner else ast.Name(found[2])
        return found[1], lock
    return None, None


def _blocks(call: ast.Call) -> bool:
    """False if a call of `acquire` only tries the lock."""
    given = call.args[:1] + [key.value for key in call.keywords if key.arg == "blocking"]
    return not any(isinstance(node, ast.Constant) and not node.value for node in given)


def _has_timeout(call: ast.Call) -> bool:
    return len(call.args) > 1 or any(key.arg != "blocking" for key in call.keywords)


def _use(lock: ast.expr, line: int, frame: DumpFrame, at: Position) -> LockUse:
    name = ast.unparse(lock)
    seen = frame.local(name)
    # py-spy shows a Condition as itself, where the probe shows the lock inside it.
    if seen and seen.addr and seen.type != "cell":
        return LockUse(name, f"{seen.addr:#x}", line, seen.type, seen.owner)
    made = at.file.assigned.get(last_name(lock))
    key = _key(lock, frame, at) or ""
    if isinstance(made, ast.Call) and last_name(made) == "Condition" and made.args and key:
        key = f"{key.rpartition('.')[0]}.{last_name(made.args[0])}"
    is_named = isinstance(lock, ast.Name | ast.Attribute)
    return LockUse(name, key, line, last_name(made) if made and is_named else None)


def _key(node: ast.expr, frame: DumpFrame, at: Position) -> str | None:
    """The way to an object from an address or a module. None if the dump does not show one."""
    match node:
        case ast.Name(id=name) if name in at.variables:
            seen = frame.local(name)
            if seen and seen.type is None and seen.value:  # a number or a text, as an index
                return f"#{zlib.crc32(ascii(seen.value).encode())}"
            return f"{seen.addr:#x}" if seen and seen.addr and seen.type != "cell" else None
        case ast.Name(id=name):
            return at.file.imported.get(name, f"{at.file.module}.{name}")
        case ast.Constant(value=value):
            spelled = f'"{value}"' if isinstance(value, str) else str(value)  # as py-spy does
            return f"#{zlib.crc32(ascii(spelled).encode())}"
        case ast.Attribute(value=owner, attr=name):
            start = _key(owner, frame, at)
            return start and f"{start}.{name}"
        case ast.Subscript(value=owner, slice=index):
            start, inner = _key(owner, frame, at), _key(index, frame, at)
            return start and inner and f"{start}[{inner}]"
        # A class makes a new object at each call.
        case ast.Call(func=function, args=arguments, keywords=[]) if last_name(node).islower():
            parts = [_key(part, frame, at) for part in (function, *arguments)]
            return f"{parts[0]}({parts[1:]})" if all(parts) else None
    return None
