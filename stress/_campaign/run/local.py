"""Jobs on this machine: a supervisor for each."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Generator, Iterator, Mapping
from multiprocessing.connection import Connection

import psutil

from repro._support import InputError
from stress._campaign.plans import CommandPlan, Incident, Plan, RunOutcome
from stress._campaign.run.forwarding import FORWARDED, ForwardedSignal, GroupSignalSensor
from stress._campaign.run.processes import adopt_orphans, kill_orphans, module_command
from stress._campaign.run.seeds import Seeds
from stress._campaign.run.signals import StopSignals

# Seconds of work in a batch: long enough to hide its messages, short enough to share evenly.
_BATCH = 0.5


class Supervisor:
    """Our end of a supervisor process. `close` ends it and all beneath it."""

    def __init__(self, plan: Plan, env: Mapping[str, str] | None = None) -> None:
        passthrough = isinstance(plan, CommandPlan) and plan.passthrough is not None
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # A command that takes our place inherits our open files too, as for `cmd <(other)`.
            # Then there is no other supervisor, which might be given this socket as well.
            theirs.set_inheritable(passthrough)
            self._process = subprocess.Popen(
                [*module_command("stress._campaign.run.supervisor"), str(theirs.fileno())],
                env=env,
                stdin=None if passthrough else subprocess.DEVNULL,
                stdout=None if passthrough else subprocess.DEVNULL,
                close_fds=not passthrough,
                pass_fds=() if passthrough else [theirs.fileno()],
                process_group=0,  # Out of the way of Ctrl-C, and of a SIGKILL for our group.
            )
            self._connection = Connection(os.dup(ours.fileno()))
        self.fd = self._connection.fileno()
        self.send(plan)

    def start(self, seeds: range) -> None:
        self.seeds, self.started = seeds, time.monotonic()
        self.send(seeds)

    def send(self, message: Plan | range | ForwardedSignal) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say so.
            self._connection.send(message)

    def poll(self, seconds: float) -> bool:
        return self._connection.poll(seconds)

    def receive(self) -> RunOutcome | None:
        """Block for the next result. None: all the seeds have been run."""
        try:
            message: RunOutcome | InputError | None = self._connection.recv()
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

    def disconnect(self) -> None:
        self._connection.close()

    def close(self) -> None:
        """Blocks until its processes have ended."""
        self.disconnect()
        self._process.wait()


def run_locally(
    plan: Plan, seeds: Seeds, signals: StopSignals, *, jobs: int
) -> Generator[RunOutcome, None, None]:
    """Results as they come, and a 0 now and then when none does. Closing it ends every process."""
    supervisors: list[Supervisor] = []
    # Children that we inherited, such as the shell's `>(tee log)`.
    spared = psutil.Process().children(recursive=True)
    adopt_orphans()
    try:
        while len(supervisors) < jobs and not signals.stop and (batch := seeds.take(jobs)):
            try:
                supervisors.append(Supervisor(plan))
            except OSError as error:
                raise InputError(f"cannot start job {len(supervisors) + 1}: {error}") from None
            supervisors[-1].start(batch)
        results = _collect({each.fd: each for each in supervisors}, seeds, signals)
        if isinstance(plan, CommandPlan) and plan.passthrough and supervisors:
            results = _forward_signals(results, supervisors[0], signals)
        yield from results
    finally:
        for supervisor in supervisors:  # All first, so that they clear up side by side.
            supervisor.disconnect()
        for supervisor in supervisors:
            supervisor.close()
        if any(supervisor.was_killed for supervisor in supervisors):
            kill_orphans(spared)


def _forward_signals(
    results: Iterator[RunOutcome], supervisor: Supervisor, signals: StopSignals
) -> Iterator[RunOutcome]:
    """Follow a watchdog's one run, which decides for itself when to end on SIGTERM or SIGHUP."""
    forwarded: set[int] = set()
    with contextlib.closing(GroupSignalSensor()) as sensor:
        signals.deferred = FORWARDED
        for result in results:
            while signals.pending:
                forwarded.add(number := signals.pending.pop(0))
                supervisor.send(sensor.describe(number))
            if isinstance(result, Incident) and result.status and result.status - 128 in forwarded:
                signals.stop = signal.Signals(
                    result.status - 128
                )  # It was stopped, and did not fail.
                return
            yield result


def _collect(
    busy: dict[int, Supervisor], seeds: Seeds, signals: StopSignals
) -> Iterator[RunOutcome]:
    while busy and not signals.stop:
        for fd in signals.wait(busy, 0.1):
            if signals.stop:  # The signal may have hit the run as well, which is not its failure.
                break
            supervisor = busy[fd]
            if (result := supervisor.receive()) is not None:
                yield result
                continue
            seeds.pace(supervisor.seeds, (time.monotonic() - supervisor.started) / _BATCH)
            if batch := seeds.take(len(busy)):
                supervisor.start(batch)
            else:
                del busy[fd]
        yield 0
