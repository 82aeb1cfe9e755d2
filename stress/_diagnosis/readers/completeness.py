"""Whether a dump in text is whole. A missing thread or frame can change the diagnosis."""

import re

from stress._diagnosis.readers import syntax
from stress._diagnosis.readers.stacks import Stack, is_root, is_wait

_FAULTHANDLER_LIMIT = 100
# A line on which a Python thread can stand for long, since it calls C.
_CALLS_C = re.compile(
    r"\bwith .*:$|(?:acquire|sleep|__enter__|[hH]andle\.join|select|poll|recv\w*|read\w*|accept"
    r"|waitpid|input|_stack|work_queue\.get)\(.*[):]$"
)

ONE_THREAD = (
    "The dump is incomplete: it shows one thread only, and what that waits for may lie with"
    " another. `py-spy dump`, or faulthandler with all_threads=True, shows them all."
)
NO_GIL = (
    "The dump is incomplete: without the GIL, faulthandler shows only the thread that got a fatal"
    " signal. Use `py-spy dump` or `faulthandler.dump_traceback_later`."
)
_NO_MAIN = "The dump is incomplete: the main thread is missing, so it was probably cut off."
_START = "The dump is incomplete: its start is cut off, so threads may be missing."
_END = "The dump is incomplete: its end seems to be cut off, so frames or threads may be missing."
_DAMAGED = "The dump is incomplete: some of its frames were left out, or are too damaged to read."
_LIMIT = "The dump is incomplete: faulthandler stops at 100 threads and 100 frames."


def gaps(tool: str, stacks: list[Stack], main: Stack | None) -> list[str]:
    """A sentence for each sign that part of this dump is missing."""
    first, last = stacks[0], stacks[-1]
    # A tool that gives a thread's id lists every thread, so one alone may be the whole process.
    alone = len(stacks) == 1 and (first.header is None or first.header.ident is None)
    most = max(len(stacks), *(len(stack.frames) for stack in stacks))
    signs = {
        ONE_THREAD: alone,
        _NO_MAIN: main is None and not alone,
        _START: not alone and _lacks_start(first, stacks),
        _END: _lacks_end(tool, last) or (not alone and _waits_for_absent_threads(stacks)),
        _DAMAGED: any(map(_has_holes, stacks)),
        _LIMIT: tool == "faulthandler" and most >= _FAULTHANDLER_LIMIT,
    }
    return [note for note, seen in signs.items() if seen]


def _lacks_start(first: Stack, stacks: list[Stack]) -> bool:
    if first.header or first.label or first.exception or not first.frames:
        return False
    if any(stack.header or stack.label for stack in stacks):
        return True
    return not first.innermost_first and not _has_root(first)


def _lacks_end(tool: str, last: Stack) -> bool:
    if last.exception:
        return False
    if not last.frames:  # A thread that runs no Python has no frames, but is seldom the oldest.
        return not last.closed
    if last.innermost_first or last.style is syntax.GDB:
        return not _has_root(last)
    if tool == "pytest-timeout":
        return not last.closed
    top = last.frames[-1]
    if last.c_calls or is_wait(top):
        return False
    return not _CALLS_C.search(top.source or "")


def _has_root(stack: Stack) -> bool:
    root = stack.frames[-1 if stack.innermost_first else 0]
    if stack.style is syntax.GDB:
        return bool(syntax.C_ROOT.search(root.function))
    return is_root(root)


def _waits_for_absent_threads(stacks: list[Stack]) -> bool:
    """The only thread waits for a thread's end or a future, as if all the others were cut off."""
    return len(stacks) == 1 and any(
        frame.file.endswith(("threading.py", "_base.py"))
        and frame.function.endswith(("join", "_shutdown", "result"))
        for frame in stacks[0].frames
    )


def _has_holes(stack: Stack) -> bool:
    return stack.damaged or (bool(stack.numbers) and max(stack.numbers) >= len(stack.numbers))
