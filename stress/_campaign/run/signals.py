"""Waiting for a file or a signal, with no exception raised at an arbitrary line."""

import contextlib
import os
import selectors
import signal
from collections.abc import Collection, Iterable
from types import FrameType
from typing import Self

_STOPS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


class StopSignals:
    """Inside `with`, a signal that asks us to stop only sets `stop`, and ends any `wait`.

    So does the end of a child process, without setting `stop`. For the main thread alone.
    """

    def __init__(self) -> None:
        self.stop: signal.Signals | None = None
        # The names of the signals that do not stop us, and those of them that have come.
        self.deferred: Collection[str] = ()
        self.pending: list[int] = []
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._reader, writer = os.pipe()
        self._undo.callback(os.close, self._reader)
        self._undo.callback(os.close, writer)
        os.set_blocking(writer, False)
        before = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        self._undo.callback(signal.set_wakeup_fd, before)
        for number in (signal.Signals[name] for name in ("SIGCHLD", *_STOPS)):
            # `nohup` has asked us, and the command that inherits from us, to outlive the terminal.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                self._undo.callback(signal.signal, number, signal.signal(number, self._note))
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if signal.Signals(number).name in self.deferred:
            self.pending.append(number)
        elif number != signal.SIGCHLD and self.stop is None:
            self.stop = signal.Signals(number)

    def wait(self, files: Iterable[int], seconds: float | None) -> set[int]:
        """Block until one of `files` can be read, a signal comes or time is up; give the files."""
        with selectors.DefaultSelector() as selector:
            for file in (self._reader, *files):
                selector.register(file, selectors.EVENT_READ)
            ready = {key.fd for key, _ in selector.select(0 if self.stop else seconds)}
        if self._reader in ready:
            os.read(self._reader, 4096)
        return ready - {self._reader}
