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
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from repro._support import InputError
from repro.explorer._runtime import CONTROLLED, Op, is_explorers

_monitoring: Any = getattr(sys, "monitoring", None)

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
    return tuple(sorted({_tag(_dotted_name(_file_of(source))) for source in sources}))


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


def _dotted_name(file: str) -> str:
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
def _shared_offsets(code: CodeType) -> frozenset[int]:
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


def _step() -> None:
    me = CONTROLLED.get(get_ident())
    if me is not None and len(me.run.live) > 1 and me.run.outcome is None:
        me.run.step(me, Op.LINE, me)


def _line_at(code: CodeType, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)


class Tracer:
    """By `sys.monitoring` where there is one: only the chosen code slows down, and `settrace` with
    instruction events can crash 3.12 while another thread starts."""

    def __init__(self, tags: Iterable[str], instructions: bool) -> None:
        self._tags = frozenset(tags)
        self._instructions = instructions
        self._chosen: dict[str, bool] = {}  # by file name
        self.used = False  # some chosen code has run
        # To be called on each controlled thread as it begins.
        self.on_begin = None if _monitoring else lambda: sys.settrace(self._on_call)

    def _covers(self, code: CodeType) -> bool:
        file = code.co_filename
        if file not in self._chosen:
            parts = _dotted_name(file).split(".")
            tags = (_tag(".".join(parts[: n + 1])) for n in range(len(parts)))
            self._chosen[file] = not is_explorers(file) and not self._tags.isdisjoint(tags)
            self.used |= self._chosen[file]
        return self._chosen[file]

    def install(self, undo: ExitStack) -> None:
        if not _monitoring:
            return
        tool = next((n for n in (4, 3, 5, 2, 1, 0) if _monitoring.get_tool(n) is None), None)
        if tool is None:
            raise RuntimeError("cannot preempt between lines: sys.monitoring has no free tool id")
        events, disable = _monitoring.events, _monitoring.DISABLE
        wanted = events.INSTRUCTION if self._instructions else events.LINE | events.JUMP
        # From 3.13 a line that shares its number with the start of its function, or with a yield,
        # loses its event once the code is warm, unless starts and resumptions stay monitored.
        wanted |= events.PY_RESUME

        def on_start(code: CodeType, offset: int) -> object:
            if get_ident() not in CONTROLLED:
                return None
            if not self._covers(code):
                return disable
            if _monitoring.get_local_events(tool, code) != wanted:
                undo.callback(_monitoring.set_local_events, tool, code, 0)
                _monitoring.set_local_events(tool, code, wanted)
            return None

        def on_jump(code: CodeType, source: int, destination: int) -> None:
            # A loop on one line has no line event of its own.
            if destination < source and _line_at(code, source) == _line_at(code, destination):
                _step()

        def on_instruction(code: CodeType, offset: int) -> None:
            if offset in _shared_offsets(code):
                _step()

        _monitoring.use_tool_id(tool, "repro.explore")
        undo.callback(_monitoring.free_tool_id, tool)
        for event, callback in (
            (events.PY_START, on_start),
            (events.LINE, lambda code, line: _step()),
            (events.JUMP, on_jump),
            (events.INSTRUCTION, on_instruction),
        ):
            _monitoring.register_callback(tool, event, callback)
            undo.callback(_monitoring.register_callback, tool, event, None)
        _monitoring.set_events(tool, events.PY_START)
        undo.callback(_monitoring.set_events, tool, 0)
        _monitoring.restart_events()

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Any:
        if not self._covers(frame.f_code):
            return None
        frame.f_trace_opcodes = self._instructions
        frame.f_trace_lines = not self._instructions
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, arg: object) -> Any:
        if event == "line" or (
            event == "opcode" and frame.f_lasti in _shared_offsets(frame.f_code)
        ):
            _step()
        return self._on_event
