"""A diagnosis of one or more processes, in words and as JSON."""

import hashlib
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from repro._support import printable
from stress._diagnosis import listing
from stress._diagnosis.analysis import Hang, HangAnalysis, describe, describe_running
from stress._diagnosis.model import Dump, DumpFrame

_MAX_EXPLAINED = 10


class SourceLine(NamedTuple):
    """A line of the user's program, as an item of `HangFinding.lines`.

    Example:
        >>> [f"{at.file}:{at.line}" for at in finding.lines]
    """

    file: str
    line: int


@dataclass(frozen=True)
class HangFinding:
    """One set of stuck threads, as an item of `Diagnosis.findings`.

    Attributes:
        kind: What is wrong, such as "lock-cycle". The manual lists the kinds.
        certainty: "proved" or "inferred".
        summary: One line that says who waits for what.
        threads: The names of the threads that make the hang, without those that wait for them.
        cure: What to change, or None if the evidence does not say.
        lines: The lines that wait, their callers, and those that hold; each with `file` and `line`.
        may_end: Whether the wait can still end by itself, by a timeout or by input.
        alternatives: What else could explain the evidence. Empty if the finding is proved.

    Example:
        >>> for finding in stress.diagnose().findings:
        ...     print(finding.kind, [f"{at.file}:{at.line}" for at in finding.lines])
    """

    kind: str
    certainty: str
    summary: str
    threads: tuple[str, ...]
    cure: str | None
    lines: tuple[SourceLine, ...]
    may_end: bool
    alternatives: tuple[str, ...]


class Diagnosis:
    """What `stress.diagnose` found in a process and its descendants, or in a saved dump.

    It depends on the dumps alone, so saved evidence gives the same answer.

    Attributes:
        findings: A `HangFinding` for each stuck set of threads, the worst first. Empty if healthy.
        cause: From the worst finding: "pool-starvation", "lock-cycle", "wait-cycle", "exit-join"
            or "blocked". It is "running" if there is none, or if each can still end by itself.
        certainty: "proved" or "inferred".
        summary: The cause in one line.
        notes: The limits of this look, such as a process that could not be read.

    Example:
        >>> found = stress.diagnose()
        >>> if found.cause != "running":
        ...     print(found.explain())
    """

    def __init__(self, dumps: Sequence[Dump]) -> None:
        self._dumps = tuple(dumps)
        self._analysis = analysis = HangAnalysis(dumps)
        self.findings = [self._finding(hang) for hang in analysis.hangs]
        self._worst = next((hang for hang in analysis.hangs if not hang.may_end), None)
        if self._worst is None:
            self._process, self._advice = describe_running(analysis)
        else:
            culprits = (analysis.process_of[s] for s in self._worst.culprits)
            self._process = next(culprits, analysis.processes[0])
            self._advice = describe(self._worst, analysis)
        self.cause = self._worst.cause if self._worst else "running"
        self.certainty = "inferred" if self._advice.alternatives else "proved"
        self.summary = printable(self._advice.summary)
        if self.findings and self._worst is None:
            self.summary = f"{self.findings[0].summary}; that can still end by itself"
        self.notes = tuple(dict.fromkeys(printable(n) for dump in dumps for n in dump.notes))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._dumps,)

    def __repr__(self) -> str:
        return f"<Diagnosis {self.cause} ({self.certainty}): {self.summary}>"

    def explain(self) -> str:
        """The whole report as text: who waits for whom, other explanations, and the cure.

        It shows no variable's value, and control characters are escaped.
        """
        analysis, worst = self._analysis, self._worst
        lines = [f"{worst.kind if worst else self.cause} ({self.certainty}): {self.summary}"]
        culprits = {s for hang in analysis.hangs for s in hang.culprits}
        for process in sorted(analysis.processes, key=lambda process: process is not self._process):
            if process.statuses:
                pid = process.dump.pid
                lines += ["", f"Threads of process {pid}:" if pid else "Threads:"]
                listed = listing.thread_lines(process, analysis, culprits)
                lines += [f"  {printable(line)}" for line in listed]
        others = [_in_brief(finding) for finding in self.findings[bool(worst) :]]
        if len(others) > _MAX_EXPLAINED:
            others[_MAX_EXPLAINED:] = [f"... and {len(others) - _MAX_EXPLAINED} more"]
        for title, paragraphs in [
            ("Other explanations:", self._advice.alternatives),
            ("Cure:", [self._advice.cure] if self._advice.cure else []),
            ("Other findings:" if worst else "Findings:", others),
            ("Notes:", self.notes),
        ]:
            lines += _section(title, paragraphs)
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data: what `taskgroup-stress diagnose --json` prints."""
        return {
            "cause": self.cause,
            "certainty": self.certainty,
            "summary": self.summary,
            "explanation": self.explain(),
            "alternatives": list(self._advice.alternatives),
            "cure": self._advice.cure,
            "notes": list(self.notes),
            "signature": self.signature,
            "findings": [
                {
                    **vars(finding),
                    "threads": list(finding.threads),
                    "lines": [line._asdict() for line in finding.lines],
                    "alternatives": list(finding.alternatives),
                }
                for finding in self.findings
            ],
            "threads": [
                {
                    "pid": process.dump.pid,
                    "id": s.thread.id,
                    "name": s.name,
                    "state": s.state.value,
                    "waits_for": listing.waits_for(s, self._analysis) if s.awaits else None,
                    "pool": s.member.label if s.member else None,
                    "at": _frame_json(s.site) if s.site else None,
                    "frames": [_frame_json(frame) for frame in s.thread.frames],
                }
                for s, process in self._analysis.process_of.items()
            ],
        }

    @property
    def signature(self) -> str:
        """Equal for hangs with the same cause at the same lines, whichever threads got there."""
        sites = {
            (s.awaits or "", re.split(r"[/\\]", s.site.file)[-1], s.site.line or 0)
            if s.site
            else (s.awaits or "", "", 0)
            for s in (self._worst.culprits if self._worst else ())
        }
        return hashlib.sha256(ascii((self.cause, sorted(sites))).encode()).hexdigest()[:12]

    def _finding(self, hang: Hang) -> HangFinding:
        advice = describe(hang, self._analysis)
        lines = dict.fromkeys(listing.lines_of(hang.culprits, self._analysis))
        return HangFinding(
            hang.kind,
            "proved" if hang.proved else "inferred",
            printable(advice.summary),
            tuple(s.name for s in hang.culprits),
            advice.cure,
            tuple(SourceLine(file, line) for file, line in lines if line),
            hang.may_end,
            tuple(advice.alternatives),
        )


def _in_brief(finding: HangFinding) -> str:
    return f"{finding.kind} ({finding.certainty}): {finding.summary}. {finding.cure or ''}"


def _section(title: str, paragraphs: Sequence[str]) -> Iterator[str]:
    if paragraphs:
        yield from ["", title]
    for paragraph in paragraphs:
        first = "  - " if len(paragraphs) > 1 else "  "
        yield from textwrap.wrap(
            printable(paragraph),
            98,
            initial_indent=first,
            subsequent_indent=" " * len(first),
            break_long_words=False,
            break_on_hyphens=False,
        )


def _frame_json(frame: DumpFrame) -> dict[str, Any]:
    return {"function": frame.function, "file": frame.file, "line": frame.line}
