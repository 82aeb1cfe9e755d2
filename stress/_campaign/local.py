"""Jobs on this machine: a keeper for each."""

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Generator, Iterator
from multiprocessing.connection import Connection

import psutil

from repro._support import InputError
from stress._campaign.plans import CommandPlan, Plan, Result
from stress._campaign.processes import adopt_orphans, kill_orphans, module_command
from stress._campaign.seeds import Seeds
from stress._campaign.wakeups import Wakeups

# Seconds of work in a batch: long enough to hide its messages, short enough to share evenly.
_BATCH = 0.5


class Keeper:
    """Our end of a keeper process. `close` ends it and all beneath it."""

    def __init__(self, plan: Plan) -> None:
        passthrough = isinstance(plan, CommandPlan) and plan.passthrough is not None
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # A command that takes our place inherits our open files too, as for `cmd <(other)`.
            # Then there is no other keeper, which might be given this socket as well.
            theirs.set_inheritable(passthrough)
            self._process = subprocess.Popen(
                [*module_command("stress._campaign.keeper"), str(theirs.fileno())],
                stdin=None if passthrough else subprocess.DEVNULL,
                stdout=None if passthrough else subprocess.DEVNULL,
                close_fds=not passthrough,
                pass_fds=() if passthrough else [theirs.fileno()],
                process_group=0,  # Out of the way of Ctrl-C, and of a SIGKILL for our group.
            )
            self._connection = Connection(os.dup(ours.fileno()))
        self.fd = self._connection.fileno()
        self._send(plan)

    def start(self, seeds: range) -> None:
        self.seeds, self.started = seeds, time.monotonic()
        self._send(seeds)

    def _send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say so.
            self._connection.send(message)

    def poll(self, seconds: float) -> bool:
        return self._connection.poll(seconds)

    def receive(self) -> Result | None:
        """Block for the next result. None: all the seeds have been run."""
        try:
            message: Result | InputError | None = self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            raise InputError(f"a job's process ended unexpectedly, with status {status}") from None
        if isinstance(message, InputError):
            raise message
        return message

    @property
    def was_killed(self) -> bool:
        """So that it could not clear up: by the kernel, say, when memory ran out."""
        return (self._process.returncode or 0) < 0

    def hang_up(self) -> None:
        self._connection.close()

    def close(self) -> None:
        """Blocks until its processes have ended."""
        self.hang_up()
        self._process.wait()


def run_locally(
    plan: Plan, seeds: Seeds, wakeups: Wakeups, *, jobs: int
) -> Generator[Result, None, None]:
    """Results as they come, and a 0 now and then when none does. Closing it ends every process."""
    keepers: list[Keeper] = []
    # Children that we inherited, such as the shell's `>(tee log)`.
    spared = psutil.Process().children(recursive=True)
    adopt_orphans()
    try:
        while len(keepers) < jobs and not wakeups.stop and (batch := seeds.take(jobs)):
            try:
                keepers.append(Keeper(plan))
            except OSError as error:
                raise InputError(f"cannot start job {len(keepers) + 1}: {error}") from None
            keepers[-1].start(batch)
        yield from _collect({keeper.fd: keeper for keeper in keepers}, seeds, wakeups)
    finally:
        for keeper in keepers:  # All first, so that they clear up side by side.
            keeper.hang_up()
        for keeper in keepers:
            keeper.close()
        if any(keeper.was_killed for keeper in keepers):
            kill_orphans(spared)


def _collect(busy: dict[int, Keeper], seeds: Seeds, wakeups: Wakeups) -> Iterator[Result]:
    while busy and not wakeups.stop:
        for fd in wakeups.wait(busy, 0.1):
            if wakeups.stop:  # The signal may have hit the run as well, which is not its failure.
                break
            keeper = busy[fd]
            if (result := keeper.receive()) is not None:
                yield result
                continue
            seeds.pace(keeper.seeds, (time.monotonic() - keeper.started) / _BATCH)
            if batch := seeds.take(len(busy)):
                keeper.start(batch)
            else:
                del busy[fd]
        yield 0
