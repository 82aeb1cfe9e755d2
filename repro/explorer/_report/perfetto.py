"""A trace in Chrome's trace event format, which ui.perfetto.dev opens.

The horizontal axis counts steps, each a millisecond wide. The virtual clock is in their details.
"""

import itertools
from collections.abc import Iterator

from repro.explorer._record import ThreadState, Trace
from repro.explorer._report.layout import place

_STEP = 1000  # microseconds

Event = dict[str, object]


def chrome_trace(trace: Trace) -> dict[str, object]:
    return {
        "traceEvents": list(_events(trace)),
        "displayTimeUnit": "ms",
        "otherData": {"schedule": trace.schedule, "outcome": trace.outcome},
    }


def _events(trace: Trace) -> Iterator[Event]:
    for thread in trace.threads:
        yield _event("M", "thread_name", thread.index, 0, {"name": thread.name})
        yield _event("M", "thread_sort_index", thread.index, 0, {"sort_index": thread.index})
    for number, step in enumerate(trace.steps):
        details = {**_details(step.before), "clock": step.time, "preempts": step.preempts}
        name = f"{step.before.op} {step.before.target}".rstrip()
        yield _event("X", name, step.thread, number, details) | {"dur": _STEP, "cat": "step"}
    for thread in trace.threads:
        yield from _waiting(trace, thread.index)
    end = len(trace.steps)
    for wait in trace.hang.waits if trace.hang else ():
        details = _details(trace.threads[wait.thread])
        event = _event("X", f"waits {wait.what}", wait.thread, end, details)
        yield event | {"dur": 5 * _STEP, "cat": "deadlock"}
    if trace.outcome != "finished":
        yield _event("i", trace.outcome, trace.last, end, {}) | {"s": "g"}


def _waiting(trace: Trace, index: int) -> Iterator[Event]:
    """A slice for each stretch of other threads' steps during which this one could not run."""

    def state_during(number: int) -> ThreadState | None:
        threads = trace.steps[number - 1].threads
        if index < len(threads) and trace.steps[number].thread != index:
            return threads[index] if threads[index].state in ("blocked", "timed") else None
        return None

    for state, stretch in itertools.groupby(range(1, len(trace.steps)), state_during):
        if state is not None:
            numbers = list(stretch)
            name = f"blocked: {state.op} {state.target}".rstrip()
            event = _event("X", name, index, numbers[0], _details(state))
            yield event | {"dur": len(numbers) * _STEP, "cat": "blocked"}


def _details(state: ThreadState) -> Event:
    stack = [f"{frame.function} ({frame.file}:{frame.line})" for frame in state.frames]
    return {"source": place(state), "stack": stack}


def _event(phase: str, name: str, thread: int, step: int, details: Event) -> Event:
    return dict(ph=phase, name=name, pid=1, tid=thread + 1, ts=step * _STEP, args=details)  # noqa: C408
