"""Adding what the source says to each frame of a dump."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace

from stress._diagnosis.frames import is_users, own_stack, where
from stress._diagnosis.model import Dump, DumpFrame, LockUse, Thread
from stress._diagnosis.python_status import status_of
from stress._diagnosis.source import effects, files, locks
from stress._diagnosis.source.files import Position
from stress._diagnosis.source.lines import guess_line
from stress._diagnosis.status import IMPORT_LOCK, LOCK_TYPES, TAKEN

# For a line that a dump printed, or on which a thread stands in a call into C.
_STATEMENTS = [
    ("sleep", r"\bsleep\(|\.acquire\((?:True, *\w|.*timeout=)|\.get\(.*timeout="),
    ("lock", r"\.acquire\(|\bwith [\w.\[\], ]+:|\.get\((?:block=True|True)?\)"),
    ("io", r"\b(?:accept|connect|recv\w*|read\w*|send\w*|select|poll|input|waitpid|pause)\("),
]
_C_CALLS: dict[str | None, str] = {"lock": "acquire", "sleep": "sleep"}  # by activity
_IMPORTLIB = "<frozen importlib._bootstrap>"


def with_source(dump: Dump, script: str | None = None) -> Dump:
    """The dump with what the source files on this machine say of its frames.

    `script` is the program's main file, which has no frame once the main thread has left it.
    """
    source = _Source()
    located = (source.with_statement(source.with_lines(thread)) for thread in dump.threads)
    dump = replace(dump, threads=tuple(located))
    threads = [source.with_locks(source.with_code(t), is_users) for t in dump.threads]
    # Libraries take long to parse, and matter only if a thread waits for something that is held.
    if any(status_of(thread).awaits in TAKEN for thread in threads):
        threads = [source.with_locks(thread, _may_lock) for thread in threads]
        if missing := sorted(source.missing):
            note = (
                f"The source of {', '.join(missing[:3])} is not here, or has changed: who holds a"
                " lock there cannot be told."
            )
            dump = replace(dump, notes=(*dump.notes, note))
    return source.with_program(replace(dump, threads=tuple(threads)), script)


class _Source:
    """Reads for one dump. Its many threads stand on few lines, so each line is studied once."""

    def __init__(self) -> None:
        self.missing: set[str] = set()  # the user's files
        self._read = functools.cache(files.read)
        self._position = functools.cache(self._locate)
        self._guess_line = functools.cache(guess_line)
        self._code = functools.cache(effects.code_of)
        self._locks = functools.cache(locks.locks_of)

    def _locate(self, path: str, function: str, line: int | None) -> Position | None:
        file = self._read(path)
        return file.locate(function, line) if file and line else None

    def _at(self, frame: DumpFrame) -> Position | None:
        at = self._position(frame.file, frame.function, frame.line)
        if at is None and frame.line and is_users(frame):
            self.missing.add(frame.file)
        return at

    def with_lines(self, thread: Thread) -> Thread:
        """Guess the lines that py-spy could not read."""
        frames = list(thread.frames)
        for index, frame in enumerate(frames):
            if frame.line is None and (file := self._read(frame.file)):
                callee = where(frames[index - 1])[1] if index else _C_CALLS.get(thread.activity)
                frames[index] = replace(frame, line=self._guess_line(file, where(frame)[1], callee))
        return replace(thread, frames=tuple(frames))

    def with_statement(self, thread: Thread) -> Thread:
        """A call into C leaves no frame, and most dumps do not say whether the thread is asleep."""
        if not thread.frames or thread.statement or where(thread.frames[0])[0] == "threading":
            return thread
        top = thread.frames[0]
        text = top.source
        if (at := self._at(top)) is not None:
            text = at.text
        if text is None:
            return thread
        found = (word for word, pattern in _STATEMENTS if re.search(pattern, text[:500]))
        return replace(thread, statement=next(found, "other"))

    def with_code(self, thread: Thread) -> Thread:
        stack = own_stack(thread)
        # A package's own wait may be for work that the package submitted.
        waiting = next((frame for frame in stack if not where(frame)[0]), None)
        frames = list(thread.frames)
        for index, frame in enumerate(stack):
            if (is_users(frame) or (frame is waiting and index)) and (at := self._at(frame)):
                frames[index] = replace(frame, code=self._code(at))
        return replace(thread, frames=tuple(frames))

    def with_locks(self, thread: Thread, wanted: Callable[[DumpFrame], bool]) -> Thread:
        frames = list(thread.frames)
        for index, frame in enumerate(own_stack(thread)):
            callee = where(frames[index - 1])[1] if index else None
            if index > 1 and where(frames[index - 1]) == ("threading", "__enter__"):
                callee = "__exit__"  # a signal handler or a finalizer came just after the lock
            if where(frame)[0] == _IMPORTLIB:
                frames[index] = _with_import_lock(frame, callee)
            elif index and not wanted(frame):
                continue
            elif (index or where(frame) != ("threading", "wait")) and (at := self._at(frame)):
                # Most lines have no lock, whatever their variables are.
                bare = self._locks(DumpFrame(frame.function, frame.file, frame.line), at, callee)
                if bare.holds or bare.wants:
                    frames[index] = locks.locks_of(frame, at, callee)
            elif not where(frame)[0]:
                frames[index] = _with_guessed_locks(frame, index == 0)
        marks = (use.name for frame in frames for use in frame.holds if is_users(frame))
        expected = thread.expected or any(name.endswith("expected_wait()") for name in marks)
        return replace(thread, frames=tuple(frames), expected=expected)

    def with_program(self, dump: Dump, script: str | None) -> Dump:
        """Add what only the probe sees for itself: the daemon threads, and signal handlers."""
        paths = {f.file for thread in dump.threads for f in thread.frames if is_users(f)}
        found = [file for path in paths | {script or ""} if (file := self._read(path))]
        daemons = {name for file in found for name in effects.daemon_targets(file)}
        handlers = [exits for file in found for exits in effects.stop_handlers(file)]
        main = (f for thread in dump.threads if thread.main for f in own_stack(thread))
        positions = filter(None, (self._at(frame) for frame in main if is_users(frame)))
        return replace(
            dump,
            threads=tuple(_with_daemon(thread, daemons) for thread in dump.threads),
            handles_signals=dump.handles_signals
            or (dump.source != "probe" and bool(handlers))
            or any(map(effects.catches_interrupt, positions)),
            handler_calls=tuple(sorted(set[str]().union(*map(effects.handler_calls, found)))),
            signal_only_wakes=bool(handlers) and not any(handlers),
        )


def _may_lock(frame: DumpFrame) -> bool:
    """False for the frames that start every thread, so that `threading` is seldom parsed."""
    module, function = where(frame)
    return module != "threading" or function not in ("_bootstrap", "_bootstrap_inner", "run")


def _with_daemon(thread: Thread, daemons: set[str]) -> Thread:
    calls = (where(frame) for frame in reversed(thread.frames))
    target = next((function for module, function in calls if module != "threading"), None)
    is_daemon = thread.daemon is None and not thread.main and target in daemons
    return replace(thread, daemon=True) if is_daemon else thread


def _with_import_lock(frame: DumpFrame, callee: str | None) -> DumpFrame:
    if where(frame)[1] not in ("_find_and_load", "_lock_unlock_module"):
        return frame
    seen = frame.local("name")
    module = seen.value.strip("\"'") if seen and seen.value else None
    use = LockUse(module or "a module", f"import {module}" if module else "", type=IMPORT_LOCK)
    if callee in ("__enter__", "acquire"):
        return replace(frame, wants=(use,))
    return replace(frame, holds=(use,))


def _with_guessed_locks(frame: DumpFrame, is_top: bool) -> DumpFrame:
    """Without the source, guess that a frame takes the locks in its variables in their order."""
    uses = {
        local.addr: LockUse(local.name, f"{local.addr:#x}", None, local.type, local.owner, False)
        for local in frame.locals
        if local.type in LOCK_TYPES and local.addr and local.owner != 0
    }
    held = [replace(use, paired=False) for use in uses.values()]
    wanted = [held.pop()] if is_top and held else []
    return replace(frame, holds=tuple(held), wants=tuple(wanted))
