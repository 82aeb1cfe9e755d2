"""A context's workers: starting them, waking them, and letting them go.

Workers only add speed. Every scope has an owner that can finish it alone, so a worker that is
refused, late or busy delays nothing for good. docs/internals/pool.md has the whole protocol.
"""

import contextvars
import itertools
import os
import sys
import threading
import time
import weakref
from concurrent.futures import Executor
from contextlib import suppress
from typing import Protocol

from taskgroup._base import WakeSignal, locked, new_wake_signal, park, refusal_of, wake

_SECONDS_AFTER_REFUSAL = 1.0


class Work(Protocol):
    def has_work(self) -> bool:
        """Whether a thread that joined now might find something to run."""

    def help(self) -> None:
        """Run what there is. Whatever this raises, the work's owner has been told."""

    def after_fork(self) -> None: ...


class _Worker:
    thread: threading.Thread | None = None  # None if the thread is borrowed

    def __init__(self) -> None:
        self.gone = new_wake_signal()


class Pool:
    def __init__(self, size: int, executor: Executor | None) -> None:
        self.size = size  # counts the caller, so there are at most size - 1 workers
        self.closed = False  # only ever turns true
        self.forks = 0  # how many forks lie between this process and the pool's first
        self._forgotten = False  # set by the last thread, once it is the only one
        # For statistics. `next` is atomic.
        self.loops, self.groups, self.tasks = (itertools.count() for _ in range(3))
        self._reset(executor)
        _pools.add(self)

    def _reset(self, executor: Executor | None) -> None:
        self._executor = executor
        # Held for a few steps at a time, never across a wait or the user's code. Re-entrant, as a
        # signal handler or a finalizer may run a loop between those steps.
        self.lock = threading.RLock()
        self.workers: dict[_Worker, None] = {}  # changed under `lock`
        self._starting: _Worker | None = None  # asked for, not yet arrived; changed under `lock`
        self._retry_at = 0.0
        # No lock guards these three. Each change is one atomic operation, and readers take copies.
        self.open: dict[Work, None] = {}  # oldest first, so outer work is found before inner
        self.idle: list[WakeSignal] = []  # each worker adds and removes its own
        self.standby: dict[
            WakeSignal, None
        ] = {}  # callers that sleep only while a worker is to spare

    def find(self) -> Work | None:
        for work in self.open.copy():
            if work.has_work():
                return work
        return None

    def interrupted(self) -> bool:
        """Whether this is a signal handler or a finalizer, on a thread that holds `lock`.

        Its work must not be listed in `open`: a worker that joined it might need the lock.
        """
        return self.lock._is_owned()  # type: ignore[attr-defined, no-any-return]

    def has_spare(self) -> bool:
        """Whether some worker has nothing to do, and is sure to come if it is woken."""
        coming = self._starting is not None and self._executor is None
        return (coming or bool(self.idle)) and not sys.is_finalizing()

    def wake(self) -> None:
        """See to it that one worker is on its way. That one wakes the next, in `wake_next`."""
        if self.idle:
            try:
                return wake(self.idle[-1])
            except IndexError:  # it has just woken
                pass
        if len(self.workers) < self.size - 1 and self._starting is None:
            self._add_worker()

    def wake_next(self, more: bool = False) -> None:
        """Called between claiming a first item and running it, which may take for ever.

        `more` says that the caller has seen more work, and saves the search for some.
        """
        if (self.idle or len(self.workers) < self.size - 1) and (more or self.find() is not None):
            self.wake()
        if self.standby and not self.has_spare():
            self._wake_standby()

    def _wake_standby(self) -> None:
        for signal in self.standby.copy():
            wake(signal)

    def _add_worker(self) -> None:
        # A thread that is started while the interpreter shuts down never reports back.
        if self.closed or sys.is_finalizing() or time.monotonic() < self._retry_at:
            return
        worker = _Worker()
        try:
            name = locked(self.lock, self._reserve, worker)
            if name is not None and refusal_of(lambda: self._start(worker, name)) is not None:
                self._retry_at = time.monotonic() + _SECONDS_AFTER_REFUSAL
                self._cancel_reservation(worker)
        except BaseException:
            self._cancel_reservation(worker)
            raise

    def _start(self, worker: _Worker, name: str) -> None:
        if self._executor is not None:
            self._executor.submit(self._serve, worker)
            return
        worker.thread = threading.Thread(None, self._serve, name, (worker,), daemon=True)
        # In an empty context, or the thread could inherit this caller's variables for life.
        contextvars.Context().run(worker.thread.start)

    def _reserve(self, worker: _Worker) -> str | None:
        """Count on a worker that is about to be asked for, and name it, if it is needed."""
        if self.closed or self._starting or len(self.workers) >= self.size - 1:
            return None
        self._starting = worker
        self.workers[worker] = None
        return f"taskgroup-worker-{len(self.workers)}"

    def _cancel_reservation(self, worker: _Worker) -> None:
        """Stop counting on a worker, unless it has arrived. If it still comes, it turns back."""

        def strike_off() -> None:
            if self._starting is worker:
                self.workers.pop(worker, None)
                self._starting = None
                wake(worker.gone)

        locked(self.lock, strike_off)
        self._wake_standby()

    def _serve(self, worker: _Worker) -> None:
        with self.lock:
            if self._starting is not worker:
                return
            self._starting = None
        forks = self.forks
        try:
            while self.forks == forks:  # in a forked child this thread is no longer a worker
                if self._help():
                    continue
                if self.closed or worker.thread is None:
                    break
                self._sleep()
        finally:
            with self.lock:
                self.workers.pop(worker, None)
            wake(worker.gone)
        if self.forks != forks:
            # This was the child's first thread. The child ends with its last, so leave it none.
            for pool in list(_pools):
                pool.abandon()
        # Work that came while a borrowed thread was leaving saw a full pool, and asked for nobody.
        self.wake_next()

    def _help(self) -> bool:
        work = self.find()
        if work is None:
            return False
        with suppress(BaseException):
            work.help()
        return True

    def _sleep(self) -> None:
        signal = new_wake_signal()
        self.idle.append(signal)
        if not self.closed and self.find() is None:
            park(signal)
        # Before looking for work: a wake-up that this signal took meanwhile is then answered too.
        self.idle.remove(signal)

    def abandon(self) -> None:
        """Let each worker go once it finds nothing to do. It takes no lock, for a finalizer."""
        self.closed = True
        for signal in self.idle.copy():
            wake(signal)

    def close(self, *, wait: bool) -> None:
        def dismiss() -> list[_Worker]:  # in one step, or a quick worker would not be joined
            self.abandon()
            return list(self.workers)

        workers = locked(self.lock, dismiss)
        for worker in workers:
            self._cancel_reservation(worker)
        if not wait or sys.is_finalizing():
            return
        for worker in workers:
            if worker.thread is None:
                with worker.gone:
                    pass
            elif worker.thread.is_alive():
                worker.thread.join()

    def forget_workers(self) -> None:
        """Once the interpreter is finalizing, stop using whatever was shared with the workers.

        They are frozen by then. Without the GIL, one may have been handed the lock of a dict or a
        list just before, and will never release it.
        """
        if not self._forgotten:
            self._forgotten = True
            self._reset(None)

    def after_fork(self) -> None:
        """Forget the parent's threads, and a borrowed pool, whose threads are gone as well."""
        for work in self.open:
            work.after_fork()
        self.forks += 1
        self._reset(None)


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _after_fork() -> None:
    for pool in _pools:
        pool.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
