"""What a search or a replay found."""

from dataclasses import dataclass, field
from typing import Literal

from repro._support import printable
from repro.explorer._record import Trace
from repro.explorer._report.layout import paragraph
from repro.explorer._report.report import Remarks, describe_run

Verdict = Literal["exhausted", "deadlock", "failure", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of `explore` or `replay`. Only `exhausted` is a pass.

    result = repro.explore(transfer)
    if result.verdict == "failure":
        raise result.error
    """

    verdict: Verdict
    schedules: int
    """How many schedules ran."""
    schedule: str | None
    """The schedule that hung or raised, or that was replayed. Give it to `replay`."""
    preemptions: int | None
    """The search's bound, or None if it had none. For a replay, the schedule's own number."""
    reason: str
    """One line: what was covered, what went wrong, or why the search stopped."""
    assumptions: tuple[str, ...] = ()
    """What must be true of the program for a search that found nothing to mean anything."""
    error: BaseException | None = None
    """What was raised, in a failure."""
    _trace: Trace | None = field(default=None, repr=False, compare=False)
    _remarks: Remarks = field(default=Remarks(), repr=False, compare=False)
    _interrupted: bool = field(default=False, repr=False, compare=False)

    def explain(self) -> str:
        """A report in plain text, 100 columns wide: where and why, or what was covered.

        assert result.verdict == "exhausted", result.explain()
        """
        return explain(self)


def explain(result: Result, replay: str | None = None) -> str:
    """`replay` is the command that runs the schedule again, if not the Python call."""
    lines = paragraph(f"{result.verdict}: {result.reason}")
    trace = result._trace
    if trace is not None and trace.outcome in ("deadlock", "failure", "finished"):
        lines += describe_run(trace, result._remarks, result.schedules)
    if result.assumptions:
        lines += ["", "This search assumed:"]
        lines += [line for note in result.assumptions for line in paragraph(f"- {note}")]
    if result.schedule is not None:
        command = replay or f'repro.replay(program, "{result.schedule}")'
        lines += ["", "Replay it with:", f"  {printable(command)}"]
    return "\n".join(lines)
