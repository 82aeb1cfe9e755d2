"""The state that every run of a session starts from.

Comparing every saved object before every run would cost more than the run. So the objects that
some run has changed are restored each time, and the rest are compared now and then. If that finds
a change which earlier runs may have started from, the search has to begin again.

The user's own variables are different: a caller may gather the outcomes of all schedules in them.
They are left alone for a first search. If that changed them, and found no bug that repeats, a
second search restores them too, and afterwards they get back what the first search gathered.
"""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from repro.explorer._state.owners import Owners
from repro.explorer._state.reachable import Reachable
from repro.explorer._state.saved import SETTINGS, Contents, Saved, SavedSetting, same

_RUNS_ALWAYS_CHECKED = 4
# Comparing this many references costs a small part of a short run.
_REFERENCES_PER_RUN = 2000


class ManagedProgram:
    """A program that a tool builds around the user's code. No caller reads its variables, so all
    of them are restored from the first run on."""

    def roots(self) -> Iterable[object]:
        """The objects through which the user's code reaches state that outlives a run."""
        raise NotImplementedError

    def reloads(self, name: str, file: str) -> bool:
        """Whether the program imports this module anew in each run."""
        return False

    def shared(self) -> Mapping[str, object]:
        """Those of the roots that the program is sure to use, by what a message calls them."""
        return {}

    def is_safety_net(self, timeout: float) -> bool:
        """Whether the wait that the calling thread begins has a timeout only in case of a hang."""
        return False

    def prepare(self) -> None:
        """Called before each run, outside it, so that an error here is not taken for the user's."""

    def tear_down(self) -> None:
        """Called on the run's main thread after the program, also if the run has ended early."""


class BeforeImport(NamedTuple):
    copies: list[Saved]
    changed: dict[Saved, Contents]  # what the run had made of them so far
    modules: set[str]


class Snapshot:
    """Copies of all that a program can reach, and the work of putting them back between runs.

    `prepare(reachable, objects, copies)` sees what each `add` finds, and may change the contents.
    """

    def __init__(
        self,
        owners: Owners,
        prepare: Callable[[Reachable, list[object], list[Saved]], None],
        managed: bool,
    ) -> None:
        self.reachable = Reachable(owners)
        self._prepare = prepare
        self._restores_users = managed
        self._changing: list[Saved] = []  # restored before each run
        self._stable: list[Saved] = []  # compared now and then
        self._users: list[Saved] = []  # left alone so far
        self._gathered: list[tuple[Saved, Contents]] = []
        self._references = 0
        self._runs = 0
        self._finalizer_checks = 2  # that are left, and that compare every object
        self._unchecked_runs = 0  # since `_stable` was compared

    def add(self, roots: Iterable[object]) -> None:
        """Save what `roots` lead to, as it is now."""
        objects, copies = self.reachable.add(roots)
        self._prepare(self.reachable, objects, copies)
        for saved in copies:
            restored = self._restores_users or self.reachable.is_librarys(saved)
            (self._stable if restored else self._users).append(saved)
            self._references += 10 + len(saved.contents)

    def add_settings(self) -> None:
        """Save those of the process that are kept in no object."""
        self._stable += map(SavedSetting, SETTINGS)

    def before_run(self, thorough: bool) -> bool:
        """Restore. False if that shows that an earlier run began in another state."""
        due = self._unchecked_runs * _REFERENCES_PER_RUN >= self._references
        exact = self.restore(thorough or due or self._runs < _RUNS_ALWAYS_CHECKED)
        self._runs += 1
        self._unchecked_runs += 1
        return exact

    def restore(self, thorough: bool = True) -> bool:
        """False if an earlier run may have begun in another state."""
        if not self._unchecked_runs:
            return True
        exact = True
        if thorough:
            exact = not self._find_changes() or self._unchecked_runs == 1
            self._unchecked_runs = 0
        for saved in self._changing:
            exact &= saved.restore()
        return exact

    def _find_changes(self) -> bool:
        if changed := {saved for saved in self._stable if saved.has_changed()}:
            self._changing += [saved for saved in self._stable if saved in changed]
            self._stable = [saved for saved in self._stable if saved not in changed]
        return bool(changed)

    def undo_finalizers(self, thorough: bool) -> None:
        """Restore once more, since finalizers ran as the last run's objects were let go."""
        if thorough and self._finalizer_checks:
            self._finalizer_checks -= 1
            self._find_changes()
        for saved in self._changing:
            saved.restore()

    def include_users_variables(self, keep_gathered: bool) -> bool:
        """Restore those too from now on, if the runs have changed any. True if so."""
        changed = [saved for saved in self._users if saved.has_changed()]
        if not changed:
            return False
        if keep_gathered:
            self._gathered = [(saved, saved.read()) for saved in changed]
        for saved in changed:
            saved.restore()
        self._stable += self._users
        self._users, self._restores_users, self._runs = [], True, 0
        return True

    def close(self, found_bug: bool) -> None:
        """After a bug the starting state stays, since a replay has to begin from it."""
        self.restore()
        for saved, contents in () if found_bug else self._gathered:
            saved.write(contents)

    def before_import(self) -> BeforeImport:
        copies = [*self._changing, *self._stable, *self._users]
        changed = {saved: saved.read() for saved in copies if saved.has_changed()}
        return BeforeImport(copies, changed, set(sys.modules))

    def keep_import(self, before: BeforeImport) -> None:
        """Later runs will not repeat the import, so its effects join the starting state."""
        imported = sorted(sys.modules.keys() - before.modules)
        roots: list[object] = [sys.modules.get(name) for name in imported]
        for saved in before.copies:
            old, new = before.changed.get(saved, saved.contents), saved.read()
            if not same(old, new):
                saved.keep_change(old, new)
                roots += saved.contents
        self.add(roots)
