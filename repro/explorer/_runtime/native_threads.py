"""The operating system's threads on which the controlled ones run.

Within a run each controlled thread has one to itself, so identifiers and `threading.local` behave
as they always do. Starting and ending threads would be most of a run's cost, so the next run takes
the same native threads, once they have emptied each `threading.local` that outlives the run. One
with an `__init__` cannot be made new that way, so native threads that have used it are replaced.
"""

import _thread
import gc
import sys
import sysconfig
from _queue import Empty, SimpleQueue
from _thread import start_new_thread
from collections.abc import Callable, Sequence
from typing import Any

from repro.explorer._runtime.unwind import Abort

WITHOUT_GIL = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
_threads: Any = _thread
# Finding every `threading.local` takes a walk over the heap, which a short session is spared.
_RUNS_BEFORE_REUSE = 20
_CLEAN_UP_SECONDS = 5


class NativeThread:
    def __init__(self) -> None:
        # Not locks: without the GIL a lock spins before it sleeps, on the CPU that we all share.
        self.wakeup: SimpleQueue[None] = SimpleQueue()
        self._idle: SimpleQueue[None] = SimpleQueue()
        self._sentinel: SimpleQueue[Any] = SimpleQueue()
        self.job: Callable[[], None] | None = None  # what to do when it is next woken
        self.handle: Any = None
        if sys.version_info >= (3, 13):
            self.handle = _threads.start_joinable_thread(self._serve, daemon=True)
            self.ident: int = self.handle.ident
        else:
            self.ident = start_new_thread(self._serve, ())

    def _serve(self) -> None:
        if sys.version_info < (3, 13):
            # The interpreter releases this lock when it has destroyed the thread's state.
            sentinel = _threads._set_sentinel()
            sentinel.acquire()
            self._sentinel.put(sentinel)
        try:
            while True:
                self.wakeup.get()
                job, self.job = self.job, None
                if job is None:
                    return
                job()
                del job
                self._idle.put(None)
        except Abort:  # sent to a stalled thread, which got out by itself just then
            self._idle.put(None)

    def call(self, job: Callable[[], None]) -> bool:
        """Run `job` on this thread, which must be idle. False if it does not end in time."""
        self.job = job
        self.wakeup.put(None)
        return self.wait_until_idle(_CLEAN_UP_SECONDS)

    def wait_until_idle(self, timeout: float) -> bool:
        try:
            self._idle.get(timeout=timeout)
        except Empty:
            return False
        return True

    def retire(self, timeout: float) -> None:
        self.wakeup.put(None)
        if self.handle is not None:
            self.handle.join(timeout)
        else:
            self._sentinel.get().acquire(timeout=timeout)


class _Locals:
    """Some `threading.local` objects, and whether a native thread has used one."""

    def __init__(self, members: Sequence[_thread._local] = ()) -> None:
        self._members = members
        # Each member's data, by thread.
        self._tables = [part for part in gc.get_referents(*members) if type(part) is dict]
        self.mark_unused()

    def mark_unused(self) -> None:
        self._entries = sum(map(len, self._tables))

    def are_used(self) -> bool:
        return sum(map(len, self._tables)) != self._entries

    def clear_for_this_thread(self) -> None:
        for each in self._members:
            _thread._local.__getattribute__(each, "__dict__").clear()


class NativeThreads:
    """The idle native threads of a session."""

    def __init__(self) -> None:
        self.idle: list[NativeThread] = []
        self._runs = 0
        self._modules = 0  # how many there were when the locals were found
        self._plain = self._initialized = _Locals()

    def take(self) -> NativeThread:
        return self.idle.pop() if self.idle else NativeThread()

    def after_run(self) -> None:
        self._runs += 1
        if self._runs < _RUNS_BEFORE_REUSE:
            self.retire()
        elif len(sys.modules) > self._modules:
            self._find_locals()
            self.retire()
        elif self._initialized.are_used() or (
            self._plain.are_used() and not all(map(self._clear, self.idle))
        ):
            self.retire()

    def _find_locals(self) -> None:
        self._modules = len(sys.modules)
        if frozen := WITHOUT_GIL and gc.get_freeze_count():  # by the session, which hides them
            gc.unfreeze()
        found = [each for each in gc.get_objects() if issubclass(type(each), _thread._local)]
        if frozen:
            gc.freeze()
        self._plain = _Locals([each for each in found if _is_plain(each)])
        self._initialized = _Locals([each for each in found if not _is_plain(each)])

    def _clear(self, native: NativeThread) -> bool:
        return native.call(self._plain.clear_for_this_thread)

    def retire(self) -> None:
        while self.idle:
            self.idle.pop().retire(_CLEAN_UP_SECONDS)
        self._plain.mark_unused()
        self._initialized.mark_unused()


def _is_plain(local: _thread._local) -> bool:
    return type(local).__init__ is _thread._local.__init__
