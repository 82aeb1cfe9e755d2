"""`python -m taskgroup`: run a program that you cannot edit, with `rescue_pools` on."""

import argparse
import importlib.util
import os
import runpy
import sys
import types
import zipfile
from typing import NoReturn

from taskgroup._rescue import rescue_pools


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def _parser() -> _Parser:
    parser = _Parser(
        prog="python -m taskgroup",
        usage="%(prog)s [--after SECONDS] SCRIPT|-m MODULE [ARGS...]",
        description="Run a Python program, and give each thread pool that starves a spare thread.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--after",
        type=float,
        default=5.0,
        metavar="SECONDS",
        help="how long every worker of a pool must stay in the same wait (default: 5)",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    return parser


def _has_module(name: str) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return False
        raise  # One of its packages imports something that is missing.
    is_package = spec is not None and spec.submodule_search_locations is not None
    return _has_module(f"{name}.__main__") if is_package else spec is not None


def _run_script(path: str, parser: _Parser) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or path.endswith(".pyc") or zipfile.is_zipfile(path):
        runpy.run_path(path, run_name="__main__")
        return
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        parser.error(f"cannot open {path!r}: {error.strerror}")
    # `runpy` would put this module back as `__main__` at the script's last line, while the script's
    # threads and exit handlers may still pickle its classes.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(path)
    exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        parser.error("give a script, or -m and a module")
    try:
        rescue_pools(options.after)  # It is never closed, since pools can also starve during exit.
    except (ValueError, RuntimeError) as error:
        parser.error(str(error))
    sys.argv[:] = program
    name = program[0]
    if not options.is_module:
        _run_script(name, parser)
    elif name and not name.startswith(".") and _has_module(name):
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    else:
        parser.error(f"no module named {name!r} that can be run")


if __name__ == "__main__":
    main()
