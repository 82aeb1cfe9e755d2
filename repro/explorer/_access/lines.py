"""Steps between the lines, or the instructions, of chosen modules."""

import dis
import functools
import importlib.util
import inspect
import os
import sys
import zlib
from _thread import get_ident
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType, ModuleType

from repro._support import InputError
from repro.explorer._runtime import CONTROLLED, Op, is_explorers

# A module or package, its name, the path of a source file, or a function for the file it is in.
Source = ModuleType | str | os.PathLike[str] | Callable[..., object]

# Instructions that touch nothing but their own frame: a switch before one changes nothing.
_PRIVATE = (
    *("LOAD_FAST", "STORE_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_CLOSURE", "PUSH_", "POP_"),
    *("JUMP", "COPY", "SWAP", "NOP", "NOT_TAKEN", "RESUME", "RETURN_", "PRECALL", "KW_NAMES"),
    *("MAKE_", "BUILD_TUPLE", "BUILD_LIST", "EXTENDED_ARG", "END_FOR", "IS_OP", "RERAISE"),
)


def tags_for(sources: Iterable[Source]) -> tuple[str, ...]:
    """Short names for `sources` that hold on any machine, so that a schedule can carry them."""
    return tuple(sorted({_tag(dotted_name(_file_of(source))) for source in sources}))


def _file_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        text = os.fspath(source)
        if os.path.isfile(text) or os.path.isfile(os.path.join(text, "__init__.py")):
            return text
        if text in sys.modules:
            return _file_of(sys.modules[text])
        try:
            spec = importlib.util.find_spec(text)
        except (ImportError, ValueError, AttributeError):
            spec = None
        if spec is None or not (spec.origin or "").endswith(".py"):
            raise InputError(f"lines: {text!r} is neither a Python file nor a module with source")
        return str(spec.origin)
    while isinstance(source, functools.partial):
        source = source.func
    try:
        return inspect.getfile(inspect.unwrap(source) if callable(source) else source)
    except TypeError:
        raise InputError(f"lines: {source!r} has no Python source") from None


@functools.lru_cache(maxsize=4096)
def dotted_name(file: str) -> str:
    """The name of the module in `file`, wherever its package is installed."""
    path = Path(os.path.realpath(file)) if os.path.exists(file) else Path(file)
    parts = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not os.path.isfile(folder / "__init__.py"):
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def _tag(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)) & 0xFFFFFF:06x}"


@functools.lru_cache(maxsize=4096)
def shared_offsets(code: CodeType) -> frozenset[int]:
    found = set()
    prefix = None  # An instruction with EXTENDED_ARG before it is traced at the prefix, on 3.11.
    for each in dis.get_instructions(code):
        if each.opname == "EXTENDED_ARG":
            prefix = each.offset if prefix is None else prefix
            continue
        if not each.opname.startswith(_PRIVATE):
            found.add(each.offset if prefix is None else prefix)
        prefix = None
    return frozenset(found)


def line_step() -> None:
    me = CONTROLLED.get(get_ident())
    if me is not None and len(me.run.live) > 1 and me.run.outcome is None:
        me.run.step(me, Op.LINE, me)


def is_loop_on_one_line(code: CodeType, source: int, destination: int) -> bool:
    """Whether this jump closes a loop that has no line event of its own."""
    return destination < source and _line_at(code, source) == _line_at(code, destination)


def _line_at(code: CodeType, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)


class Lines:
    """The modules between whose lines, or instructions, threads may switch."""

    def __init__(self, tags: Iterable[str], instructions: bool) -> None:
        self._tags = frozenset(tags)
        self.instructions = instructions
        self._chosen: dict[str, bool] = {}  # by file name
        self.used = False  # some chosen code has run

    def covers(self, code: CodeType) -> bool:
        file = code.co_filename
        if file not in self._chosen:
            parts = dotted_name(file).split(".")
            tags = (_tag(".".join(parts[: n + 1])) for n in range(len(parts)))
            self._chosen[file] = not is_explorers(file) and not self._tags.isdisjoint(tags)
            self.used |= self._chosen[file]
        return self._chosen[file]
