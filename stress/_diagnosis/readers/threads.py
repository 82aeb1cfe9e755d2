"""From the stacks in a text to dumps: which belong together, and whether any part is missing."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from repro._support import InputError
from stress._diagnosis.model import Dump, DumpFrame, Thread
from stress._diagnosis.readers import completeness, syntax
from stress._diagnosis.readers.pyspy_json import finish
from stress._diagnosis.readers.stacks import Stack, starts_program

# Of several kinds of dump in one file, the first of these is used.
_TOOLS = ["py-spy", "pystack", "pytest-timeout", "py-bt", "faulthandler", "traceback", "gdb"]
_INTERRUPTS = ("KeyboardInterrupt", "SystemExit", "Failed: Timeout")
_PRINTS_STACKS = re.compile(r"(?:print|format|extract|dump)_(?:stack|traceback)|_current_frames")
_PRINTERS = re.compile(
    r"(?:^|[/\\])(?:traceback|pytest_timeout|pytest_plugin|_plugin.timeouts|outcomes)\.py$"
)
_BLOCKING_LINE = re.compile(r"\.acquire\(|[hH]andle\.join\(|_lock\.__enter__\(")
_THREAD_FRAME = re.compile(r"_bootstrap(?:_inner)?$|^start_thread$|^_*clone3?$|thread_proxy|_M_run")
_NAME = re.compile(
    r"""["'](\w[^"']*)["']|\b(MainThread|Thread-\d+(?: \(\w+\))?|[A-Za-z][\w.-]*[-_]\d+)\b"""
    r"|(?:Thread:|Thread\(|name[=:]) ?([A-Za-z][\w-]*)"
)
_ACTIVITIES = [
    ("sleep", r"sleep"),
    ("lock", r"^__enter__ of _thread\."),
    ("io", r"^(?:_\w*?)?(?:e?poll|select|recv|read|accept)"),
    ("child", r"wait(?:4|pid)"),
]

_C_FRAMES = (
    "These are the interpreter's C frames. `py-spy dump` shows the Python ones, and tells more."
)
_NO_THREAD_COUNT = (
    "py-spy's text does not say how many threads there are, so the loss of a whole one in pasting"
    " goes unnoticed. `py-spy dump --json --locals` is safer, and tells more."
)


def dumps_of(stacks: list[Stack]) -> list[Dump]:
    """The dumps, in order, of the most telling tool. Raises InputError if all are of exceptions."""
    stacks = [s for s in stacks if s.frames or _has_id(s)]
    interrupted = [s for s in stacks if s.exception in _INTERRUPTS]
    by_tool: dict[str, list[Stack]] = {}
    waiting = [stack for stack in stacks if stack.exception is None]
    for stack, following in zip(waiting, [*waiting[1:], None], strict=False):
        by_tool.setdefault(_tool(stack, following), []).append(stack)
    # Without the tool's header, a frame may be a stray line of the log.
    named = {tool for tool, same in by_tool.items() if any(map(_has_id, same))}
    for tool in sorted(_TOOLS, key=lambda tool: tool not in named):
        if tool == "traceback" and interrupted and len(by_tool.get(tool, [])) < 2:
            return [_of_interrupts(interrupted)]
        groups = [g for g in _groups(by_tool.get(tool, [])) if any(s.frames for s in g)]
        if groups and tool == "pytest-timeout":
            # Its signal method leaves the main thread to pytest's own traceback.
            timed_out = [s for s in interrupted if s.exception == "Failed: Timeout"]
            has_main = any(_name(stack) == "MainThread" for stack in groups[-1])
            return [_dump(tool, ([] if has_main else timed_out[-1:]) + groups[-1])]
        if groups:
            return [_dump(tool, group) for group in groups]
    if exception := next((s.exception for s in reversed(stacks) if s.exception), None):
        raise InputError(
            f"not a dump of a hang: this is the traceback of {exception}, which ended the wait"
            " or never waited. Interrupt the hung program with Ctrl-C, or use `py-spy dump`"
        )
    return []


def _has_id(stack: Stack) -> bool:
    return stack.header is not None and stack.header.ident is not None


def _tool(stack: Stack, following: Stack | None) -> str:
    if stack.style and stack.style.tool != "traceback":
        return stack.style.tool
    header = stack.header
    if header is None and not stack.label and following and following.style is stack.style:
        header = following.header  # The start of the dump was lost, and this stack's header too.
    if header is None:
        return "traceback"
    if header.tool == "gdb":
        return "py-bt" if stack.frames or _is_py_bt(stack, following) else "gdb"
    return header.tool


def _is_py_bt(stack: Stack, following: Stack | None) -> bool:
    return following is not None and following.style not in (None, syntax.GDB)


def _groups(stacks: list[Stack]) -> Iterator[list[Stack]]:
    """Split the stacks where a line between dumps stood, or where a thread comes again."""
    group: list[Stack] = []
    seen: set[object] = set()
    for stack in stacks:
        key = _ident(stack) or ("main" if stack.frames and _may_be_main(stack) else None)
        if group and (key in seen or stack.section != group[-1].section):
            yield group
            group, seen = [], set()
        group.append(stack)
        seen |= {key} - {None}
    yield group


def _of_interrupts(stacks: list[Stack]) -> Dump:
    """Each Ctrl-C prints the main thread. The first that found it waiting shows the hang."""
    # The workers of a process pool get the signal too.
    stacks = [s for s in stacks if not _frames(s)[-1].file.endswith("process.py")] or stacks
    timed_out = [s for s in stacks if s.exception == "Failed: Timeout"]
    waiting = [s for s in stacks if _frames(s)[0].file.endswith("threading.py")]
    return _dump("traceback", timed_out[-1:] or waiting[:1] or stacks[-1:])


def _dump(tool: str, stacks: list[Stack]) -> Dump:
    if tool == "gdb" and len(stacks) > 1:  # gdb shows the top frame by itself when it attaches.
        listed = [s for s in stacks if s.header or set(s.numbers) != {0}]
        stacks = listed if any(stack.frames for stack in listed) else stacks
    main = _main(tool, stacks)
    taken = set(map(_ident, stacks))
    spare_ids = (number for number in itertools.count(1) if number not in taken)
    threads = [
        _thread(tool, stack, _ident(stack) or next(spare_ids), stack is main)
        for stack in stacks
        # Only gdb and pystack list the threads that the interpreter does not know.
        if stack.frames or (stack.closed and tool in ("py-spy", "faulthandler"))
    ]
    notes = completeness.gaps(tool, stacks, main)
    dump = Dump(tool, tuple(threads), stacks[-1].pid if tool == "py-spy" else None)
    dump = replace(dump, notes=tuple(notes), incomplete=bool(notes))
    if tool == "gdb":
        python = any("_PyEval_" in f.function for thread in threads for f in thread.frames)
        return replace(dump, notes=(*notes, _C_FRAMES)) if python else dump
    if tool == "py-spy":
        dump = replace(dump, notes=(*notes, _NO_THREAD_COUNT))
    # The thread that printed the stacks takes no part in the hang.
    others = [t for t in threads if not _only_prints_stacks(t)]
    return finish(replace(dump, threads=tuple(others or threads)))


def _thread(tool: str, stack: Stack, ident: int, main: bool) -> Thread:
    name = _name(stack)
    if main and tool not in ("py-spy", "gdb"):
        name = "MainThread"
    elif name is None and tool not in ("py-spy", "faulthandler"):
        name = f"thread {ident}"  # in decimal, as these tools print it
    calls = stack.c_calls if stack.expected_innermost_first else stack.c_calls[::-1]
    activities = (word for call in calls[:3] for word, clue in _ACTIVITIES if re.search(clue, call))
    activity = next(activities, stack.header.activity if stack.header else None)
    return Thread(ident, tuple(_frames(stack)), name, main=main, activity=activity)


def _frames(stack: Stack) -> list[DumpFrame]:
    """Innermost first, and without the signal handler that printed or interrupted the stack."""
    if not stack.frames:
        return []
    frames = stack.frames if stack.innermost_first else stack.frames[::-1]
    top = next((i for i, f in enumerate(frames) if not _PRINTERS.search(f.file)), 0)
    if not (stack.exception or _PRINTS_STACKS.search(frames[top].source or "")):
        return frames
    for index, frame in enumerate(frames):
        # This line calls only C, so any frame above it is a signal handler's.
        if frame.file.endswith("threading.py") and _BLOCKING_LINE.search(frame.source or ""):
            return frames[index:]
    handlers = [
        i for i, f in enumerate(frames[top:-1], top) if re.search(r"sig|handler", f.function)
    ]
    return frames[handlers[0] + 1 :] if handlers and handlers[0] <= top + 1 else frames[top:]


def _only_prints_stacks(thread: Thread) -> bool:
    in_pool = any("concurrent" in frame.file for frame in thread.frames)
    prints = any(_PRINTS_STACKS.search(frame.source or "") for frame in thread.frames[:1])
    return prints and not (thread.main or in_pool)


def _ident(stack: Stack) -> int | None:
    if stack.header and stack.header.ident is not None:
        return stack.header.ident
    found = re.search(r"\b0x[0-9a-fA-F]{4,16}\b|(?<![\w.:-])\d{4,20}\b", stack.label)
    return int(found[0], 16 if found[0].startswith("0x") else 10) if found else None


def _name(stack: Stack) -> str | None:
    if stack.header and stack.header.name:
        return stack.header.name
    found = _NAME.search(stack.label)
    name = found and next(filter(None, found.groups()))
    # A logger may add the name of the thread that printed the stacks.
    return None if name == "MainThread" and _is_other_thread(stack) else name


def _may_be_main(stack: Stack) -> bool:
    if any(_THREAD_FRAME.search(frame.function) for frame in stack.frames):
        return False
    ends = (stack.frames[0], stack.frames[-1])
    return any(map(starts_program, ends)) or any(f.function == "main" for f in stack.frames)


def _main(tool: str, stacks: list[Stack]) -> Stack | None:
    stacks = [stack for stack in stacks if stack.frames]
    for stack in stacks:
        number = 1 if tool in ("gdb", "py-bt") else stack.pid
        # In a core file, gdb's thread 1 is the one that got the signal.
        is_first = number and _ident(stack) == number and not _is_other_thread(stack)
        if _name(stack) == "MainThread" or is_first or stack.exception:
            return stack
    # Failing that, the oldest thread comes last.
    numbered = tool == "py-spy" or (tool in ("gdb", "py-bt") and _ident(stacks[-1]))
    last = [] if numbered or _is_other_thread(stacks[-1]) else stacks[-1:]
    return next(iter([*filter(_may_be_main, reversed(stacks)), *last]), None)


def _is_other_thread(stack: Stack) -> bool:
    return any(
        _THREAD_FRAME.search(frame.function)
        or frame.function == "_worker"
        or "ThreadPoolExecutor::work" in frame.function
        or (frame.function == "run" and frame.file.endswith(("threading.py", "thread.py")))
        for frame in stack.frames
    )
