"""`python -m taskgroup`: run a program that you cannot edit, with `rescue_pools` on."""

import argparse
import builtins
import importlib.util
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any, NoReturn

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


def _separate_m(args: list[str]) -> list[str]:
    """Turn our own `-mMODULE`, which Python accepts too, into `-m MODULE`."""
    at = 2 if args[:1] == ["--after"] else int(bool(args) and args[0].startswith("--after="))
    if args[at:] and args[at].startswith("-m") and args[at] != "-m":
        return [*args[:at], "-m", args[at][2:], *args[at + 1 :]]
    return args


def _find_module(name: str) -> ModuleSpec | None:
    """What `python -m name` would run."""
    try:
        spec = importlib.util.find_spec(name) if name and not name.startswith(".") else None
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise  # One of its packages imports something that is missing.
    is_package = spec is not None and spec.submodule_search_locations is not None
    return _find_module(f"{name}.__main__") if is_package else spec


def _load_spec(spec: Any, module: ModuleType) -> CodeType | None:
    """Give `module` the attributes of `spec`, and return its code, if it has any."""
    code: CodeType | None = spec and spec.loader and spec.loader.get_code(spec.name)
    if code:
        vars(module).update(vars(importlib.util.module_from_spec(spec)), __name__="__main__")
        module.__file__ = spec.origin
    return code


def _load_module(name: str, module: ModuleType, parser: _Parser) -> CodeType:
    sys.argv[0] = "-m"  # as Python has it while the module's packages are imported
    spec = _find_module(name)
    code = _load_spec(spec, module) or parser.error(f"no module named {name!r} that can be run")
    sys.argv[0] = str(module.__file__)
    return code


def _load_script(name: str, module: ModuleType, parser: _Parser) -> CodeType:
    path = os.path.abspath(name)
    if not sys.flags.safe_path:
        del sys.path[0]
    if finder := pkgutil.get_importer(path):  # It is a folder or a zip file.
        sys.path.insert(0, path)
        spec = finder.find_spec("__main__")
        return _load_spec(spec, module) or parser.error(f"{name!r} has no __main__.py")
    if not sys.flags.safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    is_compiled = path.endswith(".pyc")
    loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", path)
    vars(module).update(__file__=path, __loader__=loader)
    try:
        data = loader.get_data(path)
    except OSError as error:
        parser.error(f"cannot open {name!r}: {error.strerror}")
    # For source, `get_code` would write a cache, which Python does not for a script.
    code = loader.get_code("__main__") if is_compiled else None
    return code or compile(data, path, "exec", dont_inherit=True)


def _hide_own_frames() -> None:
    """Have the exception that is about to end the program printed as Python alone would print it.

    It must still reach the interpreter, which sets the exit status and `sys.last_value` from it.
    """
    hook = sys.excepthook

    def print_trimmed(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        sys.excepthook = hook
        while traceback and traceback.tb_frame.f_globals is not globals():  # those of `runpy`
            traceback = traceback.tb_next
        while traceback and traceback.tb_frame.f_globals is globals():
            traceback = traceback.tb_next
        hook(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = print_trimmed


def main() -> None:
    parser = _parser()
    options = parser.parse_args(_separate_m(sys.argv[1:]))
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        parser.error("give a script, or -m and a module")
    try:
        rescue_pools(options.after)  # It is never closed, since pools can also starve during exit.
    except (ValueError, RuntimeError) as error:
        parser.error(str(error))
    sys.argv[:] = program
    # `runpy` would put this module back as `__main__` at the program's last line, while its threads
    # and exit handlers may still pickle its classes.
    module = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    load = _load_module if options.is_module else _load_script
    try:
        code = load(program[0], module, parser)
        sys.modules["__main__"] = module
        exec(code, vars(module))
    except SystemExit:
        raise
    except BaseException:
        _hide_own_frames()
        raise


if __name__ == "__main__":
    main()
