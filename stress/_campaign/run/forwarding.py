"""Passing SIGTERM and SIGHUP on to a command that has taken our place."""

import contextlib
import signal
import subprocess
from typing import NamedTuple

FORWARDED = ("SIGTERM", "SIGHUP")


class ForwardedSignal(NamedTuple):
    """A signal that we got, and that is meant for the command."""

    number: int
    # It was sent to our whole process group, which the command is in unless it has left. A second
    # SIGTERM could interrupt the very clean-up that the first one started.
    to_group: bool


class GroupSignalSensor:
    """Tells a signal for our process group from one for us alone, which the kernel does not.

    It keeps an idle process in the group. A signal for the group kills that process too.
    """

    def __init__(self) -> None:
        self._process = self._start()

    def describe(self, number: int) -> ForwardedSignal:
        """Call this once for each signal, after it has come."""
        status = self.close()
        self._process = self._start()
        return ForwardedSignal(number, to_group=status == -number)

    def close(self) -> int | None:
        """End the idle process and give its status. A pending signal acts before it can exit."""
        if self._process is None:
            return None
        self._process.send_signal(signal.SIGCONT)
        self._process.communicate()
        return self._process.returncode

    @staticmethod
    def _start() -> "subprocess.Popen[bytes] | None":
        with contextlib.suppress(OSError):  # Without it, every signal is passed on.
            return subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        return None
