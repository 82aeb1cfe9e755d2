"""Jobs on a Dask cluster: a task for each batch of seeds, with a supervisor of its own."""

import contextlib
import logging
import os
import time
import uuid
from collections.abc import Generator, Iterator
from typing import Any

from repro._support import InputError
from stress._campaign.plans import Plan, RunOutcome
from stress._campaign.run.local import Supervisor
from stress._campaign.run.seeds import Seeds
from stress._campaign.run.signals import StopSignals

# Seconds: of work in a batch, which has to pay for starting its processes; to reach the scheduler;
# for a first worker to join; and for stopped tasks to return their results.
_BATCH, _CONNECT, _FIRST_WORKER, _STOP = 5.0, 10.0, 120.0, 10.0
# What Dask's nanny sets for its worker. A fixed hash order or a single thread can hide a hang.
_NANNY_DEFAULTS = {
    "PYTHONHASHSEED": "6640",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": "65536",
}


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise InputError("--dask needs the dask extra: pip install distributed") from None
    if not address.strip():  # Dask would start a cluster of its own.
        raise InputError("--dask needs the address of a scheduler, such as tcp://HOST:8786")
    with contextlib.ExitStack() as undo:
        logging.disable(logging.ERROR)  # Dask logs tracebacks of what we say in one line.
        undo.callback(logging.disable, logging.NOTSET)
        try:
            client = distributed.Client(address, timeout=_CONNECT, set_as_default=False)
        except Exception as error:  # Its address parsers and transports each have their own.
            raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
        yield undo.enter_context(client)


def run_on_cluster(
    plan: Plan, seeds: Seeds, signals: StopSignals, *, client: Any
) -> Generator[RunOutcome, None, None]:
    """As `run_locally`, with a job for each thread of the cluster. It may grow and shrink."""
    import distributed

    stop = distributed.Event(f"taskgroup-stress-{uuid.uuid4().hex}", client=client)
    batches: dict[Any, range] = {}
    try:
        _check_workers(client, signals)
        while not signals.stop:
            jobs = max(1, sum(client.nthreads().values()))
            while len(batches) < jobs and (batch := seeds.take(jobs)):
                batches[client.submit(_run_batch, plan, batch, stop.name, pure=False)] = batch
            if not batches:
                return
            signals.wait([], 0.05)
            for future in [future for future in batches if future.done()]:
                batch = batches.pop(future)
                results, seconds = future.result()
                seeds.pace(batch, seconds / _BATCH)
                yield from results
            yield 0
        stop.set()
        for future in _collect_stopped(batches):
            yield from future.result()[0]
    except InputError:
        raise
    except Exception as error:  # A lost scheduler, or whatever a worker raised.
        raise InputError(f"the Dask cluster failed: {type(error).__name__}: {error}") from None
    finally:
        if batches and client.status == "running":
            with contextlib.suppress(OSError):
                stop.set()
                _collect_stopped(batches)


def _collect_stopped(batches: dict[Any, range]) -> list[Any]:
    """Wait for stopped tasks, so that their processes are gone, and give those that finished."""
    deadline = time.monotonic() + _STOP
    while time.monotonic() < deadline and not all(future.done() for future in batches):
        time.sleep(0.05)
    finished = [future for future in batches if future.status == "finished"]
    batches.clear()
    return finished


def _check_workers(client: Any, signals: StopSignals) -> None:
    deadline = time.monotonic() + _FIRST_WORKER
    while not signals.stop and not client.nthreads():
        if time.monotonic() > deadline:
            raise InputError(f"no worker joined the Dask cluster in {_FIRST_WORKER:g} s")
        signals.wait([], 0.2)

    def installed() -> str | None:  # Nested, so it is sent as code and needs no import of ours.
        from importlib import metadata

        try:
            return metadata.version("taskgroup-threads")
        except metadata.PackageNotFoundError:
            return None

    for worker, version in client.run(installed).items():
        if version != installed():
            raise InputError(
                f"Dask worker {worker} has taskgroup-threads {version or 'missing'}, "
                f"and this machine has {installed()}: install the same version on both"
            )


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _NANNY_DEFAULTS.get(name) != value}


def _run_batch(plan: Plan, seeds: range, stop_name: str) -> tuple[list[RunOutcome], float]:
    """On a worker. Results count only once returned, so a task that Dask runs again counts once."""
    import distributed

    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    stop = distributed.Event(stop_name)
    results: list[RunOutcome] = []
    started = asked = time.monotonic()
    with contextlib.closing(Supervisor(plan, _environment())) as supervisor:
        supervisor.start(seeds)
        while True:
            if supervisor.poll(0.25):
                if (result := supervisor.receive()) is None:
                    break
                if not results and len(seeds) > 1:  # Start-up is no reason for smaller batches.
                    started = time.monotonic()
                results.append(result)
            if time.monotonic() - asked > 0.25:
                asked = time.monotonic()
                # Dask cannot stop a running task. It marks it, as when the client has been killed.
                if task.state == "cancelled" or stop.is_set():
                    break
    seconds = time.monotonic() - started
    # One run cannot be told from its start-up, so two are tried next.
    return results, seconds if len(seeds) > 1 else min(seconds, _BATCH / 2)
