"""The scheduler's lock, made safe against signal handlers, finalizers and Ctrl-C."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from taskgroup._base import locked

W = TypeVar("W")  # a worker, about which this file knows nothing

STEP_FRAMES = 30  # more stack than any step needs


def _repeat_if_interrupted(step: Callable[..., object], args: tuple[Any, ...]) -> None:
    try:
        step(*args)
    except BaseException:
        step(*args)
        raise


class ThisThread(Generic[W]):
    """What the executor knows about the current thread. No other thread looks at it."""

    def __init__(self) -> None:
        self.worker: W | None = None
        self.in_step = False  # it holds the lock, or is about to, or just did
        self.in_submit = False  # it is in a `submit` that waits for room or calls a wrapper
        self.deferred: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        # Calls that start threads. Its steps add them, and it makes them once the lock is free.
        self.launches: dict[Callable[[], None], None] = {}


class _Local(threading.local, Generic[W]):
    def __init__(self) -> None:
        self.this_thread: ThisThread[W] = ThisThread()


class Monitor(Generic[W]):
    """Runs steps, the functions that change the scheduler's state, one at a time.

    A step neither blocks nor calls the user's code. The interpreter can still run a signal handler
    or a finalizer in the middle of one. Steps that those ask for are put off until the interrupted
    step is over.

    Only the main thread gets `KeyboardInterrupt`, and it is never a worker. So the few steps that
    it can take are written to be repeatable, and an interrupted one is simply run again.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()  # never re-entered, but `locked` needs it to know its owner
        self.local: _Local[W] = _Local()

    def run(self, step: Callable[..., object], *args: Any) -> None:
        this_thread = self.local.this_thread
        if this_thread.in_step:
            this_thread.deferred.append((step, args))
            return
        try:
            this_thread.in_step = True
            if this_thread.worker:  # No signal comes to a worker, so the quicker way is safe.
                with self.lock:
                    step(*args)
            else:
                locked(self.lock, _repeat_if_interrupted, step, args)
            this_thread.in_step = False
            if this_thread.deferred or this_thread.launches:
                self.catch_up(this_thread)
        except BaseException:
            this_thread.in_step = False
            self.catch_up(this_thread)
            raise

    def catch_up(self, this_thread: ThisThread[W]) -> None:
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
        # Threads start outside the lock, because `Thread.start` waits for the new thread, which
        # may run a finalizer that submits.
        for launch in this_thread.launches.copy():
            launch()
            this_thread.launches.pop(launch, None)
