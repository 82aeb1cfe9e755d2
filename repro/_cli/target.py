"""What `explore` and `replay` run: a function in a file, or a workload on a runtime."""

import inspect
import os
import shlex
import sys
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from repro._catalog import RUNTIMES, Shape, format_shape
from repro._commands import RUNTIME, SHAPE, WORKERS
from repro._explore import check_program
from repro._support import InputError, printable
from repro._workloads import WORKLOADS
from repro.explorer import ManagedProgram, skip_rest

# The port touches shared data only under its locks, and the workloads only collect results.
_LOCKED_RUNTIMES = ("unguarded", "buggy", "fixed", "worker-guard", "helping")
_LOOPS_ONLY = (
    "Once the loops have returned, the workers are stopped in one order only. A search with a "
    "bound on preemptions tries the others."
)


@dataclass(frozen=True)
class ChosenProgram:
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


def choose_target(options: dict[str, Any]) -> ChosenProgram:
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
    return ChosenProgram(_Script(path, name), (function,), path)


def workload_target(
    seed: int,
    unbounded: bool,
    runtime: str = "buggy",
    workers: int = 2,
    shape: Shape = (3, 2),
    workload: str = "shape",
    file: str | None = None,
) -> ChosenProgram:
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
    return ChosenProgram(program, tuple(arguments), None, locked, (_LOOPS_ONLY,) * loops_only)


class LoadError(Exception):
    """The file's function could not be reached, so there is nothing to explore."""


class _Script(ManagedProgram):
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
        self._imported_before = {name.partition(".")[0] for name in sys.modules}
        self._kept_modules = set(sys.modules)  # known not to be reloaded

    def __call__(self) -> None:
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

    def roots(self) -> Iterable[object]:
        return list(sys.modules.values())  # The file may import any of them.

    def reloads(self, name: str, file: str) -> bool:
        """Whether this is a source module that lies beside the file, or in its package."""
        top = name.partition(".")[0]
        if not file.endswith(".py") or top in self._imported_before:
            return False
        homes = (os.path.join(folder, top) for folder in (self._root, os.path.dirname(self._file)))
        return any(file == f"{home}.py" or file.startswith(home + os.sep) for home in homes)

    def prepare(self) -> None:
        """Forget the modules that the last run imported from beside the file."""
        for name in sys.modules.keys() - self._kept_modules - {self._name}:
            # Not by `getattr`, which would make a lazy module load itself.
            file = inspect.getattr_static(sys.modules[name], "__file__", None)
            if isinstance(file, str) and self.reloads(name, file):
                del sys.modules[name]
            else:
                self._kept_modules.add(name)
