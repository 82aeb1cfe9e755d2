"""One run in plain text: its schedule, and how it ended."""

import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from repro._support import counted, printable
from repro.explorer._record import ThreadState, Trace
from repro.explorer._report.layout import WIDTH, fit, line_of, paragraph, place
from repro.explorer._report.races import Race, contested_data, shown_line
from repro.explorer._report.waits import who_waits_for_whom
from repro.explorer._runtime import Event, is_explorers

_FIRST_ROWS, _LAST_ROWS = 15, 45  # of a long schedule
_EVENTS = {"collect": "the garbage collector runs", "delay": "is delayed, and time passes"}
_UNSHOWN = ("begin", "release", "end", "settle")


class _Row(NamedTuple):
    step: int
    thread: int
    place: str
    remark: str = ""


class Remarks(NamedTuple):
    """What happened in a run between its steps."""

    races: tuple[Race, ...] = ()
    events: tuple[tuple[int, Event], ...] = ()  # each with the number of steps before it
    collected_at: tuple[str, int] | None = None  # the file and line of a collection


def describe_run(trace: Trace, remarks: Remarks, runs: int) -> list[str]:
    """The lines of a report on `trace`, which a search found in so many `runs`."""
    preemptions = counted(
        sum(step.preempts for step in trace.steps) + len(remarks.events), "preemption"
    )
    searched = f", found in {runs:,} runs" if runs > 1 else ""
    lines = ["", f"The schedule ({preemptions}{searched}):", *_columns(trace, remarks)]
    lines += contested_data(remarks.races, trace)
    lines += who_waits_for_whom(trace) if trace.hang else _raised(trace)
    if any(step.expired and step.preempts for step in trace.steps):
        lines += ["", *paragraph(_EARLY)]
    return lines


_EARLY = (
    "Here a sleep or timeout ends while another thread could still run, as it may on a busy "
    "machine. To rule that out, turn early timeouts off."
)


def _remark_rows(trace: Trace, remarks: Remarks) -> dict[int, list[_Row]]:
    """By the number of the step that they follow."""
    rows: dict[int, list[_Row]] = defaultdict(list)
    accesses = {access: race.variable for race in remarks.races for access in race.accesses}
    for access, variable in sorted(accesses.items(), key=lambda item: item[0].number):
        remark = fit(f"{access.verb}s {variable}", 30)
        rows[access.steps - 1].append(_Row(access.steps - 1, access.thread, access.shown, remark))
    for steps, event in remarks.events:
        thread = trace.steps[steps - 1].thread if steps else 0
        at = remarks.collected_at if event == "collect" else None
        where = shown_line(*at) if at else ""
        rows[steps - 1].append(_Row(max(0, steps - 1), thread, where, _EVENTS[event]))
    return rows


def _is_shown(state: ThreadState, resumes: bool) -> bool:
    """Leave out what a pool does between tasks, and accesses at which nothing switches."""
    if state.op in ("access", "line"):
        return resumes or state.op == "line"
    return state.op not in _UNSHOWN and not (state.frames and all(f.library for f in state.frames))


def _rows(trace: Trace, remarks: Remarks) -> Iterator[_Row]:
    between = _remark_rows(trace, remarks)
    yield from between[-1]
    for number, step in enumerate(trace.steps):
        if step.expired:
            ends = "wakes" if step.before.op == "sleep" else "times out"
            yield _Row(number, step.thread, place(step.before), f"{ends} at {step.time:.6g} s")
        elif _is_shown(step.before, resumes=trace.steps[number - 1].thread != step.thread):
            yield _Row(number, step.thread, place(step.before))
        yield from between[number]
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
        where = line_of(frames[-1]) if frames else ""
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


def _columns(trace: Trace, remarks: Remarks) -> list[str]:
    """A column for each thread. A row holds one thread's line, so it may run on to the right."""
    names = [printable(thread.name) for thread in trace.threads]
    column = max(1, min(24, 42 // max(1, len(names) - 1)))
    lane = "|".ljust(column)

    def line(label: object, thread: int, text: str, remark: str = "") -> str:
        start = f"{label:>5}  {lane * min(thread, 50)}"
        tail = f"{'  ' * bool(text)}[{remark}]" if remark else ""
        body = start + fit(text, WIDTH - len(start) - len(tail)) + tail
        rest = (" " * 7 + lane * len(names))[len(body) + 1 : WIDTH - 1]
        return f"{body} {rest}".rstrip()

    if all(len(name) < column for name in names[:-1]):
        lines = [fit(" step  " + "".join(name.ljust(column) for name in names).rstrip(), WIDTH)]
    else:
        lines = [
            fit(f"{'' if index else 'step':>5}  {lane * min(index, 50)}{name}", WIDTH)
            for index, name in enumerate(names)
        ]
    body = [line(*row) for row in _merged(_rows(trace, remarks))]
    hidden = len(body) - _FIRST_ROWS - _LAST_ROWS
    if hidden > 5:
        body[_FIRST_ROWS:-_LAST_ROWS] = [f"{'':7}... {hidden:,} rows left out ..."]
    return lines + body


def _raised(trace: Trace) -> Sequence[str]:
    if trace.error is None:
        return []
    report = traceback.TracebackException.from_exception(trace.error)
    report.stack[:] = [each for each in report.stack if not is_explorers(each.filename)]
    return ["", *map(printable, "".join(report.format()).rstrip().split("\n"))]
