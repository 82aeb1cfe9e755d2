"""The supervisor: a process that runs the seeds it is sent, and leaves nothing behind.

It is a process so that it can adopt orphans and know whose they are, and so that it outlives its
owner: however the owner ends, even by SIGKILL, the connection closes and the supervisor clears up.

It is sent a plan, and then ranges of seeds. To each range it answers with results, and then None;
or with an InputError, if the plan cannot be run. During a run it may be sent a signal to pass on.
"""

import contextlib
import os
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

from repro._support import InputError
from stress._campaign.plans import CommandPlan, Plan
from stress._campaign.run.forwarding import FORWARDED, ForwardedSignal
from stress._campaign.run.processes import adopt_orphans
from stress._campaign.run.runners import WorkloadRunner, run_command
from stress._campaign.run.signals import StopSignals


def main() -> None:
    adopt_orphans()
    os.set_inheritable(int(sys.argv[1]), False)
    with (
        Connection(int(sys.argv[1])) as owner,
        StopSignals() as signals,
        tempfile.TemporaryDirectory(prefix="taskgroup-", ignore_cleanup_errors=True) as scratch,
        contextlib.suppress(EOFError, ConnectionError),
    ):
        try:
            _serve(owner, signals, owner.recv(), Path(scratch))
        except InputError as error:
            owner.send(error)
        except OSError as error:  # A full disk, or a limit on processes or open files.
            owner.send(InputError(f"a job cannot go on: {error}"))


def _serve(owner: Connection, signals: StopSignals, plan: Plan, scratch: Path) -> None:
    def wait(files: list[int], seconds: float) -> ForwardedSignal | None:
        ready = signals.wait([owner.fileno(), *files], seconds)
        if signals.stop:
            raise EOFError
        # This raises EOFError too if the owner has gone.
        return owner.recv() if owner.fileno() in ready else None

    if isinstance(plan, CommandPlan) and plan.passthrough:
        signals.deferred = FORWARDED  # A service manager sends these to every process.
    runner = None if isinstance(plan, CommandPlan) else WorkloadRunner(plan, scratch, wait)
    try:
        while not signals.stop:
            if not signals.wait([owner.fileno()], None):
                continue
            seeds: range | ForwardedSignal = owner.recv()
            if not isinstance(seeds, range):
                continue  # The command had just ended.
            if isinstance(plan, CommandPlan):
                for seed in seeds:
                    owner.send(run_command(plan, seed, scratch, wait))
            elif runner:
                for result in filter(None, runner.run(seeds)):
                    owner.send(result)
            owner.send(None)
    finally:
        if runner:
            runner.close()
