"""The lesson: run everything that it shows, and fill in the page."""

import inspect

from repro._demo import (
    LOCKED_SHAPE,
    PREEMPTIONS,
    SHAPE,
    UNEVEN,
    WORKERS,
    SharedSession,
    find_hang,
    item_name,
    run_timeline,
    thread_name,
)
from repro.explorer import Settings
from repro.lesson import _ordinary
from repro.lesson._locked import record_locked
from repro.lesson._page import page
from repro.lesson._port import record_port
from repro.lesson._result import record_run

_SAMPLE = 50  # the drop-in executor has too many schedules to try them all while a reader waits


def _render_lesson() -> str:
    """The whole page. It takes a few seconds, as every state on it comes from a run."""
    with SharedSession() as session:
        words, data = _record(session)
    return page("lesson", "The loop that waited for itself", words, data)


def _record(session: SharedSession) -> tuple[dict[str, object], object]:
    """The words that lesson.html leaves open, and the data that lesson.js draws."""
    found = find_hang(session)
    ordinary = session.search(_ordinary.hangs, Settings(PREEMPTIONS, timeout=None))
    if ordinary.verdict != "deadlock":
        raise RuntimeError(f"the standard executor did not hang: {ordinary.reason}")
    sample = Settings(strategy="random", max_schedules=_SAMPLE, timeout=None)
    cured = session.search(_ordinary.finishes, sample)
    if cured.verdict != "inconclusive" or cured.schedules != _SAMPLE:
        raise RuntimeError(f"the drop-in executor did not finish: {cured.reason}")
    before, after = (
        inspect.getsource(program).splitlines()[1:]
        for program in (_ordinary.hangs, _ordinary.finishes)
    )
    ((removed, added),) = (pair for pair in zip(before, after, strict=True) if len(set(pair)) > 1)
    recording = record_run(ordinary)
    first = _ordinary.hangs.__code__.co_firstlineno + 1
    recording.sources[0].update(first=first, lines=[line.removeprefix("    ") for line in before])
    words = {
        "workers": WORKERS,
        "parting": found.parting + 1,
        "uneven_outer": UNEVEN[0],
        "uneven_inner": UNEVEN[1],
        "threads": WORKERS + 1,
        "locked_inner": LOCKED_SHAPE[1],
        "removed": removed.strip(),
        "added": added.strip(),
        "cured": f"{cured.schedules:,}",
    }
    data = {
        "items": [
            [item_name((outer,)), [item_name((outer, inner)) for inner in range(SHAPE[1])]]
            for outer in range(SHAPE[0])
        ],
        "port": [
            record_port(session, "buggy", found.moves, found.parting),
            record_port(session, "fixed", found.fixed, found.parting),
        ],
        "timelines": [_timeline(session, "fixed"), _timeline(session, "context")],
        "locked": [record_locked(session, "helping"), record_locked(session, "context")],
        "ordinary": recording.as_json(),
    }
    return words, data


def _timeline(session: SharedSession, runtime: str) -> dict[str, object]:
    run = run_timeline(session, runtime)
    return {
        "name": runtime,
        "about": f"inner loops {run.inner_loops}: {run.ticks} ticks",
        "ticks": run.ticks,
        "threads": [thread_name(thread) for thread in range(WORKERS + 1)],
        "items": [
            {"thread": thread, "start": tick, "loop": path[0], "name": item_name(path)}
            for thread, tick, path in run.slots
        ],
    }
