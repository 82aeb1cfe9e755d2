"""The probe's thread. It answers requests that appear as files in a private folder.

    PID.armed        made here: the process has a probe
    PID.ask          made by the client; holds a token
    PID.TOKEN        made here: the snapshot, as a Python literal

It polls, because the alternatives disturb the program: a signal interrupts its system calls, and
a pipe is a descriptor that it may close and reuse. `threading` does not know of the thread, so
exit does not wait for it, and it still answers while exit waits for others.
"""

from __future__ import annotations

import atexit
import os
import sys
from _thread import LockType, allocate_lock, start_new_thread
from os import F_OK, access, getpid, readlink, replace, unlink  # bound now: tests patch `os`
from time import sleep

from . import kernel
from .snapshot import THREAD_NAME, take

_POLL_SECONDS = 0.05
# For the thread to start or end. A limit, since a Python that is exiting never runs a new thread.
_WAIT_SECONDS = 5.0
_NAP_SECONDS = 0.0005
_signal = sys.modules.get("_signal")


class _Agent:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._stop = allocate_lock()  # the current thread's; released to end it
        self._ended = allocate_lock()  # the current thread's; held until it ends
        self._task = ""  # the current thread's folder in /proc; written by that thread
        self._control = allocate_lock()  # held from before a fork until after it

    def _path(self, suffix: str) -> str:
        return f"{self._directory}/{getpid()}.{suffix}"

    def start(self) -> None:
        stop, ended = self._stop, self._ended = allocate_lock(), allocate_lock()
        named = allocate_lock()
        for lock in stop, ended, named:
            lock.acquire()
        # A thread inherits its signal mask. With all blocked, it takes none meant for the program.
        set_mask = getattr(_signal, "pthread_sigmask", None)
        mask = set_mask and set_mask(_signal.SIG_BLOCK, range(1, 32))  # type: ignore[union-attr]
        try:
            kernel.write(self._path("armed"), b"")
            start_new_thread(self._serve, (named, stop, ended))
            # Naming takes a descriptor. The program must not run meanwhile: it may count on getting
            # the lowest, or close ours and reuse its number.
            named.acquire(True, _WAIT_SECONDS)
        except (OSError, RuntimeError):  # the folder is gone, or no thread can start
            ended.release()
            self._disarm()
        finally:
            if set_mask:
                set_mask(_signal.SIG_SETMASK, mask)  # type: ignore[union-attr]

    def _end_thread(self) -> None:
        if self._stop.locked():
            self._stop.release()
        self._ended.acquire(True, _WAIT_SECONDS)

    def _disarm(self) -> None:
        try:  # noqa: SIM105  (contextlib is not ours to import)
            unlink(self._path("armed"))
        except OSError:
            pass

    def at_exit(self) -> None:
        self._end_thread()
        self._disarm()

    def before_fork(self) -> None:
        """End the thread: Python warns of a fork in a process that has more than one."""
        self._control.acquire()
        self._end_thread()
        for _ in range(int(_WAIT_SECONDS / _NAP_SECONDS)):  # the kernel counts it a moment longer
            if not access(self._task, F_OK):
                break
            sleep(_NAP_SECONDS)

    def after_fork(self) -> None:
        try:
            self.start()
        finally:
            self._control.release()

    def _serve(self, named: LockType, stop: LockType, ended: LockType) -> None:
        try:
            self._task = "/proc/" + readlink("/proc/thread-self")
            kernel.write(self._task + "/comm", THREAD_NAME.encode())
        except OSError:  # not Linux
            pass
        named.release()
        request = self._path("ask")
        while not stop.acquire(True, _POLL_SECONDS):
            if access(request, F_OK):
                try:  # noqa: SIM105
                    self._answer(request)
                except Exception:
                    pass  # never print in the program's name; the client reports the silence
        ended.release()

    def _answer(self, request: str) -> None:
        token = kernel.read(request)
        unlink(request)
        if token.isalnum():
            kernel.write(self._path("part"), ascii(take()).encode())
            replace(self._path("part"), self._path(token))


def arm(directory: str) -> None:
    """Start this process's probe. The hook calls it, once. Forked children get their own."""
    agent = _Agent(directory)
    agent.start()
    atexit.register(agent.at_exit)  # the first registered runs last, after any that may hang
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=agent.before_fork,
            after_in_parent=agent.after_fork,
            after_in_child=agent.after_fork,
        )
