"""How tools print the frames of a stack and the line above them. Each format is a row here.

A pattern is searched for, since a log may put anything before it. Where wrapping can lose a space,
the space is optional.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from stress._diagnosis.model import DumpFrame, LocalVariable

_MAX_PYTHON_LINE = 2000
_QUOTE = '["“”\ufffd]'
_QUOTED_PATH = rf"(?:{_QUOTE}|')(?P<file>.{{1,1000}}?)(?:{_QUOTE}|')"
_FILE = rf"(?:\(Python\) |(?<!\(C\) ))File:? ?{_QUOTED_PATH}, ?line ?"
_LINE = r"(?P<line>-?\d{1,9}|\?\?\?|None)"
_FUNCTION = r"(?P<function><[\w ]+>|[\w.<>]+)"
_PATH = r"(?<![^\s\]|>│])(?P<file>[^\s\]|>│]+\.py)"


class Style(NamedTuple):
    """One way to print a frame."""

    tool: str  # the `Dump.source` of such frames, unless a header names another
    innermost_first: bool
    prints_source: bool
    clue: str  # text that every such line holds, which is quicker to look for than the pattern
    pattern: re.Pattern[str]


def _style(tool: str, clue: str, pattern: str) -> Style:
    prints_source = tool == "traceback"
    return Style(tool, not prints_source, prints_source, clue, re.compile(pattern))


PY_SPY = _style(
    "py-spy",
    ")",
    r"(?<![\w.<>])(?P<function>[\w.<>]+) ?"
    r"\((?P<file>[^()]*(?:\([^()]*\)[^()]*)*?):(?P<line>\d{1,9})\)\s*$",
)
GDB = _style(
    "gdb",
    "#",
    r"(?<![\w#])#(?P<number>\d{1,6}) +(?:0x[0-9a-f]+ in +|(?=[A-Za-z_(~<?]))(?P<call>\S.*)",
)
PYTEST = _style(
    "traceback",
    ".py:",
    rf"{_PATH}:{_LINE}(?::? in {_FUNCTION}[ │]*|: ?(?P<exception>[A-Z]\w+)?\s*)$",
)
# The traceback module, pytest-timeout, pystack and gdb's py-bt. Markdown swallows "<module>".
TRACEBACK = _style("traceback", "File", rf"{_FILE}{_LINE}, ?in ?(?:{_FUNCTION}|$)")
_STYLES = [
    TRACEBACK,
    _style("faulthandler", "File", rf"{_FILE}{_LINE} ?in ?{_FUNCTION}"),
    # IPython and Jupyter.
    _style("traceback", "File", rf"File (?P<file>\S+):{_LINE}, in (?:[\w.<>]+\.)?{_FUNCTION}\("),
    _style("traceback", "Cell", rf"Cell (?P<file>In ?\[\d+\]), line {_LINE}(?:, in {_FUNCTION})?"),
    # pdb's `where`.
    _style("traceback", ".py(", rf"{_PATH}\({_LINE}\){_FUNCTION}\(\)"),
    PYTEST,
    GDB,
    PY_SPY,
]

_ID = r"(?P<id>0x[0-9A-Fa-f]{1,16}|\d{1,20})"
_HEADERS = [
    (tool, innermost_first, re.compile(pattern))
    for tool, innermost_first, pattern in [
        (
            "py-spy",
            True,
            rf"\bThread {_ID} ?\((?P<state>idle|active|active\+gil|gil)\)"
            rf"(?:: ?{_QUOTE}(?P<name>.*){_QUOTE})?",
        ),
        (
            "faulthandler",
            True,
            rf"(?:(?:Current thread|Thread) ?{_ID} ?(?:\[(?P<short_name>.{{0,80}})\] ?)?|Stack )"
            r"\(most ?recent ?call ?first",
        ),
        ("pytest-timeout", False, rf"~ ?Stack ?of ?(?P<name>.*?) ?\({_ID}\)"),
        ("gdb", True, rf"\bThread (?:\d+\.)?{_ID} ?\((?:Thread|LWP|process) ?\w"),
        ("pystack", False, rf"Traceback for thread ?{_ID} ?(?:\((?P<short_name>.*?)\) ?)?\["),
        ("traceback", False, r"(?:Traceback|Stack) \(most ?recent ?call ?last"),
        ("traceback", True, r"(?<!C stack trace )\(most ?recent ?call ?first"),
        ("traceback", False, r"(?<!\w)_{2,} \S.* _{2,}\s*$"),  # above a test that failed
    ]
]
_KERNEL_NAME_LENGTH = 15

# The start of a frame, which may be all that is left of it.
FRAME_START = re.compile(
    rf"\bFile:?(?: ?{_QUOTE}|\s*$| \S+:\d)"
    r"|(?<![\w#])#\d+ +(?:0x|[A-Za-z_(~<?])|\w \([^\s()]*[/.][^\s()]"
)
FILE_PIECE = re.compile(rf"\bFile:?(?: ?{_QUOTE}|\s*$)|{_QUOTE}, line \d")
# pystack's C frames, and the C function that py-bt shows above the Python ones.
C_CALL = re.compile(r'\(C\) File ".*", line \d+, in (\w+)|<built-in (?:method|function) (.*)')
# The function in which a C stack begins.
C_ROOT = re.compile(r"main$|_start$|clone|start_thread|thread_start|^\?\?$")
PROCESS = re.compile(r"(?<!Parent )\bProcess (\d{1,10}): (.*)")
# What stands between two dumps.
BOUNDARY = re.compile(r"Timeout \(\d+:\d\d:\d\d|Fatal Python error|\+ Timeout(?: \+|$)")
ELISION = re.compile(
    r"\s*(?:[\[(<]? ?(?:\.{3}|…|snip|truncated) ?[\])>]?|\(More stack frames.*)\s*"
)
_LOCAL = re.compile(r"(\w+): (<[\w.]+ at 0x[0-9a-f]+>|None|-?[\d.]+)\s*")

_PYTHON_IN_C = re.compile(
    rf"Frame (0x[0-9a-f]+), for file (?P<file>[^,]{{1,1000}}), line {_LINE}, in {_FUNCTION}"
)
_PLACE = re.compile(r"(?:^|\s)(?:at ?(\S+):(\d{1,9})|from ?(\S*[/.]\S+))\s*$")
_ARGUMENTS = re.compile(r" ?\((?:\)\s*$|\w+=|\.\.\.\)\s*$|$)")
_LOCK_ARGUMENT = re.compile(
    r"\b(mutex|__mutex|futex_word|abstime)=(?:\w+@entry=)?(0x[0-9a-f]+)(?: <(\w[^>]*)>)?"
)


class Header(NamedTuple):
    """The line above a stack."""

    tool: str
    innermost_first: bool
    prefix: str  # what the log has put before it
    ident: int | None
    name: str | None
    activity: str | None


def header(line: str) -> Header | None:
    if not any(clue in line for clue in ("hread", "Stack", "Traceback", "recent", "__ ")):
        return None
    for tool, innermost_first, pattern in _HEADERS:
        if found := pattern.search(line[:_MAX_PYTHON_LINE]):
            fields = found.groupdict()
            ident, state, short = fields.get("id"), fields.get("state"), fields.get("short_name")
            # The kernel's name for a thread was probably cut short if it fills its field, and is
            # the program's name before Python 3.14.
            whole = short and len(short) < _KERNEL_NAME_LENGTH and not short.startswith("python")
            return Header(
                tool,
                innermost_first,
                line[: found.start()],
                int(ident, 16 if ident.startswith("0x") else 10) if ident else None,
                fields.get("name") or (short if whole else None),
                state and ("asleep" if state in ("idle", "gil") else "cpu"),
            )
    return None


def frame(line: str) -> tuple[Style, re.Match[str]] | None:
    for style in _STYLES:
        if style.clue not in line or (len(line) > _MAX_PYTHON_LINE and style is not GDB):
            continue
        found = style.pattern.search(line)
        if found and (style is not GDB or re.search(r"0x| \(|<signal|::", found[0])):
            return style, found
    return None


def python_frame(found: re.Match[str]) -> DumpFrame:
    number = int(found["line"]) if found["line"].isdigit() else 0
    return DumpFrame(found["function"] or "<module>", found["file"], number or None)


def c_frame(call: str) -> DumpFrame:
    """A frame from what gdb prints after its number and address.

    Its variables are the arguments that identify a mutex or a timeout. A global mutex has its
    symbol as its `type`.
    """
    place = _PLACE.search(call[-_MAX_PYTHON_LINE:])
    function = _ARGUMENTS.split(call.removesuffix(place[0]) if place else call)[0].strip()
    variables = tuple(
        LocalVariable(name, int(address, 16), symbol or None)
        for name, address, symbol in _LOCK_ARGUMENT.findall(call)
    )
    if place is None:
        return DumpFrame(function, "", None, variables)
    return DumpFrame(function, place[1] or place[3], int(place[2]) if place[2] else None, variables)


def python_frames_in(calls: Iterable[str]) -> list[DumpFrame]:
    """The Python frames that gdb names within C frames, as it does up to Python 3.10."""
    named = {found[1]: found for call in calls if (found := _PYTHON_IN_C.search(call))}
    return [python_frame(found) for found in named.values()]


def variable(text: str) -> tuple[str, str] | None:
    """The name and the value in a line of py-spy's or pystack's `--locals`."""
    found = _LOCAL.fullmatch(text)
    return (found[1], found[2]) if found else None


def is_complete(line: str) -> bool:
    """Whether `line` needs no continuation: it is a whole frame, header or line of source."""
    if found := frame(line):
        return found[0] is not GDB or bool(_PLACE.search(line[-_MAX_PYTHON_LINE:]))
    if header(line) or C_CALL.search(line):
        return line.rstrip().endswith((":", '"', ")", "~", "_", ">"))
    return "    " in line and "(" in line and line.rstrip().endswith((")", ":"))


def opens_something(line: str) -> bool:
    """Whether `line` starts a frame or a stack, or ends one."""
    found = frame(line)
    return bool(
        (found and found[0] is not PY_SPY)
        or (found and line.startswith(" "))
        or header(line)
        or BOUNDARY.search(line)
        or re.match(r"\s*(?:File|#\d+ |\w*(?:Interrupt|Error|Exit)\b|\[Inferior|[-=~_+]{9})", line)
    )
