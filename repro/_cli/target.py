"""What `explore` and `replay` run: a function in a file, or a workload on a runtime."""

import importlib.machinery
import os
import shlex
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from repro._catalog import RUNTIMES, Shape, format_shape
from repro._commands import RUNTIME, SHAPE, WORKERS
from repro._explore import check_program
from repro._support import InputError, printable
from repro._workloads import WORKLOADS
from repro.explorer import skip_rest

# The port touches shared data only under its locks, and the workloads only collect results.
_LOCKED_RUNTIMES = ("unguarded", "buggy", "fixed", "worker-guard", "helping")
_LOOPS_ONLY = (
    "Once the loops have returned, the workers are stopped in one order only. A search with a "
    "bound on preemptions tries the others."
)


@dataclass(frozen=True)
class Target:
    program: Callable[[], object]
    arguments: tuple[str, ...]  # that name it on a command line
    file: str | None = None
    race_free: bool = False
    assumptions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return shlex.join(self.arguments)


def target_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in (
        click.option("--input", "file", metavar="FILE.mlir", help="Input of verify or compile."),
        click.option("--workload", type=click.Choice(list(WORKLOADS)), help="[default: shape]"),
        click.option("--shape", type=SHAPE, help="Nested loop sizes.  [default: 3x2]"),
        click.option("--workers", type=WORKERS, help="[default: 2]"),
        click.option("--runtime", type=RUNTIME, help="[default: buggy]"),
        click.option("--seed", type=int, default=0, help="Seed of the sample and the workload."),
        click.argument("function", metavar="[FILE.py:FUNCTION]", required=False),
    ):
        command = option(command)
    return command


def choose_target(options: dict[str, Any]) -> Target:
    """Take the target's options out of `options`. The seed stays, as the search needs it too."""
    function = options.pop("function")
    names = ("runtime", "workers", "shape", "workload", "file")
    given = {name: value for name in names if (value := options.pop(name)) is not None}
    if function is None:
        return workload_target(options["seed"], options.get("preemptions", 0) is None, **given)
    if given:
        flag = next(iter(given)).replace("file", "input")
        raise InputError(f"give either FILE.py:FUNCTION or --{flag}, not both")
    path, _, name = function.rpartition(":")
    if not path or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{function!r} is not FILE.py:FUNCTION, such as app.py:main")
    return Target(_Script(path, name), (function,), path)


def workload_target(
    seed: int,
    unbounded: bool,
    runtime: str = "buggy",
    workers: int = 2,
    shape: Shape = (3, 2),
    workload: str = "shape",
    file: str | None = None,
) -> Target:
    job = WORKLOADS[workload].prepare(shape=shape, seed=seed, file=file)
    open_runtime = RUNTIMES[runtime].open
    locked = runtime in _LOCKED_RUNTIMES
    # The orders in which the port's workers can stop would double the longest searches.
    loops_only = locked and unbounded

    def program() -> None:
        with open_runtime(workers) as loop:
            job(loop)
            if loops_only:
                skip_rest()

    arguments = ["--runtime", runtime, "--workers", str(workers)]
    arguments += ["--input", file] if file else ["--shape", format_shape(shape)]
    if workload != "shape":
        arguments += ["--workload", workload, "--seed", str(seed)]
    return Target(program, tuple(arguments), None, locked, (_LOOPS_ONLY,) * loops_only)


class LoadError(Exception):
    """The file's function could not be reached, so there is nothing to explore."""


class _Script:
    """Runs a file afresh, with the modules beside it, and then calls one of its functions."""

    def __init__(self, path: str, function: str) -> None:
        self._shown = printable(path)
        self._function = function
        self._file = os.path.abspath(path)
        try:
            self._code = compile(Path(path).read_bytes(), self._file, "exec", dont_inherit=True)
        except OSError as error:
            raise InputError(f"cannot read {self._shown}: {error.strerror}") from None
        except (SyntaxError, ValueError) as error:
            raise InputError(
                f"{self._shown} is not valid Python: {printable(str(error))}"
            ) from None

        folder = Path(self._file).parent
        sys.path.insert(0, str(folder))
        packages: list[str] = []
        while (folder / "__init__.py").is_file() and folder.name.isidentifier():
            packages.insert(0, folder.name)
            folder = folder.parent
        if packages:
            sys.path.insert(1, str(folder))
        self._root = folder
        self._package = ".".join(packages)
        self._name = ".".join([*packages, Path(path).stem])
        if self._name in sys.modules or self._name in (*sys.stdlib_module_names, "__main__"):
            self._name += "_explored"
        self._explored_with = {name.partition(".")[0] for name in sys.modules}
        self._explored_modules = set(sys.modules)  # none of these is reloaded

    def __call__(self) -> None:
        self._forget_neighbours()
        module = sys.modules[self._name] = types.ModuleType(self._name)
        module.__file__ = self._file
        module.__package__ = self._package
        sys.argv = [self._file]
        try:
            exec(self._code, vars(module))
        except (Exception, SystemExit) as error:
            raise LoadError(f"loading {self._shown} raised {error!r}") from error
        found: Any = module
        try:
            for part in self._function.split("."):
                found = getattr(found, part)
            check_program(found, self._function)
        except AttributeError:
            raise LoadError(f"{self._shown} has no function {self._function}") from None
        except TypeError as error:
            raise LoadError(str(error)) from None
        found()

    def _forget_neighbours(self) -> None:
        if len(sys.modules) <= len(self._explored_modules) + 1:
            return
        for name in sys.modules.keys() - self._explored_modules - {self._name}:
            top = name.partition(".")[0]
            loader = getattr(sys.modules[name], "__loader__", None)
            source = isinstance(loader, importlib.machinery.SourceFileLoader)
            homes = (folder / top for folder in (self._root, Path(self._file).parent))
            file = Path(getattr(loader, "path", "/"))
            beside = any(
                file.with_suffix("") == home or file.is_relative_to(home) for home in homes
            )
            if source and beside and top not in self._explored_with:
                del sys.modules[name]
            else:
                self._explored_modules.add(name)
