"""Letting a project use the names `repro` and `stress` for packages of its own.

pytest imports a plugin before it puts the project's folders on `sys.path`. Our package would then
stand in `sys.modules` when pytest came to import the project's `tests/stress/test_x.py` as
`stress.test_x`, and that import would fail.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_HOME = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))


def release_package_names() -> None:
    """Have the next `import repro` or `import stress` search `sys.path` again.

    If the search finds our package, the import gives the module that is already loaded. Otherwise
    it loads the project's own. Our submodules stay loaded in both cases, so a plugin must import
    all that it needs first. Call this from `pytest_addoption`, a plugin's earliest hook.
    """
    for name in ("repro", "stress"):
        if _is_ours(name, getattr(sys.modules.get(name), "__file__", None)):
            sys.meta_path.insert(0, _ReleasedPackage(sys.modules.pop(name)))


def _is_ours(name: str, file: str | None) -> bool:
    return file is not None and os.path.realpath(file) == os.path.join(_HOME, name, "__init__.py")


class _ReleasedPackage:
    """An import hook that puts one of our packages back when an import would find it anyway."""

    def __init__(self, package: ModuleType) -> None:
        self._package = package

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._package.__name__:
            return None
        found = PathFinder.find_spec(name)
        if found is not None and not _is_ours(name, found.origin):
            return None
        spec = ModuleSpec(name, self, origin=self._package.__file__)  # type: ignore[arg-type]
        spec.submodule_search_locations = list(self._package.__path__)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._package  # An import returns what it finds here.
