"""Every process beneath this one: finding them, and ending them."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
# Seconds from SIGTERM to SIGKILL.
_GRACE = 1.0
# Rounds of SIGKILL, 20 ms apart, after which a process that they do not end (another user's, or
# one stuck in a driver) is left where it is.
_KILLS = 200


def module_command(module: str) -> list[str]:
    """The command that runs `main()` of one of our modules, from this very copy of the package.

    Not `-m`, which would import a user's repro.py or stress.py from the current folder.
    """
    return [sys.executable, "-P", str(Path(__file__).with_name("launcher.py")), module]


def adopt_orphans() -> None:
    """On Linux, become the parent of any descendant whose own parent exits.

    Then neither a double fork nor a new session takes a process out of the tree.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def kill_orphans(spared: Collection[psutil.Process]) -> None:
    """Kill our children but for `spared`, and then theirs, which we adopt in turn."""
    for _ in range(_KILLS):
        orphans = [child for child in psutil.Process().children() if child not in spared]
        if not orphans:
            return
        for orphan in orphans:
            with contextlib.suppress(psutil.Error):
                orphan.kill()
        psutil.wait_procs(orphans, timeout=0.02)


class ProcessTree:
    """`root` and everything else beneath this process, which has no other use for children."""

    def __init__(self, root: "subprocess.Popen[bytes]") -> None:
        self.root = root
        # Remembered for systems on which an orphan goes to init. psutil guards against reused pids.
        self._known: set[psutil.Process] = set()

    def members(self) -> list[psutil.Process]:
        """The live processes, the root first."""
        found = self._known.union(psutil.Process().children(recursive=True))
        self._known = set(filter(self._is_alive, found))
        return sorted(self._known, key=lambda each: (each.pid != self.root.pid, each.pid))

    def end(self, *, wait: float = 0.0, grace: float = _GRACE) -> None:
        """End every process: by SIGTERM after `wait` seconds, and SIGKILL `grace` seconds later."""
        start = time.monotonic() + wait
        asked: set[psutil.Process] = set()
        kills = 0  # Rounds, not seconds: we may be suspended ourselves, and must not skip them.
        # A process can fork between the listing and the signal, so list until none is left.
        while self._may_have_members() and kills < _KILLS:
            late = time.monotonic() - start
            kills += late > grace
            for process in self.members():
                with contextlib.suppress(psutil.Error):
                    if kills:
                        process.kill()
                    elif late >= 0 and process not in asked:
                        asked.add(process)
                        process.terminate()
                        process.send_signal(signal.SIGCONT)
            time.sleep(0.002 if late < 0.02 - wait else 0.02)

    def _may_have_members(self) -> bool:
        if self.root.poll() is None:
            return True
        try:  # Unlike a listing, this cannot miss a process that keeps forking and exiting.
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return sys.platform != "linux" and bool(self.members())
        return True

    def _is_alive(self, process: psutil.Process) -> bool:
        try:
            if not process.is_running():
                return False
            # A process whose first thread has left shows as a zombie while the others go on.
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                return True
            if process.pid != self.root.pid:  # The root's exit status is Popen's to collect.
                os.waitpid(process.pid, os.WNOHANG)
        except (psutil.Error, ChildProcessError):
            pass
        return False
