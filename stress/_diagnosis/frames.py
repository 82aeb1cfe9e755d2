"""Whose code a frame is. Tools give a file's full path, or only the part below sys.path."""

import functools
import re

from stress._diagnosis.libraries import PACKAGES
from stress._diagnosis.model import DumpFrame, Thread
from stress._diagnosis.own_frames import current_name

# The standard modules in which a thread commonly blocks, for paths that do not show the library.
_SHORT = (
    r"(?:threading|queue|selectors|socket|socketserver|ssl|subprocess|contextlib|sched)\.py$"
    r"|(?:concurrent/futures|multiprocessing|asyncio|http|urllib|logging)/[\w/]+\.py$"
)
_KNOWN = re.compile(rf"(?:^|/)((?:{_SHORT})|taskgroup/(?:llvm/|_)[\w/]*\.py$)")
# Older releases of py-spy show a file without its folders.
_BARE = {
    "_base.py": ("concurrent.futures._base", ("result", "result_iterator", "wait", "as_completed")),
    "thread.py": ("concurrent.futures.thread", ("_worker", "run", "_python_exit")),
}
_STANDARD = re.compile(r"(?:^|/)(?:lib(?:64)?/python[\d.]+t?|Lib)/(?!(?:site|dist)-packages/)(.+)")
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
    function = frame.function.rpartition(".")[2]
    module, functions = _BARE.get(frame.file, ("", ()))
    return module if function in functions else _module(frame.file) or "", function


def qualified(frame: DumpFrame) -> tuple[str, str]:
    """Like `where`, but an installed package's module is named too."""
    module, function = where(frame)
    return module or _package_module(frame.file), function


@functools.lru_cache(maxsize=4096)
def _package_module(file: str) -> str:
    if _WRAPPERS.search(file):  # A campaign's own process is no library of the user's.
        return ""
    if generated := re.match(r"<(\w+) generated ", file):  # as by SQLAlchemy and attrs
        return generated[1]
    path = file.replace("\\", "/")
    *before, inside = re.split(r"/(?:site|dist)-packages/", path)
    if before or inside.partition("/")[0] in PACKAGES:
        return inside.removesuffix(".py").replace("/", ".")
    return "__main__" if re.search(r"/bin/[^/.]+$", path) else ""


def is_users(frame: DumpFrame) -> bool:
    """Whether the frame is neither a library's nor that of a wrapper of ours."""
    return not qualified(frame)[0] and not _WRAPPERS.search(frame.file)


def own_stack(thread: Thread) -> tuple[DumpFrame, ...]:
    """The thread's frames, without those that a forked process copied from its parent."""
    for index, frame in enumerate(thread.frames):
        if where(frame) == ("multiprocessing.process", "_bootstrap"):
            return thread.frames[: index + 1]
    return thread.frames


def user_frames(thread: Thread) -> list[DumpFrame]:
    """The user's own frames, innermost first, or failing that, an installed package's."""
    outside = [frame for frame in own_stack(thread) if not where(frame)[0]]
    return (
        [frame for frame in outside if is_users(frame)]
        or [frame for frame in outside if not _WRAPPERS.search(frame.file)]
        or outside
    )
