"""The garbage collector as a choice of the search.

Left to itself it would run finalizers at a different step each time, so it is off during a run.
Garbage is collected between runs instead. Once that has run a finalizer of the program's, the
search also tries a collection before each operation on a lock and each contested access, and at
the end of the program. What the finalizers touch leads to more places: see `_access/finalizers.py`.
"""

import gc
import inspect
import sys
import weakref
from _thread import get_ident
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import partial
from types import FrameType
from typing import Any

from repro.explorer._runtime import (
    COLLECTIONS,
    CONTROLLED,
    FINALIZERS,
    WITHOUT_GIL,
    ControlledThread,
    Run,
    is_explorers,
    is_standard,
    is_users,
    line_outside_standard,
)
from repro.explorer._sync.clock import real_time

# In `Run.watched` once the program calls `gc.collect` itself, which makes the survivors old.
_COLLECTS = "a collection by the program"
_FIRST_LOOKS, _RUNS_BETWEEN_LOOKS = (1, 8), 128  # for a finalizer
_SEARCHES = 8  # for a weak reference with a callback, in the first run
_REFERENCES = (weakref.ref, weakref.WeakMethod)
_CONTAINERS = (dict, set, list, deque)  # whose methods `weakref.finalize` may be given
_FINALIZE_REGISTRY = vars(weakref.finalize)["_registry"]
_REAL: dict[str, Any] = {
    name: getattr(gc, name) for name in ("enable", "disable", "isenabled", "collect")
}


def offer_collection(me: ControlledThread) -> bool:
    """Let the search choose whether the collector runs now, on this thread. True if it did."""
    run = me.run
    if run.before_collection is not None and me.offers.bit_count() <= 1:
        run.before_collection()
    is_worthwhile = run.may_collect and FINALIZERS in run.watched
    if run.version == 1 or not run.offer(me, "collect", is_worthwhile):
        return False
    run.may_collect = False  # A second one would miss what survived the first.
    run.collected_at, steps = line_outside_standard(me.ident), run.steps
    # This may be inside a tracing event, where the finalizers would not be watched.
    if not sys.call_tracing(_run_collector, (me,)) and run.steps == steps:
        run.chooser = None  # Nothing happened, so another run covers what follows.
    return True


def _run_collector(me: ControlledThread) -> int:
    if (tracer := sys.gettrace()) is not None:
        sys.settrace(tracer)  # On 3.11 `call_tracing` alone does not resume it.
    me.collecting = True
    found: int = _REAL["collect"](2 if _COLLECTS in me.run.watched else 0)
    me.collecting = False
    return found


class Collector:
    """Files that start with one of `library` have finalizers that are trusted not to block."""

    def __init__(self, watched: set[Hashable], library: tuple[str, ...], explores: bool) -> None:
        self._watched = watched
        self._library = library
        self._explores = explores
        self._was_enabled = False  # before the session
        self._freezes = False
        self._enabled = False  # as the program sees it
        self._earlier_callbacks: list[object] = []  # of the collector, from before the first run
        self.expects_callbacks = False  # the program can reach `weakref.ref`
        self._earlier_references: set[int] = set()  # with callbacks, from before the first run
        self._searches_left = _SEARCHES
        self._runs = 0
        self._due = 0.0

    def replacements(self) -> list[tuple[object, object]]:
        def isenabled() -> bool:
            return self._enabled if get_ident() in CONTROLLED else bool(_REAL["isenabled"]())

        def collect(generation: int = 2) -> int:
            if (me := CONTROLLED.get(get_ident())) is None:
                return int(_REAL["collect"](generation))
            self._watched.add(_COLLECTS)
            profiler = sys.getprofile()
            # It may leave no finalizer for a collection between runs to find. But in the first
            # run it also finds old garbage that is not the program's.
            looks = self._runs > 1 and self._is_looking() and profiler in (None, me.run.profiler)
            collecting, me.collecting = me.collecting, True
            try:
                return int((self._collect_and_look if looks else _REAL["collect"])(generation))
            finally:
                me.collecting = collecting

        new: dict[str, Callable[..., object]] = {"isenabled": isenabled, "collect": collect}
        new |= {"enable": self._switch(True), "disable": self._switch(False)}
        for name, function in new.items():  # A call of one is watched under the real name.
            function.__module__, function.__name__ = "gc", name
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
        if self._explores:  # before the state is saved, which finalizers may change
            _REAL["collect"](1)
        # Without the GIL there are no generations, and freezing is the way to skip old objects.
        self._freezes = WITHOUT_GIL and self._explores and not gc.get_freeze_count()
        if self._freezes:
            undo.callback(gc.unfreeze)

    def has_found_finalizers(self) -> bool:
        return FINALIZERS in self._watched

    def before_run(self, run: Run) -> None:
        self._enabled = run.may_collect = self._was_enabled
        if self._runs:
            self._clear_garbage(run)
        elif self._explores:
            self._earlier_callbacks = list(gc.callbacks)
            run.before_collection = self.look_for_callbacks
        if self._freezes and self._runs < 2:  # The first run may import much.
            gc.freeze()
        if self.expects_callbacks and not self._runs:
            self._earlier_references = set(map(id, self._references_with_callbacks()))
        self._runs += 1

    def _clear_garbage(self, run: Run) -> None:
        # A search plans its collections, and a sampler, which has no plan, decides as it goes.
        # Without the GIL every collection is a full one, so a run with only delays gets none.
        may_collect = self.has_found_finalizers() and (run.events or not run.plan)
        # A collection in this run must find only this run's garbage.
        if _COLLECTS in self._watched:
            self.collect(2)
        elif self._freezes and may_collect:
            # What other threads have dropped waits for its maker to run, frozen or not.
            for native in run.native_threads.idle:
                native.call(lambda: None)
            if real_time() >= self._due:
                gc.unfreeze()
                self.collect()
            gc.freeze()  # which hides the garbage, and is quicker than collecting it
        elif self._explores and may_collect:
            _REAL["collect"](0)
        elif self._is_looking():
            # By count and not by the clock, so that a search takes the same course every time.
            if self._runs in _FIRST_LOOKS or not self._runs % _RUNS_BETWEEN_LOOKS:
                self.collect()
        elif real_time() >= self._due:
            self.collect()

    def look_for_callbacks(self) -> None:
        """Called in a run. A weak reference goes with the run's other data, and then calls nothing,
        so a collection between runs would not show that it has a callback."""
        for callback in gc.callbacks if self._runs == 1 and self._is_looking() else ():
            # The user's may be gone again by the end of the run.
            file = getattr(getattr(callback, "__code__", None), "co_filename", "")
            if callback not in self._earlier_callbacks and is_users(file, self._library):
                self._watched.add(FINALIZERS)
        if (
            self._runs == 1
            and self.expects_callbacks
            and self._searches_left
            and self._is_looking()
        ):
            self._searches_left -= 1
            if set(map(id, self._references_with_callbacks())) - self._earlier_references:
                self._watched.add(FINALIZERS)

    def offer_at_end(self, me: ControlledThread) -> None:
        """Offer a collection that only serves to show what the finalizers touch."""
        self.look_for_callbacks()
        run = me.run
        is_first = all(event != "collect" for _, event in run.accepted.values())
        if run.offer(me, "collect", is_first and COLLECTIONS in run.points):
            run.is_probe, run.may_collect, run.chooser = True, False, None
            # A weak reference that is garbage by now would call nothing, though earlier it would.
            references = self._references_with_callbacks()
            _run_collector(me)
            del references

    def _references_with_callbacks(self) -> list[object]:
        """The young weak references whose callback is the program's own code."""
        found: list[object] = []
        for each in gc.get_objects(0):
            if type(each) in _REFERENCES and (callback := each.__callback__) is not None:
                if type(each) is weakref.WeakMethod:  # which wraps it
                    callback = inspect.getclosurevars(callback).nonlocals["callback"]
                code = getattr(getattr(callback, "func", callback), "__code__", None)
                if code is not None and self._is_programs(code.co_filename):
                    found.append(each)
        return found

    def _is_programs(self, file: str) -> bool:
        return not is_standard(file) and not file.startswith(self._library)

    def _is_looking(self) -> bool:
        return self._explores and self._was_enabled and FINALIZERS not in self._watched

    def collect(self, generation: int = 1) -> None:
        """Collect what the runs have left, in about a twentieth of the time at most."""
        began = real_time()
        watches = self._is_looking()
        if watches and sys.getprofile() is None:
            self._collect_and_look(generation)
        elif (
            _REAL["collect"](generation) and watches
        ):  # A profiler is in the way, so assume the worst.
            self._watched.add(FINALIZERS)
        ended = real_time()
        self._due = ended + max(0.05, min(2.0, 20 * (ended - began)))

    def _collect_and_look(self, generation: int) -> int:
        """Collect, and note whether a finalizer of the program's runs."""
        callbacks, profiler = gc.callbacks.copy(), sys.getprofile()
        gc.callbacks[:] = [partial(self._call_back, each) for each in callbacks]
        sys.setprofile(self._note_finalizer)
        try:
            return int(_REAL["collect"](generation))
        finally:
            sys.setprofile(profiler)
            gc.callbacks[: len(callbacks)] = callbacks

    def _call_back(self, callback: Callable[..., object], *args: object) -> None:
        """Most of `gc.callbacks` only time the collection. One counts if it takes a lock."""

        def note_lock(frame: FrameType, event: str, arg: object) -> None:
            if frame.f_code.co_qualname == "Primitive._caller":
                self._watched.add(FINALIZERS)

        sys.setprofile(note_lock)
        try:
            callback(*args)
        finally:
            sys.setprofile(self._note_finalizer)

    def _note_finalizer(self, frame: FrameType, event: str, arg: object) -> None:
        if event == "c_call" and frame.f_code.co_qualname == "finalize.__call__":
            changed = getattr(arg, "__self__", None)
            if issubclass(type(changed), _CONTAINERS) and changed is not _FINALIZE_REGISTRY:
                self._watched.add(FINALIZERS)
        if event != "call" or frame.f_back is None:
            return
        file = frame.f_code.co_filename
        if is_explorers(file):  # a lock's or queue's method, which matters if it is the finalizer
            found = frame.f_back.f_code.co_qualname == "finalize.__call__"
        else:
            found = self._is_programs(file)
        if found:
            self._watched.add(FINALIZERS)
