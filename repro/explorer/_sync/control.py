"""All that a session takes over from the process, and resets between runs."""

import _thread
import builtins
import os
import sys
import weakref
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack

from repro.explorer._access import note_contested_access
from repro.explorer._runtime import SAFETY_NETS, ControlledThread, Run, Unexplored, ignoring_abort
from repro.explorer._state import ManagedProgram, Owners, Reachable, Saved, Snapshot
from repro.explorer._sync import (
    clock,
    drops,
    file_system,
    logs,
    process_locks,
    services,
    thread_locals,
)
from repro.explorer._sync.adopt import Substitutes, adopt, adopt_in_copies
from repro.explorer._sync.garbage import Collector, offer_collection
from repro.explorer._sync.imports import Imports
from repro.explorer._sync.leftovers import Leftovers
from repro.explorer._sync.locks import Lock, RLock
from repro.explorer._sync.patches import Patches
from repro.explorer._sync.uncontrolled import RealLocks, allow_profiling, other_threads


def _before_access(me: ControlledThread) -> None:
    offer_collection(me)
    note_contested_access(me)


class Control:
    """Installs the controlled primitives for one program, and gives its runs the same start.

    Schedules of version 1 know only the primitives of `threading` and `queue`, and the clock. So
    the rest is installed only if `complete`. `library` and `pools` are as for `Session`.
    """

    def __init__(
        self,
        program: Callable[[], object],
        watched: set[Hashable],
        *,
        complete: bool,
        library: tuple[str, ...],
        pools: tuple[type, ...],
    ) -> None:
        self._program = program
        self._watched = watched
        self._complete = complete
        self._library = library
        self._pools = pools
        self._owners = Owners(library)
        managed = isinstance(program, ManagedProgram)
        self._snapshot = Snapshot(self._owners, self._take_over, managed)
        reloads = program.reloads if isinstance(program, ManagedProgram) else lambda *module: False
        self._imports = Imports(self._owners, self._snapshot, reloads)
        self._collector = Collector(watched, library, complete)
        self.real_locks = RealLocks(library, everywhere=complete)
        self._leftovers = Leftovers()
        self._resets: list[Callable[[], object]] = []
        self._runs = 0
        self._delays = False  # some run may have been offered one
        self._found_bug = False  # in the latest run
        self._failed_before = False  # in any run since the search last began
        self._start_differed = False  # some run since then began in the wrong state

    def install(self, undo: ExitStack, more: list[tuple[object, object]]) -> None:
        """`more` pairs real objects with their replacements. `undo` receives the way back."""
        clocks = clock.Clocks(self._library)
        pairs = [*more, *clocks.replacements(), *self._collector.replacements()]
        pairs += services.replacements(self._owners, self._complete)
        if self._complete:
            pairs += file_system.replacements(self._leftovers)
            pairs += (*process_locks.REPLACEMENTS, *thread_locals.REPLACEMENTS, *drops.REPLACEMENTS)
        self._collector.install(undo)
        allow_profiling(undo)
        patches = Patches(undo, pairs)
        self._substitutes = Substitutes(patches.replacements, self._pools, self._complete)
        if not (self._complete and isinstance(self._program, ManagedProgram)):
            self._resets = adopt(self._program, self._substitutes, undo)
        patches.install()
        patches.set(sys, "unraisablehook", ignoring_abort(sys.unraisablehook))
        services.install(patches)
        logs.install(patches, undo, self._complete)
        if self._complete:
            patches.set(_thread, "allocate_lock", Lock)
            patches.set(_thread, "RLock", RLock)
            clocks.control_datetime(undo)
            process_locks.install(patches)
            thread_locals.install(patches, undo)
            self._imports.install(patches)
            self._save_state(undo)

    def _save_state(self, undo: ExitStack) -> None:
        # Restoring an object would lose what a thread from before the session has done to it.
        foreign = Reachable(self._owners, data_only=True)
        foreign.add(map(vars, other_threads()))
        self._snapshot.reachable.exclude([*foreign.data(), sys.stdin, sys.stdout, sys.stderr])
        # An import can add to this later. It must still be undone after the state is restored.
        self._adoptions = undo.enter_context(ExitStack())
        program = self._program
        roots = program.roots() if isinstance(program, ManagedProgram) else [program]
        self._snapshot.add([*roots, os.environ, builtins])
        self._snapshot.add_settings()
        held = set(map(id, foreign.data()))
        shared: Mapping[str, object] = (
            program.shared() if isinstance(program, ManagedProgram) else {}
        )
        for name, value in shared.items():
            if id(value) in held:
                self._watched.add(Unexplored(f"a thread from before the search uses {name} too."))
        undo.callback(self._close)

    def _close(self) -> None:
        self._snapshot.close(self._found_bug)
        if self._found_bug:
            self._leftovers.before_run()  # A replay may follow.

    def _take_over(self, reachable: Reachable, found: list[object], copies: list[Saved]) -> None:
        thread_locals.track_among(found)
        self._collector.expects_callbacks |= weakref in reachable or weakref.ref in reachable
        left_real = adopt_in_copies(reachable, found, copies, self._substitutes, self._adoptions)
        self.real_locks.are_likely |= left_real

    def before_run(self, run: Run, thorough: bool) -> None:
        """`thorough`: compare all of the state, since a verdict rests on this run."""
        if isinstance(self._program, ManagedProgram):
            self._program.prepare()
            run.is_safety_net = self._program.is_safety_net
        self._leftovers.before_run()
        self._restore(self._snapshot.before_run, thorough or self._is_first_failure())
        self._collector.before_run(run)
        self._snapshot.undo_finalizers(thorough=self._collector.has_found_finalizers())
        self._runs += 1
        if self.real_locks.are_likely or self._runs.bit_count() == 1:  # Watching is slow.
            run.profiler = self.real_locks.profile
        if self._complete:
            run.before_access = _before_access
            run.at_collection_point = offer_collection
            run.at_thread_end = self._at_thread_end

    def at_program_end(self, me: ControlledThread) -> None:
        if self._complete:
            self._collector.offer_at_end(me)

    def _at_thread_end(self) -> None:
        self._collector.look_for_callbacks()
        thread_locals.drop_for_this_thread()

    def _is_first_failure(self) -> bool:
        """Whether the latest run is the first to fail, perhaps from what another left behind."""
        first = self._found_bug and not self._failed_before
        self._failed_before |= first
        return first

    def _restore(self, restore: Callable[[bool], bool], thorough: bool) -> None:
        for reset in self._resets:
            reset()
        if not restore(thorough):
            self._start_differed = True
            self._watched.add(("state that outlived a run", self._runs))

    def is_importing(self) -> bool:
        return self._imports.is_busy()

    def after_run(self, run: Run) -> None:
        """Call this once the run's threads have been unwound, before their native ones retire."""
        self._found_bug = run.outcome in ("deadlock", "failure")
        self._delays |= run.clock_reads > 1 and len(run.threads) > 1
        if self._complete:
            self._imports.after_run()
            process_locks.after_run()
            thread_locals.after_run()

    def start_over(self, complete: bool) -> bool:
        """Whether the search must begin again, since its runs did not all start alike or were not
        offered every choice. `complete`: it has run all its schedules, and each one finished."""
        if not self._complete:
            return False
        known = len(self._watched)
        self._restore(self._snapshot.restore, True)
        self._collector.collect()
        again = len(self._watched) > known or (self._start_differed and not complete)
        self._start_differed = self._failed_before = False
        return again or self._snapshot.include_users_variables(keep_gathered=complete)

    def uncontrolled(self) -> str | None:
        """Why a search that found nothing is still no pass, if that is so."""
        if (place := self.real_locks.shared_at) is not None:
            return (
                "no hang or failure, but threads share a lock or queue outside the explorer's "
                f"control at {place}. Make it inside the function, with `threading` or `queue`."
            )
        reasons = [each.reason for each in self._watched if isinstance(each, Unexplored)]
        return f"no hang or failure, but {min(reasons)}" if reasons else None

    def assumptions(self, early_timeouts: bool) -> list[str]:
        """Sentences for a result that found nothing."""
        notes = []
        if (place := self.real_locks.in_library) is not None:
            notes.append(
                f"No hang involves the library's lock at {place}, which was not controlled."
            )
        if (module := self._imports.unexplored) is not None:
            notes.append(f"No thread races with the first import of a library, such as {module}.")
        if self._collector.has_found_finalizers():
            notes.append(
                "The garbage collector runs at most once, before an operation on a lock or a "
                "contested access. That counts as a preemption."
            )
        if SAFETY_NETS in self._watched and early_timeouts:
            notes.append(
                "A timeout does not end early if the test gives it and it is 1 s or more, or if "
                "code that the test calls does and it is 10 s or more."
            )
        if self._delays and early_timeouts:
            notes.append(
                "Before it reads the clock, a thread may be delayed by 1 s or by the length of its "
                "next timed wait. That counts as a preemption. Otherwise computing takes no time."
            )
        return notes
