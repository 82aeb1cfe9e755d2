"""What a campaign repeats, and what comes back from a run. All of it travels by pickle."""

import shlex
from dataclasses import dataclass
from typing import Any, Literal

from repro._catalog import Shape, format_shape


@dataclass(frozen=True, kw_only=True)
class _SharedSettings:
    switch_intervals: bool = True
    timeout: float | None = None
    keep_locals: bool = False

    def _flags(self, seed: int) -> list[str]:
        flags = [] if self.switch_intervals else ["--no-switch-intervals"]
        if self.timeout is not None:
            flags += ["--timeout", f"{self.timeout:g}"]
        return [*flags, "--seed", str(seed), "--runs", "1"]


@dataclass(frozen=True, kw_only=True)
class WorkloadPlan(_SharedSettings):
    runtime: str
    workers: int
    shape: Shape
    workload: str = "shape"
    pauses: bool = True
    input: str | None = None
    # The file is read once, so that every run sees the same text, on any machine.
    content: bytes | None = None

    @property
    def title(self) -> str:
        return self.runtime

    def settings(self) -> dict[str, Any]:
        return {
            "runtime": self.runtime,
            "workers": self.workers,
            "workload": self.workload,
            "shape": format_shape(self.shape),
            "input": self.input,
            "pauses": self.pauses,
            "switch_intervals": self.switch_intervals,
            "timeout": self.timeout,
        }

    def repeat(self, seed: int) -> str:
        """The shell command that makes this seed's run again."""
        words = ["--runtime", self.runtime, "--workers", str(self.workers)]
        words += ["--shape", format_shape(self.shape)]
        if self.workload != "shape":
            words += ["--workload", self.workload]
        if self.input is not None:
            words += ["--input", self.input]
        if not self.pauses:
            words.append("--no-pauses")
        return shlex.join(["taskgroup-stress", "run", *words, *self._flags(seed)])


@dataclass(frozen=True)
class Passthrough:
    """The command takes our place: our streams, and our process group, which has the terminal."""

    group: int
    stdout_to_stderr: bool


@dataclass(frozen=True, kw_only=True)
class CommandPlan(_SharedSettings):
    command: tuple[str, ...]
    directory: str
    passthrough: Passthrough | None = None

    @property
    def title(self) -> str:
        return shlex.join(self.command)

    def settings(self) -> dict[str, Any]:
        return {
            "command": list(self.command),
            "directory": self.directory,
            "switch_intervals": self.switch_intervals,
            "timeout": self.timeout,
        }

    def repeat(self, seed: int) -> str:
        """The shell command that makes this seed's run again."""
        return shlex.join(["taskgroup-stress", "exec", *self._flags(seed), "--", *self.command])


Plan = WorkloadPlan | CommandPlan

# A timeout is a run that was ended while it could still move. It counts as a failure, not a hang.
Kind = Literal["hang", "failure", "timeout"]


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A run that did not pass."""

    kind: Kind
    seed: int
    signature: str  # Equal for incidents that belong in one group.
    summary: str
    detail: str = ""
    output: str = ""
    status: int | None = None  # As a shell gives it, if the process ended by itself.
    diagnosis: dict[str, Any] | None = None
    evidence: dict[str, Any] | None = None


# A number says that so many more runs have passed.
RunOutcome = int | Incident
