"""Whose code a source file holds, and which frames of a stack are the program's."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FrameType

PACKAGE = "repro.explorer"
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_HERE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_standard(file: str) -> bool:
    return file.startswith((_STANDARD, "<frozen ")) and not is_installed(file)


def is_explorers(file: str) -> bool:
    return file.startswith(_HERE)


def is_users(file: str, library: tuple[str, ...]) -> bool:
    """Paths that start with one of `library` count as installed."""
    return not (is_standard(file) or is_installed(file) or file.startswith((_HERE, *library)))


def walk_stack(frame: FrameType | None) -> Iterator[FrameType]:
    """From `frame` outwards. Unlike `traceback.walk_stack` it spends no time on line numbers."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def program_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """From `frame` outwards, without the explorer's own."""
    return (each for each in walk_stack(frame) if not each.f_code.co_filename.startswith(_HERE))


def stack_of(ident: int) -> list[FrameType]:
    """The program's frames on the thread with this identifier, outermost first."""
    return list(program_frames(sys._current_frames().get(ident)))[::-1]


def line_outside_standard(ident: int) -> tuple[str, int] | None:
    """The innermost file and line of that thread which are not the standard library's."""
    for frame in reversed(stack_of(ident)):
        if not is_standard(file := frame.f_code.co_filename):
            return file, frame.f_lineno or frame.f_code.co_firstlineno
    return None


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
