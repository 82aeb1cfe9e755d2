"""The scheduler's lock, made safe against signal handlers, finalizers and Ctrl-C."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from taskgroup._base import locked

if TYPE_CHECKING:
    from taskgroup._executor.state import Worker


STEP_FRAMES = 30  # more stack than any step needs


def _repeat_if_interrupted(step: Callable[..., object], args: tuple[Any, ...]) -> None:
    try:
        step(*args)
    except BaseException:
        step(*args)
        raise


class Visitor:
    """One thread's dealings with the monitor. No other thread looks at it."""

    def __init__(self) -> None:
        self.worker: Worker | None = None
        self.inside = False  # holds the lock, or is about to, or just did
        self.deferred: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self.unborn: dict[Worker, None] = {}  # hired by this thread, which must start them


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.visitor = Visitor()


class Monitor:
    """Runs steps one at a time. A step neither blocks nor calls the user's code.

    The interpreter can still run a signal handler or a finalizer in the middle of one. Steps
    that those ask for are put off until the interrupted step is over.

    Only the main thread gets `KeyboardInterrupt`, and it is never a worker. So the few steps that
    other threads than workers take are written to be repeatable, and an interrupted one is
    simply run again.
    """

    def __init__(self, launch: Callable[[Worker], None]) -> None:
        self.lock = threading.RLock()  # never re-entered, but `locked` needs it to know its owner
        self.local = _PerThread()
        self._launch = launch

    def run(self, step: Callable[..., object], *args: Any) -> None:
        visitor = self.local.visitor
        if visitor.inside:
            visitor.deferred.append((step, args))
            return
        try:
            visitor.inside = True
            if visitor.worker:  # No signal comes here, so the quicker way is safe.
                with self.lock:
                    step(*args)
            else:
                locked(self.lock, _repeat_if_interrupted, step, args)
            visitor.inside = False
            if visitor.deferred or visitor.unborn:
                self.catch_up(visitor)
        except BaseException:
            visitor.inside = False
            self.catch_up(visitor)
            raise

    def catch_up(self, visitor: Visitor) -> None:
        """Run the steps that were put off, and start the threads that steps asked for.

        Each is forgotten only once it is done, so an interrupt can repeat one but not lose it.
        """
        while visitor.deferred:
            try:
                visitor.inside = True
                locked(self.lock, _repeat_if_interrupted, *visitor.deferred[0])
                visitor.deferred.popleft()
            finally:
                visitor.inside = False
        # Not under the lock: `Thread.start` waits for the new thread, which may run a finalizer
        # that submits.
        for worker in visitor.unborn.copy():
            if not worker.arrived:
                self._launch(worker)
            visitor.unborn.pop(worker, None)
