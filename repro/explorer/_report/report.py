"""A result in plain text: where and why, or what was covered."""

import os
import textwrap
import traceback
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from repro._support import counted, printable
from repro.explorer._record.trace import Frame, ThreadState, Trace
from repro.explorer._runtime.files import is_explorers

if TYPE_CHECKING:
    from repro.explorer._report.result import Result

WIDTH = 100
_FIRST_ROWS, _LAST_ROWS = 15, 45  # of a long schedule
_UNSHOWN = ("begin", "release", "end", "settle")


class _Row(NamedTuple):
    step: int
    thread: int
    place: str
    remark: str = ""


def explain(result: "Result", replay: str | None = None) -> str:
    """`replay` is the command that runs the schedule again, if not the Python call."""
    lines = _paragraph(f"{result.verdict}: {result.reason}")
    trace = result._trace
    if trace is not None and trace.outcome in ("deadlock", "failure", "finished"):
        preemptions = counted(sum(step.preempts for step in trace.steps), "preemption")
        searched = f", found in {result.schedules:,} runs" if result.schedules > 1 else ""
        lines += ["", f"The schedule ({preemptions}{searched}):", *_columns(trace)]
        lines += _waits(trace) if trace.hang else _raised(trace)
        if any(step.expired and step.preempts for step in trace.steps):
            lines += ["", *_paragraph(_EARLY)]
    if result.assumptions:
        lines += ["", "This search assumed:"]
        lines += [line for note in result.assumptions for line in _paragraph(f"- {note}")]
    if result.schedule is not None:
        command = replay or f'repro.replay(program, "{result.schedule}")'
        lines += ["", "Replay it with:", f"  {printable(command)}"]
    return "\n".join(lines)


_EARLY = (
    "Here a sleep or timeout ends while another thread could still run, as it may on a busy "
    "machine. To rule that out, turn early timeouts off."
)


def _paragraph(text: str) -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _fit(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(0, width - 3)] + "..."


def _line_of(frame: Frame) -> str:
    return printable(f"{os.path.basename(frame.file)}:{frame.line}  {frame.source}".rstrip())


def place(state: ThreadState) -> str:
    """The user's own line that a thread stands at, else the innermost that there is."""
    if not state.frames:
        return "(at exit)" if state.op in ("exit", "settle") else ""
    own = [frame for frame in state.frames if not frame.library]
    if state.op == "line" or own:
        return _line_of(state.frames[-1] if state.op == "line" else own[-1])
    inner = [frame for frame in state.frames if not frame.standard] or state.frames
    return printable(f"(in {inner[-1].function})")


def _rows(trace: Trace) -> Iterator[_Row]:
    for number, step in enumerate(trace.steps):
        if step.expired:
            verb = "wakes" if step.before.op == "sleep" else "times out"
            yield _Row(number, step.thread, place(step.before), f"{verb} at {step.time:.6g} s")
        elif step.before.op not in _UNSHOWN:
            yield _Row(number, step.thread, place(step.before))
        following = trace.steps[number + 1] if number + 1 < len(trace.steps) else None
        if following is not None and following.thread == step.thread:
            continue
        after = step.threads[step.thread]
        if after.state == "finished":
            yield _Row(number, step.thread, "", "ends")
        elif following is not None or after.state != "runnable":
            remark = "preempted" if after.state == "runnable" else "waits"
            yield _Row(number, step.thread, place(after), remark)
    if trace.error is not None:
        frames = [frame for frame in trace.raised_at if not frame.library] or trace.raised_at
        where = _line_of(frames[-1]) if frames else ""
        yield _Row(len(trace.steps), trace.last, where, "raises")


def _merged(rows: Iterator[_Row]) -> list[_Row]:
    """One row for the steps that a thread takes on one line."""
    kept: list[_Row] = []
    for row in rows:
        if kept and kept[-1][1:] == (row.thread, row.place, ""):
            kept[-1] = kept[-1]._replace(remark=row.remark)
        else:
            kept.append(row)
    return kept


def _columns(trace: Trace) -> list[str]:
    """A column for each thread. A row holds one thread's line, so it may run on to the right."""
    names = [printable(thread.name) for thread in trace.threads]
    column = max(1, min(24, 42 // max(1, len(names) - 1)))
    lane = "|".ljust(column)

    def line(label: object, thread: int, text: str, remark: str = "") -> str:
        start = f"{label:>5}  {lane * min(thread, 50)}"
        tail = f"{'  ' * bool(text)}[{remark}]" if remark else ""
        body = start + _fit(text, WIDTH - len(start) - len(tail)) + tail
        rest = (" " * 7 + lane * len(names))[len(body) + 1 : WIDTH - 1]
        return f"{body} {rest}".rstrip()

    if all(len(name) < column for name in names[:-1]):
        lines = [_fit(" step  " + "".join(name.ljust(column) for name in names).rstrip(), WIDTH)]
    else:
        lines = [
            _fit(f"{'' if index else 'step':>5}  {lane * min(index, 50)}{name}", WIDTH)
            for index, name in enumerate(names)
        ]
    body = [line(*row) for row in _merged(_rows(trace))]
    hidden = len(body) - _FIRST_ROWS - _LAST_ROWS
    if hidden > 5:
        body[_FIRST_ROWS:-_LAST_ROWS] = [f"{'':7}... {hidden:,} rows left out ..."]
    return lines + body


def _waits(trace: Trace) -> list[str]:
    assert trace.hang is not None
    lines = ["", "Who waits for whom:"]
    for wait in sorted(trace.hang.waits, key=lambda wait: wait.idle):
        thread = trace.threads[wait.thread]
        text = f"  {thread.name} waits {wait.what}" + (" (idle)" if wait.idle else "")
        lines += _paragraph(text)
        if thread.frames and not wait.idle:
            lines.append(_fit(f"      {place(thread)}", WIDTH))
    return lines


def _raised(trace: Trace) -> Sequence[str]:
    if trace.error is None:
        return []
    report = traceback.TracebackException.from_exception(trace.error)
    report.stack[:] = [each for each in report.stack if not is_explorers(each.filename)]
    return ["", *map(printable, "".join(report.format()).rstrip().split("\n"))]
