"""The scheduler's lock, made safe against signal handlers, finalizers and Ctrl-C."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from taskgroup._base import locked

if TYPE_CHECKING:
    from taskgroup._executor.state import ExecutorWorker


STEP_FRAMES = 30  # more stack than any step needs


def _repeat_if_interrupted(step: Callable[..., object], args: tuple[Any, ...]) -> None:
    try:
        step(*args)
    except BaseException:
        step(*args)
        raise


class ThreadState:
    """One thread's dealings with the monitor. No other thread looks at it."""

    def __init__(self) -> None:
        self.worker: ExecutorWorker | None = None
        self.in_step = False  # holds the lock, or is about to, or just did
        self.deferred: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self.threads_to_start: dict[
            ExecutorWorker, None
        ] = {}  # threads_started by this thread, which must start them


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.this_thread = ThreadState()


class Monitor:
    """Runs steps one at a time. A step neither blocks nor calls the user's code.

    The interpreter can still run a signal handler or a finalizer in the middle of one. Steps
    that those ask for are put off until the interrupted step is over.

    Only the main thread gets `KeyboardInterrupt`, and it is never a worker. So the few steps that
    other threads than workers take are written to be repeatable, and an interrupted one is
    simply run again.
    """

    def __init__(self, launch: Callable[[ExecutorWorker], None]) -> None:
        self.lock = threading.RLock()  # never re-entered, but `locked` needs it to know its owner
        self.local = _PerThread()
        self._launch = launch

    def run(self, step: Callable[..., object], *args: Any) -> None:
        this_thread = self.local.this_thread
        if this_thread.in_step:
            this_thread.deferred.append((step, args))
            return
        try:
            this_thread.in_step = True
            if this_thread.worker:  # No signal comes here, so the quicker way is safe.
                with self.lock:
                    step(*args)
            else:
                locked(self.lock, _repeat_if_interrupted, step, args)
            this_thread.in_step = False
            if this_thread.deferred or this_thread.threads_to_start:
                self.catch_up(this_thread)
        except BaseException:
            this_thread.in_step = False
            self.catch_up(this_thread)
            raise

    def catch_up(self, this_thread: ThreadState) -> None:
        """Run the steps that were put off, and start the threads that steps asked for.

        Each is forgotten only once it is done, so an interrupt can repeat one but not lose it.
        """
        while this_thread.deferred:
            try:
                this_thread.in_step = True
                locked(self.lock, _repeat_if_interrupted, *this_thread.deferred[0])
                this_thread.deferred.popleft()
            finally:
                this_thread.in_step = False
        # Not under the lock: `Thread.start` waits for the new thread, which may run a finalizer
        # that submits.
        for worker in this_thread.threads_to_start.copy():
            if not worker.has_thread:
                self._launch(worker)
            this_thread.threads_to_start.pop(worker, None)
