"""What a thread waits for, read from the variables of the library call in which it stands.

A wait is {"needs": "all" or "any", "places": [...], "timed": bool, "certain": bool}. It is not
certain when something that we cannot see may end it.
"""

from __future__ import annotations

from .pools import ThreadPools
from .variables import where

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    Described = dict[str, Any]

_FUTURES = "concurrent.futures._base"
_THREAD_POOL = "multiprocessing.pool"


def _wait(needs: str, places: list[dict[str, int]], timed: bool, certain: bool = True) -> Described:
    # One of each: a map of a million items has few different places.
    distinct = sorted({tuple(place.items()) for place in places or [{}]})
    return {"needs": needs, "places": list(map(dict, distinct)), "timed": timed, "certain": certain}


def wait_of(stack: list[FrameType], pools: ThreadPools) -> Described | None:
    if where(stack[0]) == ("taskgroup.llvm._latch", "sync"):
        latch = stack[0].f_locals["self"]
        if stack[0].f_locals.get("reached_zero") not in list(latch._sleepers):
            return None
        return _wait("all", [place for _, place in pools.places(id(latch))], timed=False)

    if where(stack[0]) == ("selectors", "select"):
        return _wait("any", [], stack[0].f_locals["timeout"] not in (None, -1))

    depth = 0
    while depth < len(stack) and where(stack[depth])[0] == "threading":
        if where(stack[depth])[1] == "join":
            variables = stack[depth].f_locals
            timed = variables["timeout"] is not None
            return _wait("all", [{"thread": variables["self"].ident}], timed)
        depth += 1
    if where(stack[0]) != ("threading", "wait"):
        return None

    timed = stack[0].f_locals["timeout"] is not None
    module, function = where(stack[depth]) if depth < len(stack) else (None, "")
    if module == _FUTURES:
        return _futures_wait(function, stack[depth].f_locals, pools, timed)
    if module == _THREAD_POOL and function in ("wait", "next"):
        return _thread_pool_wait(stack[depth].f_locals["self"], pools, timed)
    return _wait("any", [], timed)


def _futures_wait(
    function: str, variables: Any, pools: ThreadPools, timed: bool
) -> Described | None:
    if function in ("result", "exception"):
        needs, futures = "all", [variables["self"]]
    elif function == "as_completed":
        needs, futures = "any", list(variables["pending"])
    else:
        needs = "all" if variables["return_when"] == "ALL_COMPLETED" else "any"
        futures = list(variables["not_done"])
    # Not done(), which takes the future's lock.
    unfinished = [future for future in futures if future._state in ("PENDING", "RUNNING")]
    if not unfinished or ("waiter" in variables and variables["waiter"].event.is_set()):
        return None
    places, certain = [], True
    for future in unfinished:
        found = pools.places(id(future))
        if not found:
            found = _through_event_loop(future, pools)
            certain = certain and not found  # the loop may cancel the coroutine
        places.append(found[0][1] if found else {})
    return _wait(needs, places, timed, certain)


def _through_event_loop(future: Any, pools: ThreadPools) -> list[tuple[int, dict[str, int]]]:
    """Follow run_coroutine_threadsafe's future to the executor's future that its task awaits."""
    seen: set[int] = set()
    pending = [future]
    while pending and len(seen) < 1000:
        future = pending.pop()
        if future is None or id(future) in seen:
            continue
        seen.add(id(future))
        if pools.places(id(future)):
            return pools.places(id(future))
        pending += [getattr(future, "_fut_waiter", None), *getattr(future, "_children", ())]
        callbacks = getattr(future, "_done_callbacks", None) or [
            callback for callback, _ in getattr(future, "_callbacks", None) or ()
        ]
        for callback in list(callbacks):
            if getattr(callback, "__name__", "") == "_call_check_cancel":  # asyncio's chaining
                cell = callback.__closure__[callback.__code__.co_freevars.index("source")]
                pending.append(cell.cell_contents)
    return []


def _thread_pool_wait(result: Any, pools: ThreadPools, timed: bool) -> Described | None:
    tasks = pools.places((id(result._pool._inqueue), result._job))
    if not hasattr(result, "_items"):  # apply or map: every chunk must finish
        return None if result.ready() else _wait("all", [place for _, place in tasks], timed)
    if result._items:
        return None
    if type(result).__name__ == "IMapIterator":
        return _wait("all", [place for index, place in tasks if index == result._index], timed)
    # Unordered: any result will do, and one may be on its way unless all are accounted for.
    certain = result._length == result._index + len(tasks) or (
        bool(tasks) and max(index for index, _ in tasks) + 1 == result._index + len(tasks)
    )
    return _wait("any", [place for _, place in tasks], timed, certain)
