"""What a frame may yet do for other threads, and which work it has handed to a pool."""

import ast
from collections.abc import Iterable, Iterator
from itertools import chain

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
_PERMITS = _words("Lock Semaphore BoundedSemaphore")
_WAITING = _words("wait wait_for get put join acquire")
_ENDED_BY = {"wait": ("set", "notify", "notify_all"), "get": ("put",), "put": ("get",)}
_SUBMITTING = _words("submit map starmap imap imap_unordered apply apply_async map_async put")
# A coroutine calls these to run a function on its event loop's pool.
_OFFLOADING = _words(
    "to_thread run_in_executor run_sync run_in_threadpool getaddrinfo sync_to_async"
)
# And a thread calls these to run a coroutine on the loop.
_ONTO_LOOP = _words("run_coroutine_threadsafe async_to_sync")


def code_of(at: Position) -> FrameCode:
    """What the source around a line says of its frame."""
    loops = [node for node in at.enclosing if isinstance(node, ast.While | ast.For)]
    endless = any(map(_is_endless, loops))
    waited = (receiver(call) for call in at.calls if last_name(call) in _WAITING)
    entered = (item.context_expr for item in getattr(at.statement, "items", ()))
    subject = next((last_name(node) for node in (*waited, *entered) if node), None)
    return FrameCode(
        calls=tuple(sorted(_calls_ahead(at, loops, endless))),
        endless=endless,
        subject=subject,
        submits=tuple(sorted(_submitted(at))),
        runs_in=tuple(sorted(_pools_of(at))),
        serves=_served_queue(loops),
        ended_by_task=_is_ended_by_task(at, subject),
        scoped=_is_scoped(subject, at.file),
        polls=bool(loops) and _polls(at, loops[-1]),
    )


def catches_interrupt(at: Position) -> bool:
    """Whether the line is inside a `try` that expects Ctrl-C."""
    handlers = (h for node in at.enclosing if isinstance(node, ast.Try) for h in node.handlers)
    return any(h.type and "KeyboardInterrupt" in ast.unparse(h.type) for h in handlers)


def stop_handlers(file: SourceFile) -> Iterator[bool]:
    """For each handler of a stop signal that the file installs, whether it exits the program."""
    for number, code in _handlers(file):
        if number in ("SIGINT", "SIGTERM", "SIGHUP"):
            nodes = (node for part in code for node in ast.walk(part))
            yield any(isinstance(n, ast.Raise) or last_name(n) == "exit" for n in nodes)


def handler_calls(file: SourceFile) -> set[str]:
    """The waking calls of all the signal handlers that the file installs."""
    return _effects((part for _, code in _handlers(file) for part in code), file, set())


def _handlers(file: SourceFile) -> Iterator[tuple[str, list[ast.AST]]]:
    for call in file.calls:
        if last_name(call) == "signal" and len(call.args) == 2:
            number, handler = call.args
            if not last_name(handler).startswith("SIG_"):
                yield last_name(number), [handler, *file.functions.get(last_name(handler), [])]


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


def _is_ended_by_task(at: Position, subject: str | None) -> bool:
    """Whether the code that submits this function goes on to submit one that ends its wait."""
    enders = {f"{subject}.{m}" for call in at.calls for m in _ENDED_BY.get(last_name(call), ())}
    name, file = getattr(at.scope, "name", None), at.file
    for scope in (file.tree, *chain(*file.functions.values())) if enders and name else ():
        parts = (part for each in statements(scope) for part in expressions(each))
        calls = sorted(calls_in(parts), key=lambda call: (call.lineno, call.col_offset))
        later: list[tuple[str, str]] = []
        for call in reversed(calls):
            pool, _, task = (_submission(call, file) or "").partition(":")
            if task == name:
                code = (f for to, each in later if to == pool for f in file.functions.get(each, []))
                return not enders.isdisjoint(_effects(code, file, set()))
            later.append((pool, task))
    return False


def _is_scoped(name: str | None, file: SourceFile) -> bool:
    if last_name(file.assigned.get(name or "", file.tree)) not in _PERMITS:
        return False
    paired = set[ast.AST]()
    for function in chain(*file.functions.values()):
        own = list(statements(function))
        calls = [s.value for s in own if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call)]
        if f"{name}.acquire" in _effects([function], file, set(file.functions)):
            if any(isinstance(node, ast.Await | ast.Yield) for node in ast.walk(function)):
                return False
            paired.update(call.func for call in calls)
    uses = (n for n in ast.walk(file.tree) if isinstance(n, ast.Attribute) and n.attr == "release")
    return all(use in paired for use in uses if last_name(use.value) == name)


def _polls(at: Position, loop: ast.While | ast.For) -> bool:
    if isinstance(loop, ast.While) and (asked := calls_in([loop.test])):
        is_idle = not _effects(loop.body, at.file, set())
        if is_idle and all(last_name(call) == "poll" for call in asked):
            return True
    if not any(last_name(call) == "get" and receiver(call) for call in at.calls):
        return False
    tries = [node for node in at.enclosing if isinstance(node, ast.Try)]
    retries = (h.body[0] for node in tries[-1:] for h in node.handlers[:1])
    return any(isinstance(first, ast.Continue | ast.Pass) for first in retries)


def _calls_ahead(at: Position, loops: list[ast.While | ast.For], endless: bool) -> set[str]:
    first = loops[0].lineno if loops else getattr(at.statement, "lineno", at.line)
    if endless:
        ahead: list[ast.AST] = [loops[0]]
    elif not at.enclosing:
        ahead = expressions(at.scope)
    else:
        later = (s for s in statements(at.scope) if getattr(s, "lineno", 0) >= first)
        ahead = [part for s in later if not isinstance(s, Function) for part in _parts(s)]
    # Only a `with` that is under way can release what is taken now, and only if it is ever left.
    left = at.enclosing[at.enclosing.index(loops[0]) :] if endless else at.enclosing
    entered = [item for node in left for item in getattr(node, "items", ())]
    found = _effects([*ahead, *entered], at.file, set())
    found.update(f"{last_name(item.context_expr)}.__exit__" for item in entered)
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
            found.add(f"{last_name(node.context_expr)}.acquire")
        elif isinstance(node, ast.For | ast.comprehension) and last_name(node.iter) != "range":
            found.add(ANY_CALL)  # the iterator may be a generator, or read a pipe
        elif isinstance(node, ast.Call):
            name, owner = last_name(node), receiver(node)
            is_ours = name in file.functions and (owner is None or last_name(owner) == "self")
            if name == "wait" and owner and not (node.args or node.keywords):
                found.add(f"{last_name(owner)}.wait")  # it may be a party at a barrier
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
    elif name in _ONTO_LOOP or "from_thread" in _origin(owner or call.func, file):
        return _through_loop(arguments[0], file, set()) if arguments else None
    elif name in _SUBMITTING and owner:
        pool = last_name(owner)
    else:
        return None
    return f"{pool}:{last_name(arguments[0]) if arguments else ''}"


def _origin(node: ast.expr, file: SourceFile) -> str:
    """The name under which something was imported, or else its own."""
    return file.imported.get(last_name(node), last_name(node))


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
