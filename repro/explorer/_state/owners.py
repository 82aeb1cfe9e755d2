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
# Instances of their classes are restored, but not their globals.
_INSTANCES_ONLY = (
    # Their globals describe the process.
    *("builtins", "_thread", "_queue", "_imp", "threading", "concurrent", "multiprocessing"),
    *("weakref", "atexit"),
    # Their globals never change, and through their imports they would lead to most of the rest.
    *("queue", "collections", "contextlib", "dataclasses", "abc", "types", "reprlib"),
)


class StateOwner(Enum):
    """Whose an object's state is."""

    USER = auto()
    LIBRARY = auto()  # the standard library or an installed package
    INSTANCES_ONLY = auto()  # see _INSTANCES_ONLY
    OPAQUE = auto()  # see _OPAQUE


def namespace(module: object) -> dict[str, Any]:
    """A module's globals, without making a lazy module load itself."""
    return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


class Owners:
    """Files that start with one of `ours` isolate their own state, and count as opaque."""

    def __init__(self, ours: tuple[str, ...]) -> None:
        self._ours = ours
        self._known: dict[tuple[str, str], StateOwner] = {}

    def of_globals(self, space: Mapping[str, Any]) -> StateOwner:
        name, file = space.get("__name__"), space.get("__file__")
        return self.of_file(name if type(name) is str else "", file if type(file) is str else "")

    def of_class(self, cls: type) -> StateOwner:
        name = getattr(cls, "__module__", None)
        module = sys.modules.get(name) if type(name) is str else None
        if issubclass(type(module), ModuleType):
            return self.of_globals(namespace(module))
        return StateOwner.USER

    def of_file(self, name: str, file: str) -> StateOwner:
        """The owner of the module called `name`. `file` is empty if it has none."""
        if (owner := self._known.get((name, file))) is None:
            owner = self._known[name, file] = self._classify(name, file)
        return owner

    def _classify(self, name: str, file: str) -> StateOwner:
        if file.startswith(self._ours):
            return StateOwner.OPAQUE
        if file and not (is_standard(file) or is_installed(file)):
            return StateOwner.USER
        if not file and name.partition(".")[0] not in sys.stdlib_module_names:
            return StateOwner.USER
        if _is_within(name, _OPAQUE):
            return StateOwner.OPAQUE
        return (
            StateOwner.INSTANCES_ONLY if _is_within(name, _INSTANCES_ONLY) else StateOwner.LIBRARY
        )


def _is_within(name: str, packages: tuple[str, ...]) -> bool:
    return f"{name}.".startswith(tuple(f"{package}." for package in packages))
