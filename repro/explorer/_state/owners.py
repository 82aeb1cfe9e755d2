"""Whose state a module, class or function is, which decides whether and when it is put back."""

import sys
from collections.abc import Mapping
from enum import Enum, auto
from types import ModuleType
from typing import Any

from repro.explorer._runtime import is_installed, is_standard

# Neither these modules nor instances of their classes are looked into.
_OPAQUE = (
    # The tools that run the search.
    *("_pytest", "pytest", "pluggy", "xdist", "execnet", "coverage", "pytest_cov"),
    *("pytest_timeout", "hypothesis", "unittest.case", "unittest.result", "pdb", "bdb"),
    *("IPython", "ipykernel", "debugpy", "pydevd"),
    # Their data mirrors the interpreter's or the operating system's, which stays as it is.
    *("importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "encodings"),
    *("os", "socket", "ssl", "selectors", "subprocess", "asyncio", "ctypes", "signal"),
    *("multiprocessing.connection", "multiprocessing.process", "multiprocessing.util"),
    # Caches on which no outcome depends, and which are slow to fill.
    *("typing", "typing_extensions"),
)
# Instances of their classes are restored, but their globals describe the process.
_PROCESS_WIDE = (
    *("builtins", "_thread", "_queue", "_imp", "threading", "concurrent", "multiprocessing"),
    *("weakref", "atexit"),
)


class Owner(Enum):
    USER = auto()
    LIBRARY = auto()  # the standard library or an installed package
    PROCESS = auto()  # see _PROCESS_WIDE
    OPAQUE = auto()  # see _OPAQUE


def namespace(module: object) -> dict[str, Any]:
    """A module's globals, without making a lazy module load itself."""
    return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


class Owners:
    """Files that start with one of `ours` isolate their own state, and count as opaque."""

    def __init__(self, ours: tuple[str, ...]) -> None:
        self._ours = ours
        self._known: dict[tuple[str, str], Owner] = {}

    def of_globals(self, space: Mapping[str, Any]) -> Owner:
        name, file = space.get("__name__"), space.get("__file__")
        return self.of_file(name if type(name) is str else "", file if type(file) is str else "")

    def of_class(self, cls: type) -> Owner:
        name = getattr(cls, "__module__", None)
        module = sys.modules.get(name) if type(name) is str else None
        if issubclass(type(module), ModuleType):
            return self.of_globals(namespace(module))
        return Owner.USER

    def of_file(self, name: str, file: str) -> Owner:
        """The owner of the module called `name`. `file` is empty if it has none."""
        if (owner := self._known.get((name, file))) is None:
            owner = self._known[name, file] = self._classify(name, file)
        return owner

    def _classify(self, name: str, file: str) -> Owner:
        if file.startswith(self._ours):
            return Owner.OPAQUE
        if file and not (is_standard(file) or is_installed(file)):
            return Owner.USER
        if not file and name.partition(".")[0] not in sys.stdlib_module_names:
            return Owner.USER
        if _is_within(name, _OPAQUE):
            return Owner.OPAQUE
        return Owner.PROCESS if _is_within(name, _PROCESS_WIDE) else Owner.LIBRARY


def _is_within(name: str, packages: tuple[str, ...]) -> bool:
    return f"{name}.".startswith(tuple(f"{package}." for package in packages))
