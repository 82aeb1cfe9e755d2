"""The terminal during a search: the program's output, the progress line and Ctrl-C."""

import atexit
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from repro._support import counted
from repro.explorer import Search, real_time


@contextmanager
def program_output(*, shown: bool) -> Iterator[TextIO]:
    """Send what the program prints to standard error, or nowhere. Gives the real standard error."""
    with ExitStack() as undo:
        terminal = undo.enter_context(open(os.dup(2), "w", errors="backslashreplace"))
        sink = terminal if shown else undo.enter_context(open(os.devnull, "w", errors="ignore"))
        for number, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            saved = os.dup(number)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, number)
            undo.callback(stream.flush)
            os.dup2(sink.fileno(), number)
        yield terminal


def silence_at_exit() -> None:
    """Keep what the program's exit hooks print, once for each run, from following the report."""

    def silence() -> None:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    atexit.register(silence)  # the last to be registered, so the first to run


@contextmanager
def interruptible(search: Search) -> Iterator[None]:
    """The first Ctrl-C ends the search with its result so far. A second ends the process."""

    def stop(number: int, frame: object) -> None:
        search.interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


class ProgressLine:
    """One line that is rewritten on a terminal, and a line now and then anywhere else."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._live = stream.isatty()
        self._due = real_time() + (1 if self._live else 3)
        self._width = 0

    def __call__(self, search: Search) -> None:
        now = real_time()
        if now < self._due:
            return
        self._due = now + (0.25 if self._live else 5)
        text = f"{counted(search.schedules, 'schedule')} in {now - search.began:.0f} s"
        if search.systematic is not None:
            text += f", now those with {counted(search.systematic.level, 'preemption')}"
        text += ". Ctrl-C stops."
        self._stream.write(f"\r{text:{self._width}}" if self._live else f"{text}\n")
        self._stream.flush()
        self._width = len(text)

    def clear(self) -> None:
        if self._live and self._width:
            self._stream.write(f"\r{'':{self._width}}\r")
