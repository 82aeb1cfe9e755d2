"""One tolerant reader for the stacks in any text, whichever tool printed them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from stress._diagnosis.model import DumpFrame
from stress._diagnosis.readers import syntax
from stress._diagnosis.readers.pyspy_json import local
from stress._diagnosis.readers.text import unwrapped

_MAX_LOCALS = 100
_MAX_TEXT = 2000  # characters of a line that is no frame
_MAX_FUNCTION_LINES = 500
_INTERRUPT = re.compile(r"\b(KeyboardInterrupt|SystemExit|Failed: Timeout)(?::? |:?$)")
_EXCEPTION = re.compile(r"(?:E +)?((?:\w+\.)*[A-Z]\w*[a-z]\w*)(?::(?: .*)?)?")
# What people print above each stack of `sys._current_frames()`.
_LABEL = re.compile(
    r"[^\w~^]*+(?:(?i:(?:current )?thread|stack|traceback)(?!ing|\w*\.)|MainThread|[\w-]+[-_]\d+$)"
)
_MARKED_SOURCE = re.compile(r"[│ ]*(?:-*>|❱) +(?:\d+ [│ ]*)?(\S.*?)[│ ]*")
_NOT_SOURCE = re.compile(r"[\d│]|\(C\) |<built-in|(?:Arguments|Locals):|\(\.\.\.\)|E ")
_DEFINITION = re.compile(r"\bdef (\w+)\(")
_IMPORTER = re.compile(r"importlib|runpy|_pytest|pdb\.py|bdb\.py|<string>")


@dataclass
class Stack:
    """The frames of one thread as they were printed, and what the lines around them said."""

    section: int  # goes up at each line that stands between two dumps
    pid: int | None
    header: syntax.Header | None = None
    label: str = ""  # the line above it, if no known tool wrote that
    style: syntax.Style | None = None
    frames: list[DumpFrame] = field(default_factory=list)
    numbers: dict[int, str] = field(default_factory=dict)  # gdb's frames, as text
    c_calls: list[str] = field(default_factory=list)  # C functions above the Python frames
    exception: str | None = None  # that ended its traceback
    closed: bool = False  # a later line shows that its end is here
    damaged: bool = False

    @property
    def expected_innermost_first(self) -> bool:
        source = self.header or self.style
        return source is not None and source.innermost_first

    @property
    def innermost_first(self) -> bool:
        """The order of `frames`. Where they show it themselves, that overrules the format."""
        if self.style is syntax.GDB:
            return next(iter(self.numbers)) == min(self.numbers)
        for starts in (starts_thread, starts_program):
            first, last = starts(self.frames[0]), starts(self.frames[-1])
            if first != last:
                return last
        waits = [index for index, frame in enumerate(self.frames) if is_wait(frame)]
        before, after = (waits[0], len(self.frames) - 1 - waits[-1]) if waits else (0, 0)
        return before < after if before != after else self.expected_innermost_first


def starts_thread(frame: DumpFrame) -> bool:
    return frame.function.endswith("_bootstrap") and frame.file.endswith("threading.py")


def starts_program(frame: DumpFrame) -> bool:
    """Whether the main thread's stack may begin with this frame."""
    roots = ("<module>", "_run_module_as_main", "_shutdown", "_python_exit")
    return frame.function in roots


def is_root(frame: DumpFrame) -> bool:
    return starts_thread(frame) or starts_program(frame)


def is_wait(frame: DumpFrame) -> bool:
    return frame.file.endswith("threading.py") and "wait" in frame.function


def read_stacks(lines: list[str]) -> list[Stack]:
    """The stacks in `lines`, which may be wrapped, or listed from the last to the first."""
    readings = [_Scanner().scan(unwrapped(lines))]
    if not all(s.frames and s.innermost_first == s.expected_innermost_first for s in readings[0]):
        readings.append(_Scanner().scan(unwrapped(lines[::-1])))
    return max(readings, key=_coherence)


def _coherence(stacks: list[Stack]) -> tuple[int, int]:
    """Read in the wrong direction, a header, a line of source or an exception is left over."""
    stacks = [stack for stack in stacks if stack.frames]
    return (
        sum(bool(s.header or s.label) + bool(s.exception) for s in stacks)
        + sum(frame.source is not None for s in stacks for frame in s.frames),
        sum(s.innermost_first == s.expected_innermost_first for s in stacks),
    )


class _Scanner:
    """Sorts each line into a header, a frame, something about the last frame, or other output."""

    def __init__(self) -> None:
        self._stacks: list[Stack] = []
        self._stack: Stack | None = None  # the one being read
        self._section = 0
        self._pid: int | None = None
        self._command: list[str] = []  # of that process
        self._prefix = re.compile("")  # matches what the log puts before the last frame's lines
        self._indent = 0  # of the last frame, after that prefix
        self._since_frame: list[str] = []  # the lines since the last frame or header

    def scan(self, lines: Iterable[str]) -> list[Stack]:
        for line in lines:
            if (found := syntax.frame(line)) and self._add_frame(*found):
                self._since_frame = []
            elif header := syntax.header(line):
                self._add_header(header)
                self._since_frame = []
            else:
                self._add_other(line)
        for stack in self._stacks:
            if stack.style is not syntax.GDB:
                continue
            stack.frames = [syntax.c_frame(call) for call in stack.numbers.values()]
            if python := syntax.python_frames_in(stack.numbers.values()):
                stack.header = stack.header or syntax.Header(
                    "traceback", True, "", None, None, None
                )
                stack.style, stack.frames, stack.numbers = syntax.TRACEBACK, python, {}
        return self._stacks

    def _open(self, header: syntax.Header | None = None) -> Stack:
        if self._stack:
            self._stack.closed = True
        labels = (self._text(line) for line in self._since_frame[-3:])
        label = next((text.strip() for text in labels if _LABEL.match(text)), "")
        self._stack = Stack(self._section, self._pid, header, label)
        self._stacks.append(self._stack)
        return self._stack

    def _add_header(self, header: syntax.Header) -> None:
        stack = self._stack
        if header.ident is None and stack and stack.header and stack.style is None:
            # py-bt prints a header of its own beneath gdb's, and so does `pytest --tb=native`.
            stack.header = stack.header._replace(innermost_first=header.innermost_first)
        else:
            self._set_prefix(header.prefix)
            self._open(header)

    def _add_frame(self, style: syntax.Style, found: re.Match[str]) -> bool:
        """Returns False for a line of other output that only looks like a frame."""
        before, stack = found.string[: found.start()], self._stack
        if style is syntax.PY_SPY and not self._is_py_spy_frame(before):
            return False
        self._set_prefix(before)
        if style is syntax.GDB:
            number = int(found["number"])
            if not stack or stack.style not in (None, style) or number in stack.numbers:
                stack = self._open()
            stack.style, stack.numbers[number] = style, found["call"]
            return True
        frame = syntax.python_frame(found)
        if style is syntax.PY_SPY:
            # py-spy shortens paths, but the command line may have the script's in full.
            script = (word for word in self._command[1:] if word.endswith("/" + frame.file))
            frame = replace(frame, file=next(script, frame.file))
        # pytest's long form prints its place last, after the function's source and the exception.
        long_form = style is syntax.PYTEST and not found["function"]
        if long_form:
            frame = self._with_source_above(frame)
        if not stack or (stack.exception and not long_form) or self._ends_before(style, frame):
            stack = self._open()
        stack.style = style
        stack.frames.append(frame)
        if long_form and found["exception"]:
            stack.exception = stack.exception or found["exception"]
            self._stack = None
        if not stack.expected_innermost_first:
            stack.c_calls.clear()
        return True

    def _is_py_spy_frame(self, before: str) -> bool:
        """A log's own lines can end in "(file.py:12)" too, but have words before that."""
        header = self._stack.header if self._stack else None
        if header and header.tool == "py-spy":
            return len(before.split()) <= len(header.prefix.split())
        return before.endswith(("  ", "\t")) or not before.strip("> ")

    def _ends_before(self, style: syntax.Style, frame: DumpFrame) -> bool:
        """Whether `frame` belongs to another stack than the last, though no header came."""
        stack = self._stack
        if stack is None or stack.style is None:
            return False
        if stack.style.tool != style.tool:
            return True
        first, last = stack.frames[0], stack.frames[-1]
        if starts_thread(frame):
            return not last.function.endswith("_bootstrap_inner")
        if starts_thread(last):
            return len(stack.frames) > 1
        if stack.header:
            return False
        if any(_LABEL.match(self._text(line)) for line in self._since_frame):
            return True
        if starts_thread(first):  # Only an import leads from another thread into a module.
            imported = _IMPORTER.search(last.file) or re.search(
                r"\b(?:import|exec|eval)\b", last.source or ""
            )
            return (frame.function in ("<module>", "_run_module_as_main") and not imported) or (
                frame.function == "_shutdown" and frame.file.endswith("threading.py")
            )
        is_outermost = starts_program(last) and not _IMPORTER.search(frame.file)
        if not is_outermost or starts_program(first) or last.function == "_python_exit":
            return False
        # Either this stack is innermost first and ends here, or its start was cut off.
        stack.damaged |= not (stack.expected_innermost_first or is_wait(first))
        return True

    def _with_source_above(self, frame: DumpFrame) -> DumpFrame:
        lines = self._since_frame[-_MAX_FUNCTION_LINES:]
        names = (found[1] for line in lines if (found := _DEFINITION.search(line)))
        marked = (m[1] for line in lines if (m := _MARKED_SOURCE.fullmatch(self._text(line))))
        return replace(frame, function=next(names, "?"), source=next(marked, None))

    def _add_other(self, line: str) -> None:
        stack, text = self._stack, self._text(line)
        if stack and stack.style and not stack.exception and self._describes_frame(stack, line):
            return
        self._since_frame.append(line)
        process = syntax.PROCESS.search(line) if "Process " in line else None
        if process or syntax.BOUNDARY.search(line):
            if stack:
                stack.closed = True
            self._stack, self._section = None, self._section + 1
            if process:
                self._pid, self._command = int(process[1]), process[2].split()
        elif stack is None or stack.exception:
            return
        elif call := syntax.C_CALL.search(line):
            if not (stack.expected_innermost_first and stack.frames):
                stack.c_calls.append(call[1] or call[2])
        elif exception := self._exception(stack, text.strip()):
            stack.exception = exception
        elif stack.style is not syntax.PYTEST and self._is_damage(stack, line, text):
            stack.damaged = True

    def _describes_frame(self, stack: Stack, line: str) -> bool:
        """Add `line` to the last frame, if it is its source, a variable or its continuation."""
        text = self._text(line)
        words = text.strip()
        if stack.style is syntax.GDB:  # gdb wraps a long frame to the terminal's width.
            number, call = next(reversed(stack.numbers.items()))
            if is_place := bool(syntax.c_frame(text).file) and not syntax.c_frame(call).file:
                stack.numbers[number] = f"{call} {words}"
            return is_place
        frame = stack.frames[-1]
        variable = None if _INTERRUPT.match(words) else syntax.variable(words)
        if variable and len(frame.locals) < _MAX_LOCALS:
            stack.frames[-1] = replace(frame, locals=(*frame.locals, local(*variable)))
            return True
        if frame.source or not (stack.style and stack.style.prints_source):
            return False
        if marked := _MARKED_SOURCE.fullmatch(text):
            words = marked[1]
        elif _NOT_SOURCE.match(words) or not self._may_be_source(line, text):
            return False
        stack.frames[-1] = replace(frame, source=words.strip("`")[:500])
        return True

    def _may_be_source(self, line: str, text: str) -> bool:
        """Source is indented beneath its frame. Where that is lost, it must look like code."""
        indent = len(text) - len(text.lstrip())
        # A logger puts its prefix before only the first line of a message.
        lacks_prefix = bool(self._prefix.pattern) and text == line
        if indent > (0 if lacks_prefix else self._indent):
            return True
        return self._indent <= 1 and _looks_like_code(text.strip())

    def _exception(self, stack: Stack, text: str) -> str | None:
        header = stack.header
        if not (stack.style and stack.style.prints_source) or (header and header.ident is not None):
            return None
        if interrupt := _INTERRUPT.search(text):
            # pytest shows the source around each frame, which may name an exception.
            return interrupt[1] if stack.style is not syntax.PYTEST or "E  " in text else None
        found = _EXCEPTION.fullmatch(text)
        if found is None or _LABEL.match(text):
            return None
        if stack.style is syntax.PYTEST:
            return found[1] if text.startswith("E ") else None
        return found[1] if header or re.search(r"\w(?:Error|Exception)$", found[1]) else None

    def _is_damage(self, stack: Stack, line: str, text: str) -> bool:
        """Whether the line is a piece of a frame, or stands for frames that were left out."""
        if len(stack.frames) > 1 and stack.expected_innermost_first and is_root(stack.frames[-1]):
            return False  # The stack is over, and the log goes on.
        if stack.style is syntax.GDB:  # A gap in the numbers shows any other loss.
            last = next(reversed(stack.numbers.values()))
            elided = bool(syntax.ELISION.fullmatch(text))
            return elided and not syntax.C_ROOT.search(syntax.c_frame(last).function)
        if syntax.ELISION.fullmatch(text):
            return True
        if stack.style is syntax.PY_SPY:
            return text.count("(") != text.count(")") and ": " not in text
        return "(C)" not in line and bool(syntax.FILE_PIECE.search(line))

    def _set_prefix(self, before: str) -> None:
        prefix = before.rstrip()
        self._indent = len(before) - len(prefix)
        self._prefix = _same_shape(prefix[:300])

    def _text(self, line: str) -> str:
        """`line` without the log's prefix."""
        found = self._prefix.match(line)
        return line[found.end() if found else 0 :][:_MAX_TEXT]


def _same_shape(prefix: str) -> re.Pattern[str]:
    """Matches a prefix with the same punctuation as this one, and any words and numbers."""
    pieces = re.findall(r"(\w+)|(\s+)|(.)", prefix)
    return re.compile(
        "".join(r"\w++" if w else r"\s++" if space else re.escape(c) for w, space, c in pieces)
    )


def _looks_like_code(text: str) -> bool:
    statement = r"(?:with|return|await|yield|if|elif|while|for|raise|assert|import|from) "
    return bool(re.match(rf"{statement}|[\w.\[\], ]+ = |[\w.]+[(\[]", text))
