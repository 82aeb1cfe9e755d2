"""Any result of the explorer, in the lesson's viewer."""

import linecache
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from repro.explorer import Result, SourceFrame, Step, ThreadState, ThreadWait, Trace
from repro.lesson._page import one_line, page
from repro.lesson._recording import Caption, Lane, Recording
from repro.lesson._remarks import StepNote, contested, notes_by_step

# These keep the page small. A hang's cause is nearly always in its last steps.
_MAX_STEPS = 1000
_MAX_CELLS = 50_000  # steps times threads
_MAX_EXCERPTS = 12  # of source; those that show where the run ended are all kept
_MAX_EXCERPT_LINES = 200  # a longer stretch is split
_CONTEXT = 4  # lines of source on each side of one where a thread stood

_HERE = os.path.dirname(__file__)
_VERBS = {
    "begin": "starts",
    "start": "starts",
    "end": "ends",
    "join": "joins",
    "acquire": "acquires",
    "try": "tries",
    "release": "releases",
    "peek": "looks at",
    "wait": "wakes from",
    "put": "puts on",
    "get": "gets from",
    "sleep": "sleeps",
    "settle": "returns",
    "exit": "exits",
    "external": "acts outside the program",
}


def render_result(result: Result, title: str = "A schedule") -> str:
    """One self-contained HTML page that steps through the run in `result`.

    The page quotes the program's source around each line where a thread stood. Of a long run it
    shows the last 1,000 steps. A result with no run, such as `exhausted`, gives its report alone.

    Args:
        result: What `repro.explore` or `repro.replay` returned.
        title: The page's heading. Like the source and the threads' names, it stays text.

    Returns:
        The page. Write it as UTF-8.

    Raises:
        TypeError: `result` is not a `repro.Result`.

    Example:
        >>> import threading, repro
        >>> page = render_result(repro.explore(lambda: threading.Event().wait()), "Never set")
        >>> "<h1>Never set</h1>" in page
        True
    """
    if not isinstance(result, Result):
        raise TypeError(f"render_result needs a repro.Result, not {type(result).__name__}")
    report = result.explain().split("\n")
    if len(report) > _MAX_STEPS:
        report[_MAX_STEPS:] = [f"... {len(report) - _MAX_STEPS:,} more lines are left out"]
    words = {
        "verdict": result.verdict,
        "reason": one_line(result.reason, 2000),
        "schedule": one_line(f"Schedule {result.schedule}", 2000) if result.schedule else "",
        "open": "" if result._trace else "open",
        "report": "\n".join(map(one_line, report)),
    }
    data = record_run(result).as_json() if result._trace and result._trace.threads else None
    return page("result", title, words, data)


class _Position(NamedTuple):
    frame: SourceFrame | None  # the line of the program where a thread stands
    call: str  # the library function that it is inside, if any


def _is_users(frame: SourceFrame) -> bool:
    return not frame.library or frame.file.startswith(_HERE)  # the lesson has a program of its own


class _TraceReader:
    def __init__(self, trace: Trace) -> None:
        # A program that is all ours, such as a shape on a runtime, is shown by our own lines.
        threads = [*_at_the_end(trace), *(step.before for step in trace.steps)]
        self._has_users = any(_is_users(frame) for thread in threads for frame in thread.frames)
        self._labels: dict[str, str] = {}
        self._seen: defaultdict[str, set[int]] = defaultdict(set)

    def place(self, thread: ThreadState) -> _Position:
        call = ""
        for frame in reversed(thread.frames):
            if _is_users(frame) if self._has_users else not frame.standard:
                return _Position(frame, call)
            call = frame.function.partition(".<locals>")[0]
        return _Position(None, "")

    def same_move(self, step: Step) -> object:
        """Steps in a row inside one call of a library are shown as one."""
        place = self.place(step.before)
        return (step.thread, place) if place.call or place.frame is None else id(step)

    def event(self, steps: Sequence[Step], name: str, notes: Sequence[StepNote]) -> Caption:
        before = steps[0].before
        frame, call = self.place(before)
        if call.endswith("__"):  # its line, such as a `with`, would not say which call this is
            text = f"in {call}()"
        elif call:
            text = frame.source if frame and frame.source else f"in {call}()"
        elif frame is None and before.op not in ("begin", "end", "settle", "exit"):
            text = "runs library code"
        elif before.op in ("line", "access") and frame is not None:
            text = f"runs {frame.source}"
        else:
            text = f"{_VERBS.get(before.op, before.op)} {before.target}".strip()
        if steps[-1].expired and before.op != "sleep":
            text += " (timed out)"
        text = one_line(text, 120)
        for note in notes:
            text += f"; {one_line(note.text, 80)}"
            if note.file:
                self._seen[note.file].add(note.line)
        after = steps[-1].threads[before.index]
        if after.state == "blocked":
            text += (
                f", then waits for {one_line(after.target, 60)}" if after.target else ", then waits"
            )
        at = f" ({self._label(frame.file)}:{frame.line})" if frame else ""
        cuts_in = any(step.preempts for step in steps)
        sentence = f"{name}{at}{' cuts in' * cuts_in}: {text}"
        return Caption(before.index, text, sentence, marked=cuts_in, alarming=bool(notes))

    def lane(self, thread: ThreadState, wait: ThreadWait | None) -> Lane:
        holds = tuple(one_line(name, 60) for name in thread.holds)
        if thread.state == "finished":
            return Lane("done", "finished", holds=holds)
        frame = wait.calls[-1].frame if wait and wait.calls else self.place(thread).frame
        if wait is not None:
            status, doing = ("idle", "idle") if wait.idle else ("waiting", f"waits {wait.what}")
        elif thread.state == "runnable":
            status, doing = "ready", "raised" if thread.op == "raise" else "ready"
        elif thread.op == "sleep":
            status, doing = "idle", "asleep"
        else:
            status, doing = "waiting", f"waits for {thread.target}" if thread.target else "waits"
        on = wait.on if wait else thread.waits_for
        queued = wait is not None and wait.queued and thread.index in on
        lane = Lane(
            status, one_line(doing, 120), waits=() if queued else on, queued=queued, holds=holds
        )
        if frame is None:
            return lane
        self._seen[frame.file].add(frame.line)
        code = one_line(frame.source, 120) or one_line(frame.function, 120)
        return lane._replace(file=self._label(frame.file), line=frame.line, code=code)

    def _label(self, file: str) -> str:
        """The file's name, without its folder unless another file has that name."""
        if file not in self._labels:
            name = one_line(os.path.basename(file))
            self._labels[file] = one_line(file) if name in self._labels.values() else name
        return self._labels[file]

    def excerpts(self, trace: Trace) -> tuple[list[dict[str, object]], int]:
        """The source around each place seen, and how many stretches of it are left out.

        Where the threads stand at the end comes first, with where they took their locks.
        """
        ends = [frame for thread in _at_the_end(trace) if (frame := self.place(thread).frame)]
        for wait in trace.hang.waits if trace.hang else ():
            frames = [frame for _, frame in wait.holds] + [call.frame for call in wait.calls[-1:]]
            ends += [frame for frame in frames if frame.line in self._seen[frame.file]]
        final: list[dict[str, object]] = []
        earlier: list[dict[str, object]] = []
        for file, numbers in self._seen.items():
            lines = linecache.getlines(file)
            for low, high in _stretches(number for number in numbers if 0 < number <= len(lines)):
                first = max(1, low - _CONTEXT)
                shown = lines[first - 1 : high + _CONTEXT]
                at_end = any(end.file == file and low <= end.line <= high for end in ends)
                (final if at_end else earlier).append(
                    {
                        "file": self._label(file),
                        "first": first,
                        "lines": [one_line(line.rstrip(), 160) for line in shown],
                    }
                )
        room = max(0, _MAX_EXCERPTS - len(final))
        return final + earlier[:room], len(earlier[room:])


def _stretches(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each run of line numbers that lie close together."""
    found: list[tuple[int, int]] = []
    for number in sorted(numbers):
        low, high = found[-1] if found else (0, 0)
        if found and number - high <= 5 * _CONTEXT and number - low < _MAX_EXCERPT_LINES:
            found[-1] = low, number
        else:
            found.append((number, number))
    return found


def _at_the_end(trace: Trace) -> list[ThreadState]:
    """The threads as the run ended. One that raised stands where it did so."""
    threads = list(trace.threads)
    if trace.error is not None:
        threads[trace.last] = replace(
            threads[trace.last], state="runnable", op="raise", frames=trace.raised_at
        )
    return threads


def record_run(result: Result) -> Recording:
    """The run in `result`, which must have one, as the viewer's data."""
    trace = result._trace
    assert trace is not None
    notes = {
        id(trace.steps[at]): each
        for at, each in notes_by_step(result).items()
        if at in range(len(trace.steps))
    }
    reader = _TraceReader(trace)
    names = [one_line(thread.name, 60) for thread in trace.threads]
    moves = [list(steps) for _, steps in groupby(trace.steps, reader.same_move)]
    skipped = max(0, len(moves) - min(_MAX_STEPS, max(1, _MAX_CELLS // len(names))))
    opening = f"The first {skipped:,} steps are left out." if skipped else "The program starts."
    recording = Recording(names, opening, "Preemption", skipped=skipped)

    def add_state(threads: Sequence[ThreadState], waits: Sequence[ThreadWait] = ()) -> None:
        wait_of = {wait.thread: wait for wait in waits}
        lanes = [reader.lane(thread, wait_of.get(thread.index)) for thread in threads]
        lanes += [Lane("absent", "not started")] * (len(names) - len(lanes))
        recording.states.append({"lanes": [recording.lanes[lane] for lane in lanes]})

    if moves:
        add_state(moves[skipped - 1][-1].threads if skipped else [trace.steps[0].before])
    for steps in moves[skipped:]:
        noted = [note for step in steps for note in notes.get(id(step), ())]
        event = reader.event(steps, names[steps[0].thread], noted)
        recording.path.append((recording.events[event], len(recording.states)))
        if steps is not moves[-1]:
            add_state(steps[-1].threads)
    add_state(_at_the_end(trace), trace.hang.waits if trace.hang else ())

    if trace.hang is not None:
        summary = f"Deadlock: {trace.hang.summary}."
    elif trace.error is not None:
        summary = f"{names[trace.last]} raised {type(trace.error).__name__}."
    else:
        summary = "Finished." if trace.outcome == "finished" else "The run was stopped here."
    summary = one_line(f"{summary} {contested(result)}".strip(), 900)
    recording.states[-1].update(outcome=trace.outcome, summary=summary)
    recording.sources, recording.omitted = reader.excerpts(trace)
    return recording
