"""Calling parallel code from asyncio."""

import contextvars
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from taskgroup._base import CancelledError
from taskgroup._core import Scope, ScopeFrame, check_function, note_others, resolve, this_thread

R = TypeVar("R")
P = ParamSpec("P")


async def run_async(fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Await `fn(*args, **kwargs)` on the event loop's default executor, as with `to_thread`.

    Cancelling the await cancels the loops and groups inside `fn`, and makes `cancelled()` true
    there. The cancellation is passed on only when `fn` has ended, so nothing is left running.
    Returns what `fn` returns and raises what it raises. Raises TypeError for an `async def`.

        sizes = await run_async(parallel_map, measure, paths, timeout=5)
    """
    import asyncio

    check_function(fn)
    scope, sink = Scope(resolve(None), None), this_thread().sink()
    claim = threading.Lock()  # taken once: by the thread to run `fn`, or by us to call it off

    def call() -> R:
        if not claim.acquire(blocking=False):
            raise CancelledError
        state, frame = this_thread(), ScopeFrame(scope)
        outer = state.frame, state.redirect
        state.frame, state.redirect = frame, (frame, sink)
        try:
            return fn(*args, **kwargs)
        except StopIteration as error:  # a future cannot carry it
            raise RuntimeError("the function raised StopIteration") from error
        finally:
            state.frame, state.redirect = outer

    future = asyncio.get_running_loop().run_in_executor(None, contextvars.copy_context().run, call)
    try:
        await asyncio.wait([future])  # unlike a plain await, this never cancels the future
    except asyncio.CancelledError as cancellation:
        scope.cancel()
        if claim.acquire(blocking=False):
            future.cancel()
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError:
                continue
        error = None if future.cancelled() else future.exception()
        if error is not None and scope.failures_in(0, error):
            note_others(cancellation, [("the cancelled function", error)])
        raise
    except BaseException:
        scope.cancel()
        raise
    return future.result()
