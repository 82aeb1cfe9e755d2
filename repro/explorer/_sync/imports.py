"""Imports inside a run, and the locks that the import system takes.

Most modules are imported once, in whichever run first needs them. Such an import takes no step, so
that runs with and without it are alike, and its effects become part of the starting state.

A module of the user's that is first imported after a thread has started can race with that thread.
Its import is ordinary code with steps, and is undone after the run so that every run repeats it.
"""

import _imp
import dis
import importlib
import inspect
import sys
import zlib
from _thread import get_ident
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any, cast

from repro.explorer._access import WRITE, Detector, Site
from repro.explorer._runtime import CONTROLLED, UNWATCHED_STATE, ControlledThread, Op, is_standard
from repro.explorer._state import Owners, Snapshot, StateOwner
from repro.explorer._sync.locks import RLock
from repro.explorer._sync.patches import Patches, atomically

_importer: Any = importlib._bootstrap
_IMPORT_TAG = zlib.crc32(b"import")


class _ImportLock(RLock):
    kind = "the import lock"

    def would_deadlock(self, me: ControlledThread) -> bool:
        """Whether its holder waits for `me`, through import locks alone."""
        holder = None if self.owner is me or self.run is not me.run else self.owner
        for _ in me.run.live:
            if holder is None or holder is me:
                break
            waits = holder.op is Op.ACQUIRE and isinstance(holder.target, _ImportLock)
            holder = cast(_ImportLock, holder.target).owner if waits else None
        return holder is me


def _can_be_made_again(name: str) -> bool:
    """Of a module that the program put in `sys.modules` by hand, as a plugin loader does.

    An extension cannot be, nor can a package without the modules in it, which are imported once.
    """
    spec = inspect.getattr_static(sys.modules[name], "__spec__", None)
    if spec is None:
        return True
    is_source = str(getattr(spec, "origin", "")).endswith(".py")
    is_alias = getattr(spec, "name", name) != name
    return (
        is_source and not is_alias and not any(k.startswith(f"{name}.") for k in list(sys.modules))
    )


def _record_change_to_modules(me: ControlledThread, spec: ModuleSpec) -> None:
    """The import system is not watched, but a thread that walks `sys.modules` races with it."""
    detector = me.run.observer
    if isinstance(detector, Detector) and me.tracker is not None:
        site = Site(_IMPORT_TAG, spec.origin or spec.name, "<module>", dis.Positions(1, 1, 0, 0))
        site.name = "sys.modules"
        me.tracker.record(site, detector.memory.item(sys.modules, spec.name, WRITE), me.run.steps)


class Imports:
    """`reloads(name, file)` tells the modules that the program itself imports anew in each run."""

    def __init__(
        self, owners: Owners, snapshot: Snapshot, reloads: Callable[[str, str], bool]
    ) -> None:
        self._owners = owners
        self._snapshot = snapshot
        self._reloads = reloads
        self._locks: dict[str, _ImportLock] = {}  # by module; "" is the interpreter's own
        self._importing_once: set[ControlledThread] = set()
        self._to_undo: list[str] = []  # the modules that this run imported with steps
        self._loaded_before: set[str] = set()  # the session
        self._kept: set[str] = set()  # the names in `sys.modules` that a run's end leaves there
        self._error: Exception | None = None
        self.unexplored: str | None = None  # a module imported once while other threads lived

    def install(self, patches: Patches) -> None:
        self._loaded_before.update(sys.modules)
        self._kept.update(sys.modules)
        module_lock = _importer._ModuleLock
        for owner, acquire, release, name_of in (
            (module_lock, "acquire", "release", lambda lock: lock.name),
            (_imp, "acquire_lock", "release_lock", lambda: ""),
        ):
            patches.set(owner, acquire, self._acquiring(getattr(owner, acquire), name_of))
            patches.set(owner, release, self._releasing(getattr(owner, release), name_of))
        real_load = _importer._load_unlocked
        patches.set(_importer, "_load_unlocked", lambda spec: self._load(real_load, spec))
        real_find = _importer._find_and_load
        patches.set(_importer, "_find_and_load", lambda *args: self._find(real_find, *args))

    def _find(self, real: Callable[..., object], name: str, *args: object) -> object:
        """`importlib.import_module` can lead to a library that no name in the program does."""
        loaded = sys.modules.get(name)
        is_new = loaded is not None and loaded not in self._snapshot.reachable
        if is_new and name in self._loaded_before and get_ident() in CONTROLLED:
            self._guarded(atomically(lambda: self._snapshot.add([loaded])))
        return real(name, *args)

    def _lock(self, name: str) -> _ImportLock:
        if name not in self._locks:
            self._locks[name] = _ImportLock.standing_in_for(None, f"of {name or 'the process'}")
        return self._locks[name]

    def _acquiring(self, real: Callable[..., object], name_of: Callable[..., str]) -> Any:
        """Wait for a controlled lock first, after which the real one is free."""

        def acquire(*args: object) -> object:
            if (me := CONTROLLED.get(get_ident())) is not None:
                lock = self._lock(name := name_of(*args))
                if name and lock.would_deadlock(me):
                    # The import system handles this by going on with a partly executed module.
                    raise _importer._DeadlockError(f"deadlock detected importing {name}")
                lock.acquire()
            return real(*args)

        def after_a_step(*args: object) -> object:
            # The import system takes it or not, depending on what the process did before.
            me, caller = CONTROLLED.get(get_ident()), sys._getframe(1).f_code.co_filename
            if me is not None and not args and not is_standard(caller):
                me.run.step(me, Op.EXTERNAL, me)
            return atomically(acquire)(*args)

        return after_a_step

    def _releasing(self, real: Callable[..., object], name_of: Callable[..., str]) -> Any:
        def release(*args: object) -> None:
            real(*args)
            if get_ident() in CONTROLLED:
                self._lock(name_of(*args)).release()

        return atomically(release)

    def _load(self, real: Callable[[ModuleSpec], object], spec: ModuleSpec) -> object:
        me = CONTROLLED.get(get_ident())
        if me is None:
            self._kept.add(spec.name)
        if me is None or me in self._importing_once:
            return real(spec)
        file = (spec.origin or "") if spec.has_location else ""
        if len(me.run.threads) > 1 and self._is_users(spec, file):
            return self._load_with_steps(me, real, spec)
        if self._reloads(spec.name, file):
            self._kept.add(spec.name)
            return real(spec)
        if len(me.run.live) > 1:
            self.unexplored = self.unexplored or spec.name
        self._importing_once.add(me)
        # Nothing in here is a step, and to be watched would slow it down several times.
        profiler, tracer = me.run.profiler and sys.getprofile(), me.run.tracer and sys.gettrace()
        if profiler:
            sys.setprofile(None)
        if tracer:
            sys.settrace(None)
        before = self._guarded(self._snapshot.before_import)
        try:
            module = real(spec)
            # The import system does this next, which would be too late to be kept.
            parent, _, child = spec.name.rpartition(".")
            if hasattr(sys.modules.get(parent), "__dict__"):
                vars(sys.modules[parent])[child] = module
            return module
        finally:
            self._guarded(lambda: self._snapshot.keep_import(before))
            self._kept |= sys.modules.keys() - (before.modules if before else set())
            self._importing_once.remove(me)
            if profiler:
                sys.setprofile(profiler)
            if tracer:
                sys.settrace(tracer)

    def _guarded(self, work: Callable[[], object]) -> Any:
        """The explorer's own work. An error in it is raised after the run, not in the program."""
        try:
            return work()
        except Exception as error:
            self._error = self._error or error

    def _is_users(self, spec: ModuleSpec, file: str) -> bool:
        if file:
            return file.endswith(".py") and self._owners.of_file(spec.name, file) is StateOwner.USER
        return (
            spec.loader is not None and self._owners.of_class(type(spec.loader)) is StateOwner.USER
        )

    def _load_with_steps(
        self, me: ControlledThread, real: Callable[[ModuleSpec], object], spec: ModuleSpec
    ) -> object:
        self._to_undo.append(spec.name)
        _record_change_to_modules(me, spec)
        me.run.watched.add(UNWATCHED_STATE)
        atomic, me.atomic = me.atomic, 0
        try:
            # Another thread sees these moments in `sys.modules`, where it takes no step.
            me.run.step(me, Op.EXTERNAL, me)
            module = real(spec)
            me.run.step(me, Op.EXTERNAL, me)
            return module
        finally:
            me.atomic += atomic

    def is_busy(self) -> bool:
        """Whether a thread is in an import that takes no steps. Any thread may ask."""
        return bool(self._importing_once)

    def after_run(self) -> None:
        while self._to_undo:
            name = self._to_undo.pop()
            module = sys.modules.pop(name, None)
            parent, _, child = name.rpartition(".")
            space = getattr(sys.modules.get(parent), "__dict__", {})
            if module is not None and space.get(child) is module:
                del space[child]
        for name in sys.modules.keys() - self._kept:
            if _can_be_made_again(name):
                del sys.modules[name]
            else:
                self._kept.add(name)
        if self._error is not None:
            raise self._error
