"""The garbage collector as a choice of the search.

Left to itself it would run finalizers at a different step each time, so it is off during a run.
Garbage is collected between runs instead. Once that has run a finalizer of the program's, the
search also tries a collection before each operation on a lock and each contested access.
"""

import gc
import sys
from _thread import get_ident
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from types import FrameType

from repro.explorer._runtime import CONTROLLED, ControlledThread, Run, is_explorers, is_standard
from repro.explorer._sync.clock import real_time

# In `Run.watched` once the program is known to leave cycles that have finalizers.
_FINALIZERS = "garbage with a finalizer"
_FIRST_LOOKS, _RUNS_BETWEEN_LOOKS = (1, 8), 128  # for a finalizer
_REAL = {name: getattr(gc, name) for name in ("enable", "disable", "isenabled")}


def offer_collection(me: ControlledThread) -> None:
    """Let the search choose whether the collector runs now, on this thread."""
    run = me.run
    if run.version > 1 and run.offer(me, "collect", run.may_collect and _FINALIZERS in run.watched):
        run.may_collect = False  # A second one would miss what survived the first.
        steps = run.steps
        if not gc.collect(0) and run.steps == steps:
            run.chooser = None  # Nothing happened, so another run covers what follows.


class Collector:
    """Files that start with one of `library` have finalizers that are trusted not to block."""

    def __init__(self, watched: set[Hashable], library: tuple[str, ...], explores: bool) -> None:
        self._watched = watched
        self._library = library
        self._explores = explores
        self._was_enabled = False  # before the session
        self._enabled = False  # as the program sees it
        self._runs = 0
        self._due = 0.0

    def replacements(self) -> list[tuple[object, object]]:
        def isenabled() -> bool:
            return self._enabled if get_ident() in CONTROLLED else bool(_REAL["isenabled"]())

        new = {"enable": self._switch(True), "disable": self._switch(False), "isenabled": isenabled}
        return [(_REAL[name], staticmethod(new[name])) for name in new] if self._explores else []

    def _switch(self, enabled: bool) -> Callable[[], None]:
        def switch() -> None:
            if (me := CONTROLLED.get(get_ident())) is None:
                _REAL["enable" if enabled else "disable"]()
            else:
                self._enabled = me.run.may_collect = enabled

        return switch

    def install(self, undo: ExitStack) -> None:
        self._was_enabled = _REAL["isenabled"]()
        if self._was_enabled:
            _REAL["disable"]()
            undo.callback(_REAL["enable"])
        self._due = real_time() + 0.2

    def has_found_finalizers(self) -> bool:
        return _FINALIZERS in self._watched

    def before_run(self, run: Run) -> None:
        self._enabled = run.may_collect = self._was_enabled
        # A search plans its collections, and a sampler, which has no plan, decides as it goes.
        may_collect = run.events or (_FINALIZERS in self._watched and not run.plan)
        if self._explores and (may_collect or not self._runs):
            gc.collect(0)  # A collection in this run must find only this run's garbage.
        elif self._is_looking():
            # By count and not by the clock, so that a search takes the same course every time.
            if self._runs in _FIRST_LOOKS or not self._runs % _RUNS_BETWEEN_LOOKS:
                self.collect()
        elif real_time() >= self._due:
            self.collect()
        self._runs += 1

    def _is_looking(self) -> bool:
        return self._explores and self._was_enabled and _FINALIZERS not in self._watched

    def collect(self) -> None:
        """Collect what the runs have left, in about a twentieth of the time at most."""
        began = real_time()
        watches = self._is_looking()
        if watches and sys.getprofile() is None:
            sys.setprofile(self._note_finalizer)
            try:
                gc.collect(1)
            finally:
                sys.setprofile(None)
        elif gc.collect(1) and watches:  # A profiler is in the way, so assume the worst.
            self._watched.add(_FINALIZERS)
        ended = real_time()
        self._due = ended + max(0.05, min(2.0, 20 * (ended - began)))

    def _note_finalizer(self, frame: FrameType, event: str, arg: object) -> None:
        if event != "call" or frame.f_back is None:
            return
        file = frame.f_code.co_filename
        if is_explorers(file):  # a lock's or queue's method, which matters if it is the finalizer
            found = frame.f_back.f_code.co_qualname == "finalize.__call__"
        else:
            found = not is_standard(file) and not file.startswith(self._library)
        if found:
            self._watched.add(_FINALIZERS)
