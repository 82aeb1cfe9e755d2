"""Whose code a frame is. Tools give a file's full path, or only the part below sys.path."""

import functools
import re

from stress._diagnosis.model import DumpFrame, Thread
from stress._diagnosis.own_frames import current_name

# The standard modules in which a thread commonly blocks, for paths that do not show the library.
_SHORT = (
    r"(?:threading|queue|selectors|socket|socketserver|ssl|subprocess|contextlib|sched)\.py$"
    r"|(?:concurrent/futures|multiprocessing|asyncio|http|urllib|logging)/[\w/]+\.py$"
)
_KNOWN = re.compile(rf"(?:^|/)((?:{_SHORT})|taskgroup/(?:llvm/|_)[\w/]*\.py$)")
_STANDARD = re.compile(r"(?:^|/)(?:lib(?:64)?/python[\d.]+t?|Lib)/(?!(?:site|dist)-packages/)(.+)")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/|/bin/[^/.]+$")
_WRAPPERS = re.compile(
    r"(?:^|[/\\])(?:stress[/\\]_campaign[/\\]|repro[/\\](?:_|_catalog[/\\])runtimes\.py$)"
)


@functools.lru_cache(maxsize=4096)
def _module(file: str) -> str | None:
    if file.startswith("<frozen "):
        return file
    path = file.replace("\\", "/")
    found = _STANDARD.search(path) or _KNOWN.search(path)
    return current_name(found[1].removesuffix(".py").replace("/", ".")) if found else None


def where(frame: DumpFrame) -> tuple[str, str]:
    """The module, if it is the standard library's or taskgroup's (else ""), and the function."""
    return _module(frame.file) or "", frame.function.rpartition(".")[2]


def library_calls(thread: Thread) -> list[tuple[str, str]]:
    """The library's frames on top of the stack, innermost first, down to anyone else's."""
    calls = []
    for frame in thread.frames:
        if not where(frame)[0]:
            break
        calls.append(where(frame))
    return calls


def find(thread: Thread, module: str, function: str) -> DumpFrame | None:
    return next((frame for frame in thread.frames if where(frame) == (module, function)), None)


def user_frame(thread: Thread) -> DumpFrame | None:
    """The innermost frame of the user's own code, or failing that, of an installed package."""
    outside = [frame for frame in thread.frames if not where(frame)[0]]
    outside = [frame for frame in outside if not _WRAPPERS.search(frame.file)] or outside
    own = (frame for frame in outside if not _INSTALLED.search(frame.file.replace("\\", "/")))
    return next(own, outside[0] if outside else None)
