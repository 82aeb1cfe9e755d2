"""What a frame may yet do for other threads, and which work it has handed to a pool."""

import ast
from collections.abc import Iterable, Iterator

from stress._diagnosis.model import ANY_CALL, FrameCode
from stress._diagnosis.source.files import (
    Function,
    Position,
    SourceFile,
    blocks,
    calls_in,
    expressions,
    last_name,
    receiver,
    statements,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Methods that end another thread's wait; and `acquire`, which shows whose a `release` is.
_WAKING = _words(
    "put get set notify notify_all acquire release task_done set_result set_exception abort"
)
# Calls that end nobody's wait. A thread that makes only these is a mere heartbeat.
_HARMLESS = _words(
    "sleep time monotonic perf_counter now strftime pause wait is_set is_alive qsize empty locked"
    " print len str repr int float range min max round format getpid active_count random"
    " uniform debug info warning error exception critical"
)
_WAITING = _words("wait wait_for get put join acquire")
_SUBMITTING = _words("submit map starmap imap imap_unordered apply apply_async map_async put")
# A coroutine calls these to run a function on its event loop's pool.
_OFFLOADING = _words("to_thread run_in_executor run_sync run_in_threadpool getaddrinfo")


def code_of(at: Position) -> FrameCode:
    """What the source around a line says of its frame."""
    loops = [node for node in at.enclosing if isinstance(node, ast.While | ast.For)]
    endless = any(map(_is_endless, loops))
    waited = (receiver(call) for call in at.calls if last_name(call) in _WAITING)
    entered = (item.context_expr for item in getattr(at.statement, "items", ()))
    return FrameCode(
        calls=tuple(sorted(_calls_ahead(at, loops, endless))),
        endless=endless,
        subject=next((last_name(node) for node in (*waited, *entered) if node), None),
        submits=tuple(sorted(_submitted(at))),
        runs_in=tuple(sorted(_pools_of(at))),
        serves=_served_queue(loops),
    )


def catches_interrupt(at: Position) -> bool:
    """Whether the line is inside a `try` that expects Ctrl-C."""
    handlers = (h for node in at.enclosing if isinstance(node, ast.Try) for h in node.handlers)
    return any(h.type and "KeyboardInterrupt" in ast.unparse(h.type) for h in handlers)


def stop_handlers(file: SourceFile) -> Iterator[bool]:
    """For each handler of a stop signal that the file installs, whether it exits the program."""
    for call in file.calls:
        if last_name(call) == "signal" and len(call.args) == 2:
            number, handler = call.args
            is_stop = last_name(number) in ("SIGINT", "SIGTERM", "SIGHUP")
            if is_stop and not last_name(handler).startswith("SIG_"):
                code = [handler, *file.functions.get(last_name(handler), [])]
                nodes = (node for part in code for node in ast.walk(part))
                yield any(isinstance(n, ast.Raise) or last_name(n) == "exit" for n in nodes)


def daemon_targets(file: SourceFile) -> Iterator[str]:
    """The names of the functions that the file starts in daemon threads."""
    for call in file.calls:
        given = {key.arg: key.value for key in call.keywords}
        if "target" in given and getattr(given.get("daemon"), "value", None) is True:
            target = given["target"]
            yield "<lambda>" if isinstance(target, ast.Lambda) else last_name(target)


def _is_endless(loop: ast.AST) -> bool:
    return (
        isinstance(loop, ast.While)
        and isinstance(loop.test, ast.Constant)
        and not any(isinstance(node, ast.Break | ast.Return) for node in statements(loop))
    )


def _calls_ahead(at: Position, loops: list[ast.While | ast.For], endless: bool) -> set[str]:
    first = loops[0].lineno if loops else getattr(at.statement, "lineno", at.line)
    if endless:
        ahead: list[ast.AST] = [loops[0]]
    elif not at.enclosing:
        ahead = expressions(at.scope)
    else:
        later = (s for s in statements(at.scope) if getattr(s, "lineno", 0) >= first)
        ahead = [part for s in later if not isinstance(s, Function) for part in _parts(s)]
    ahead += (item for node in at.enclosing for item in getattr(node, "items", ()))
    found = _effects(ahead, at.file, set())
    # A function's variables are dropped when it returns, which can give back what it took earlier.
    in_function = isinstance(at.scope, Function) and not endless
    if in_function and ANY_CALL in _effects(blocks(at.scope), at.file, set()):
        found.add(ANY_CALL)
    return found


def _parts(statement: ast.AST) -> list[ast.AST]:
    return [statement] if isinstance(statement, ast.For) else expressions(statement)


def _effects(code: Iterable[ast.AST], file: SourceFile, followed: set[str]) -> set[str]:
    """The waking calls in some code and in the file's functions that it calls, as "name.method"."""
    found = set()
    for node in (node for part in code for node in ast.walk(part)):
        if isinstance(node, ast.Attribute) and node.attr.removesuffix("_nowait") in _WAKING:
            found.add(f"{last_name(node.value)}.{node.attr.removesuffix('_nowait')}")
        elif isinstance(node, ast.withitem):
            found.update(f"{last_name(node.context_expr)}.{m}" for m in ("acquire", "release"))
        elif isinstance(node, ast.For | ast.comprehension) and last_name(node.iter) != "range":
            found.add(ANY_CALL)  # the iterator may be a generator, or read a pipe
        elif isinstance(node, ast.Call):
            name, owner = last_name(node), receiver(node)
            is_ours = name in file.functions and (owner is None or last_name(owner) == "self")
            if name in file.functions and name not in followed:
                followed.add(name)
                found |= _effects(file.functions[name], file, followed)
            if not (is_ours or name in _HARMLESS or name.removesuffix("_nowait") in _WAKING):
                found.add(ANY_CALL)
    return found


def _submission(call: ast.Call, file: SourceFile) -> str | None:
    """As "pool:function", if the call hands work to a pool or to an event loop."""
    name, owner, arguments = last_name(call), receiver(call), call.args
    if name in _OFFLOADING and not (owner and last_name(owner) == "socket"):
        pool = "loop"
        if name == "run_in_executor" and arguments:
            pool, arguments = last_name(arguments[0]) or pool, arguments[1:]
    elif name == "run_coroutine_threadsafe" or (owner and last_name(owner) == "from_thread"):
        return _through_loop(arguments[0], file, set()) if arguments else None
    elif name in _SUBMITTING and owner:
        pool = last_name(owner)
    else:
        return None
    return f"{pool}:{last_name(arguments[0]) if arguments else ''}"


def _through_loop(awaited: ast.expr, file: SourceFile, followed: set[str]) -> str:
    """The submission that a coroutine makes, if it awaits nothing else; or else "coroutine:"."""
    name = last_name(awaited)
    if name in _OFFLOADING:
        return (isinstance(awaited, ast.Call) and _submission(awaited, file)) or "loop:"
    if name in followed:
        return "coroutine:"
    found = {
        _through_loop(node.value, file, followed | {name})
        for function in file.functions.get(name, [])
        for node in ast.walk(function)
        if isinstance(node, ast.Await) and not _is_brief_sleep(node.value)
    }
    return min(found) if found and "coroutine:" not in found else "coroutine:"


def _is_brief_sleep(awaited: ast.expr) -> bool:
    match awaited:
        case ast.Call(args=[ast.Constant(value=int() | float() as seconds)]):
            return last_name(awaited) == "sleep" and seconds <= 1
    return False


def _submitted(at: Position) -> set[str]:
    """The submissions that the wait on this line is about.

    A submission passes to each variable that shares a statement with it, or with a variable that
    has it already. So the wait in `f = pool.submit(g); f.result()` has one, and so has that in
    `pool.submit(g, done); done.wait()`.
    """
    carried: dict[str, set[str]] = {}

    def found_in(statement: ast.AST) -> tuple[set[str], set[str]]:
        parts = expressions(statement)
        nodes = [node for part in parts for node in ast.walk(part)]
        calls = calls_in(parts)
        callees = {call.func for call in calls}
        names = {last_name(n) for n in nodes if isinstance(n, ast.Name | ast.Attribute)}
        names -= {"self", *map(last_name, callees)}
        found = {found for call in calls if (found := _submission(call, at.file))}
        names -= {part for each in found for part in each.split(":")}
        return names, found.union(*(carried.get(name, ()) for name in names))

    for statement in statements(at.scope) if at.enclosing else ():
        if statement is not at.statement and getattr(statement, "lineno", 0) < at.line:
            names, found = found_in(statement)
            for name in names:
                carried.setdefault(name, set()).update(found)
    # The arguments of `event.wait` or `queue.get` are timeouts, and not what is waited for.
    waits = [receiver(call) for call in at.calls if last_name(call) in ("wait", "get")]
    objects = [each for each in waits if each and not _is_module(each, at.file)]
    names, found = found_in(ast.Tuple(objects) if objects else at.statement)
    for name in names - at.variables:  # a future in a global variable or an attribute
        if isinstance(made := at.file.assigned.get(name), ast.Call):
            found.update(filter(None, [_submission(made, at.file)]))
    # A pool that the function makes is not the one that it runs in, whatever its name.
    made_here = set(_made_by(at.scope))
    return {f"new {each}" if each.partition(":")[0] in made_here else each for each in found}


def _made_by(scope: ast.AST) -> Iterator[str]:
    """The variables to which a function gives a new object of some class."""
    for node in ast.walk(scope) if isinstance(scope, Function) else ():
        match node:
            case (
                ast.withitem(context_expr=ast.Call() as call, optional_vars=ast.Name(id=name))
                | ast.Assign(value=ast.Call() as call, targets=[ast.Name(id=name)])
            ) if not last_name(call).islower():
                yield name


def _is_module(node: ast.expr, file: SourceFile) -> bool:
    return last_name(node) == "futures" or (isinstance(node, ast.Name) and node.id in file.imported)


def _pools_of(at: Position) -> set[str]:
    """The names of the pools to which the file submits this function."""
    name = getattr(at.scope, "name", None)
    given = (c for c in at.file.calls if any(at.scope is a or last_name(a) == name for a in c.args))
    found = (_submission(call, at.file) for call in given)
    return {each.partition(":")[0] for each in found if each} - {"coroutine"}


def _served_queue(loops: list[ast.While | ast.For]) -> str | None:
    """The queue from which the outermost loop takes an item in each round."""
    for loop in loops[:1]:
        parts = [*expressions(loop), *(e for s in statements(loop) for e in expressions(s))]
        for call in calls_in(parts):
            taker = call.args[0] if last_name(call) == "iter" and call.args else call.func
            takes_no_key = taker is not call.func or not call.args
            if isinstance(taker, ast.Attribute) and taker.attr == "get" and takes_no_key:
                return last_name(taker.value)
    return None
