"""Running seeds inside a supervisor: a workload in a child that is used again, or a command."""

import contextlib
import json
import mmap
import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from repro._support import InputError
from stress._campaign import workload
from stress._campaign.plans import CommandPlan, Incident, RunOutcome, WorkloadPlan
from stress._campaign.run.detector import Detection, HangDetector, Thresholds
from stress._campaign.run.forwarding import ForwardedSignal
from stress._campaign.run.output import OutputTail
from stress._campaign.run.processes import ProcessTree, module_command
from stress._probe import environment

# `wait(files, seconds)` returns when a file is readable or a child ends. It raises to stop the run.
# It gives a signal to pass on to the command, if one came.
WaitForFiles = Callable[[list[int], float], ForwardedSignal | None]

_POLL = 0.02
# Nothing outside our own child can wake it, so there all threads blocked is a hang at once.
_WORKLOAD = Thresholds(first_check=0.04, blocked=0.0, livelock=60.0)
_COMMAND = Thresholds(first_check=0.4, blocked=3.0)
# Seconds for a command's helpers, such as a `tee`, to finish after it.
_LINGER = 0.25
# Seconds for a command to act on a Ctrl-C that it got along with us, as pytest does with a summary.
_AFTER_SIGNAL = 1.5
# Seconds for the rest of a command's processes to drain, once a forwarded signal has ended it.
_DRAIN = 10.0


def run_command(plan: CommandPlan, seed: int, scratch: Path, wait: WaitForFiles) -> RunOutcome:
    """Run the command once. Nothing that it started is left, however this call ends."""
    interval = workload.switch_interval(seed) if plan.switch_intervals else None
    env = environment(str(scratch), switch_interval=interval)
    env["TASKGROUP_STRESS_SEED"] = str(seed)
    env.setdefault("PYTHONUNBUFFERED", "1")  # Or the last lines before a hang die with it.
    through = plan.passthrough
    tail = None if through else OutputTail()
    try:
        process = subprocess.Popen(
            plan.command,
            env=env,
            cwd=plan.directory if os.path.isdir(plan.directory) else None,
            stdin=subprocess.DEVNULL if tail else None,
            stdout=tail.fd if tail else 2 if through and through.stdout_to_stderr else None,
            stderr=tail.fd if tail else None,
            close_fds=not through,
            process_group=through.group if through else None,
            start_new_session=not through,
        )
    except OSError as error:
        reason = "command not found" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"cannot run {plan.command[0]!r}: {reason}") from None
    finally:
        if tail:
            os.close(tail.fd)
    tree = ProcessTree(process)
    detection, forwarded = None, None
    linger = _AFTER_SIGNAL if through else 0.0
    try:
        detector = HangDetector(tree, str(scratch), _COMMAND, plan.timeout)
        while detection is None and process.poll() is None:
            if received := wait([], _POLL):
                forwarded = received
                _pass_on(received, process, plan)
            detection = detector.poll() if process.poll() is None else None
        status = process.poll()  # If it ended while we looked, it was no hang.
        linger = 0.0 if status is None else _LINGER
        if through and status and status < 0 and not forwarded:
            forwarded = wait([], _LINGER)  # A signal for the group reaches the command before us.
        if forwarded and status is not None:
            # A shell dies of the signal at once, and leaves the program that it started.
            tree.end(wait=_DRAIN if forwarded.to_group else 0.0, grace=_DRAIN)
    finally:
        tree.end(wait=linger)
    if status == 0:
        return 1
    output = tail.text() if tail else ""
    if status is not None:
        return _exited(status, seed, output)
    assert detection is not None
    return _ended(detection, seed, output, plan.keep_locals)


def _pass_on(
    received: ForwardedSignal, process: "subprocess.Popen[bytes]", plan: CommandPlan
) -> None:
    with contextlib.suppress(OSError):  # It has ended, or has become another user's.
        in_group = plan.passthrough and os.getpgid(process.pid) == plan.passthrough.group
        if not (received.to_group and in_group):
            process.send_signal(received.number)


class WorkloadRunner:
    """Keeps one child for as long as it stays healthy. Call `close` at the end."""

    def __init__(self, plan: WorkloadPlan, scratch: Path, wait: WaitForFiles) -> None:
        self._plan, self._scratch, self._wait = plan, scratch, wait
        self._child: _WorkloadProcess | None = None

    def run(self, seeds: range) -> Iterator[RunOutcome]:
        while seeds:
            self._child = self._child or _WorkloadProcess(self._plan, self._scratch)
            for result in self._follow(self._child, seeds):
                seeds = seeds[result if isinstance(result, int) else 1 :]
                yield result

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def _follow(self, process: "_WorkloadProcess", seeds: range) -> Iterator[RunOutcome]:
        """Results in order of seed, up to the last seed or the child's end."""
        offset = seeds.start - process.counters[workload.RUNS]  # From a count of runs to a seed.
        process.send([seeds.start, seeds.stop])
        seed, seen = seeds.start, (seeds.start, -1)
        detector = HangDetector(process.tree, str(self._scratch), _WORKLOAD, self._plan.timeout)
        while True:
            self._wait([process.replies], _POLL)
            # In this order: a dead child's count is final, and every failure counted has been sent.
            status = process.tree.root.poll()
            now = (offset + process.counters[workload.RUNS], process.counters[workload.LAST_START])
            for reply in process.receive():
                if reply is None:
                    yield seeds.stop - seed
                    return
                yield reply["seed"] - seed
                yield Incident(kind="failure", **reply)
                seed = reply["seed"] + 1
            if now[0] > seed:
                yield now[0] - seed
                seed = now[0]
            if status is not None:
                self.close()
                if not process.is_ready():
                    last = process.tail.text().strip().rpartition("\n")[2]
                    raise InputError(f"the child process did not start: {last or status}")
                if seed in seeds:
                    yield _exited(status, seed, process.tail.text())
                return
            if now[0] != seen[0] or not process.is_ready():
                detector = HangDetector(
                    process.tree, str(self._scratch), _WORKLOAD, self._plan.timeout
                )
            elif now != seen:
                detector.progress()
            seen = now
            detection = detector.poll()
            # A run that moved while we looked was no hang. If it ended, we may have seen the next.
            if (
                detection
                and detection.kind == "hang"
                and process.counters[workload.LAST_START] != now[1]
            ):
                continue
            if detection and seed in seeds and offset + process.counters[workload.RUNS] == seed:
                self.close()
                yield _ended(detection, seed, process.tail.text(), self._plan.keep_locals)
                return


class _WorkloadProcess:
    """Our end of the process that repeats the workload."""

    def __init__(self, plan: WorkloadPlan, scratch: Path) -> None:
        shared, file = scratch / "counters", scratch / "input.mlir"
        shared.write_bytes(bytes(workload.COUNTERS_SIZE))
        with shared.open("r+b") as opened:
            self.counters = memoryview(mmap.mmap(opened.fileno(), 0)).cast("Q")
        if plan.content is not None:
            file.write_bytes(plan.content)
        env = environment(str(scratch))
        # The probe gives the line numbers here, so 3.14t may specialise code as it does for real.
        if "PYTHON_TLBC" not in os.environ:
            env.pop("PYTHON_TLBC", None)
        self.tail = OutputTail()
        self.replies, theirs = os.pipe()
        os.set_blocking(self.replies, False)
        self._partial = b""
        try:
            process = subprocess.Popen(
                module_command(workload.__name__),
                env=env,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=self.tail.fd,
                stderr=self.tail.fd,
                pass_fds=[theirs],
            )
        finally:
            os.close(theirs)
            os.close(self.tail.fd)
        self.tree = ProcessTree(process)
        places = {"counters": str(shared), "replies": theirs}
        source = None if plan.content is None else str(file)
        self.send({**plan.settings(), **places, "shape": plan.shape, "file": source})

    def is_ready(self) -> bool:
        return self.counters[workload.LAST_START] > 0

    def send(self, message: object) -> None:
        assert self.tree.root.stdin
        with contextlib.suppress(BrokenPipeError):  # Its death is seen by its exit status.
            self.tree.root.stdin.write(json.dumps(message).encode() + b"\n")

    def receive(self) -> list[Any]:
        """The whole replies that have come. Does not block."""
        with contextlib.suppress(BlockingIOError):
            while chunk := os.read(self.replies, 65536):
                self._partial += chunk
        *lines, self._partial = self._partial.split(b"\n")
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        self.tree.end()
        assert self.tree.root.stdin
        self.tree.root.stdin.close()
        os.close(self.replies)


def _exited(status: int, seed: int, output: str) -> Incident:
    summary = f"exit status {status}"
    if status < 0:
        summary = f"killed by signal {-status} ({signal.strsignal(-status)})"
        status = 128 - status
    return Incident(
        kind="failure", seed=seed, signature=summary, summary=summary, status=status, output=output
    )


def _ended(detection: Detection, seed: int, output: str, keep_locals: bool) -> Incident:
    diagnosis = detection.diagnosis
    return Incident(
        kind=detection.kind,
        seed=seed,
        # Where a thread that still runs happened to be tells no two runs apart.
        signature="running" if diagnosis.cause == "running" else diagnosis.signature,
        summary=detection.remark or f"{diagnosis.cause} ({diagnosis.certainty})",
        detail=diagnosis.explain(),
        output=output,
        diagnosis=diagnosis.to_dict(),
        evidence=diagnosis.evidence(keep_locals=keep_locals),
    )
