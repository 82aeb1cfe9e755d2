"""Keeping the controlled threads on one CPU, where the system allows it.

Only one of them runs at a time, and handing over to a thread on another CPU costs more than most
steps do. Threads inherit their CPUs from the one that starts them, so it is enough to pin the
session's own. The same goes for the batch policy, under which a woken thread lets its waker go to
sleep first, where otherwise it would preempt it only to wait for the GIL.
"""

import os
from _thread import get_ident
from contextlib import ExitStack, suppress
from typing import Any

from repro.explorer._runtime.scheduler import CONTROLLED

_os: Any = os
_REAL = {"get": getattr(os, "sched_getaffinity", None)}
_RUNS_BETWEEN_MOVES = 200


class Affinity:
    def __init__(self) -> None:
        self._allowed: set[int] = _os.sched_getaffinity(0) if _REAL["get"] else set()
        self._runs = 0

    def install(self, undo: ExitStack) -> None:
        undo.callback(self.release)
        with suppress(OSError, AttributeError):
            if _os.sched_getscheduler(0) == _os.SCHED_OTHER:
                _os.sched_setscheduler(0, _os.SCHED_BATCH, _os.sched_param(0))
                undo.callback(self._leave_batch)

    def _leave_batch(self) -> None:
        with suppress(OSError):
            _os.sched_setscheduler(0, _os.SCHED_OTHER, _os.sched_param(0))

    def replacements(self) -> list[tuple[object, object]]:
        """The program still sees all its CPUs, since it may size a pool by them."""
        real: Any = _REAL["get"]

        def sched_getaffinity(pid: int, /) -> object:
            return set(self._allowed) if pid == 0 and get_ident() in CONTROLLED else real(pid)

        return [(real, sched_getaffinity)] if real else []

    def before_run(self) -> bool:
        """Now and then leave one run free, so that the system can move us off a busy CPU.

        True if the calling thread's CPUs may have changed.
        """
        phase = self._runs % _RUNS_BETWEEN_MOVES
        self._runs += 1
        if phase == 0:
            self.release()
        elif phase == 1 and len(self._allowed) > 1:
            with suppress(OSError, ValueError, IndexError), open("/proc/thread-self/stat") as stat:
                _os.sched_setaffinity(0, {int(stat.read().rpartition(")")[2].split()[36])})
        return phase < 2

    def release(self) -> None:
        if len(self._allowed) > 1:
            with suppress(OSError):
                _os.sched_setaffinity(0, self._allowed)
