"""A context's workers: starting them, waking them, and letting them go.

Workers only add speed. Every scope has an owner that can finish it alone, so a worker that is
refused, late or busy delays nothing for good. docs/internals/pool.md has the whole protocol.
"""

import contextvars
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

from taskgroup._base import (
    WakeSignal,
    locked,
    new_thread,
    new_wake_signal,
    park,
    park_for,
    refusal_of,
    wake,
)
from taskgroup._core.forks import registry
from taskgroup._core.shards import Listing, Shard, Work, listed
from taskgroup._core.thread_state import this_thread

WATCH_SECONDS = 1e-3
_MOST_SHARDS = 16  # every search for work looks at each
_SECONDS_AFTER_REFUSAL = 1.0
_IDLE_SECONDS = 0.05  # for a thread that is no daemon, and so holds up its interpreter's exit


class _Worker:
    thread: threading.Thread | None = None  # None if the thread is borrowed

    def __init__(self) -> None:
        self.gone = new_wake_signal()


class Pool:
    """The threads of one context, and the lists in which they find work."""

    def __init__(self, size: int, executor: Executor | None, name: str) -> None:
        self.size = size  # counts the caller
        self.most_workers = size - 1
        self.name = name
        self.closed = False  # only ever turns true
        self.forks = 0  # how many forks lie between this process and the pool's first
        self._forgotten = False  # set by the last thread, once it is the only one
        self._owner: object = None
        self.shards = tuple(Shard() for _ in range(min(size, _MOST_SHARDS)))
        self._reset(executor)
        registry.add(self)

    def _reset(self, executor: Executor | None) -> None:
        self._executor = executor
        # Held for a few steps at a time, never across a wait or the user's code. Re-entrant, as a
        # signal handler or a finalizer may run a loop between those steps.
        self.lock = threading.RLock()
        self.holds_lock: Callable[[], bool] = self.lock._is_owned  # type: ignore[attr-defined]
        self.workers: dict[_Worker, None] = {}  # changed under `lock`
        self._starting: _Worker | None = None  # asked for, not yet arrived; changed under `lock`
        self._retry_at = 0.0
        for shard in self.shards:
            shard.reset()
        # No lock guards the rest. Each change is one atomic operation, and readers take copies.
        # The scopes whose owner runs quick items alone and wakes nobody. An idle thread checks
        # their pace every WATCH_SECONDS, so that the others hear of an item that is slow after all.
        self.watched: Listing = {}
        self._watch_permit = [None]  # one watching worker is enough
        self.idle: list[WakeSignal] = []  # each worker adds and removes its own
        # Callers that leave their items to the workers, and so sleep only while one is to spare.
        self.standby: dict[WakeSignal, None] = {}

    def find(self, wanted: Callable[[Any], bool] | None = None) -> Work | None:
        """A `wanted` scope that has work: the outermost of each shard's oldest."""
        best = None
        for shard in self.shards:
            work = shard.find(wanted) if shard.ready else None
            if work is not None and (best is None or work.depth < best.depth):
                best = work
        return best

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
        if len(self.workers) < self.most_workers and self._starting is None:
            self._add_worker()

    def wake_next(self) -> None:
        """Called between claiming a first item and running it, which may take for ever."""
        if (self.idle or len(self.workers) < self.most_workers) and (
            (self.watched and self._watch_permit) or self.find() is not None
        ):
            self.wake()
        if self.standby:
            self.wake_standby()

    def wake_standby(self) -> None:
        if not self.has_spare():
            for signal in self.standby.copy():
                wake(signal)

    def watch(self, signal: WakeSignal) -> None:
        """Sleep on `signal` for a moment, and then check the pace of the watched scopes."""
        park_for(signal, WATCH_SECONDS)
        for work in listed(self.watched):
            work.check_pace()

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
        worker.thread = new_thread(name, self._serve, worker)
        # In an empty context, or the thread could inherit this caller's variables for life.
        contextvars.Context().run(worker.thread.start)

    def _reserve(self, worker: _Worker) -> str | None:
        """Count on a worker that is about to be asked for, and name it, if it is needed."""
        if self.closed or self._starting or len(self.workers) >= self.most_workers:
            return None
        self._starting = worker
        self.workers[worker] = None
        return f"{self.name}-worker-{len(self.workers)}"

    def _cancel_reservation(self, worker: _Worker) -> None:
        """Stop counting on a worker, unless it has arrived. If it still comes, it returns."""

        def remove() -> None:
            if self._starting is worker:
                self.workers.pop(worker, None)
                self._starting = None
                wake(worker.gone)

        locked(self.lock, remove)
        self.wake_standby()

    def _serve(self, worker: _Worker) -> None:
        with self.lock:
            if self._starting is not worker:
                return
            self._starting = None
            this_thread().shard = len(self.workers)
        forks = self.forks
        try:
            # In a forked child this thread is no longer a worker.
            while self.forks == forks and (self._help() or self._sleep(worker.thread)):
                pass
        finally:
            with self.lock:
                self.workers.pop(worker, None)
            wake(worker.gone)
        if self.forks != forks:
            # This was the child's first thread. The child ends with its last, so leave it none.
            for pool in registry.pools():
                pool.abandon()
        # Work that came while this thread was leaving saw a full pool, and asked for nobody.
        self.wake_next()

    def _help(self) -> bool:
        work = self.find()
        if work is None:
            return False
        with suppress(BaseException):
            work.help()
        return True

    def _sleep(self, thread: threading.Thread | None) -> bool:
        """Wait until there may be work. Returns False if the worker should leave instead."""
        stays = thread is not None and not self.closed
        if not stays and not self.watched:
            return False
        signal = new_wake_signal()
        self.idle.append(signal)
        if self.find() is not None:
            stays = True
        elif self.watched and self._take_watch_permit():
            self.watch(signal)
            self._watch_permit.append(None)
            stays = True
        elif thread is None or self.closed:
            stays = False
        elif thread.daemon:
            park(signal)
        else:
            stays = park_for(signal, _IDLE_SECONDS)
        # Before it looks for work, so that the look also answers any wake-up that came meanwhile.
        self.idle.remove(signal)
        return stays

    def _take_watch_permit(self) -> bool:
        try:
            self._watch_permit.pop()
        except IndexError:
            return False
        return True

    def abandon_with(self, owner: object) -> None:
        """Let the workers go when `owner` is dropped.

        This is no `__del__`, which would run for a closed context too, and swallow any Ctrl-C.
        """

        def dropped(_: object, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
            if not is_finalizing():  # at exit, other finalizers may still use the context
                self.abandon()

        self._owner = weakref.ref(owner, dropped)

    def abandon(self) -> None:
        """Let each worker go once it finds nothing to do. It takes no lock, for a finalizer."""
        self.closed = True
        self._owner = None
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
        self.forks += 1
        self._reset(None)
