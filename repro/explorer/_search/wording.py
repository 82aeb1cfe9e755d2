"""The sentences of a result: what was covered, what was assumed, why a search stopped."""

import traceback

from repro._support import counted
from repro.explorer._record import Trace
from repro.explorer._runtime import MAX_STEPS, POLL, SLICE, Run
from repro.explorer._search.progress import Progress
from repro.explorer._search.session import Session
from repro.explorer._search.strategies import MAX_UNFAIR

DRIFT = (
    "the program behaves differently on the same schedule. Make all its state inside the function, "
    "and keep out random numbers, outside input and the order of sets."
)
FOREIGN = (
    "the program uses a pool or a thread outside the explorer's control. "
    "Start every thread and pool inside the function."
)


def exhausted(search: Progress) -> str:
    bound = search.settings.preemptions
    within = (
        "any number of preemptions" if bound is None else f"up to {counted(bound, 'preemption')}"
    )
    return f"every schedule with {within} finished ({search.schedules:,} run)"


def unfinished(search: Progress) -> str:
    settings = search.settings
    ran = counted(search.schedules, "schedule")
    if search.systematic is None:
        stopped = "interrupted: " if search.interrupted else ""
        return (
            f"{stopped}no hang or failure in a sample of {ran} ({settings.strategy}, seed "
            f"{settings.seed}), which proves nothing about the rest"
        )
    if search.interrupted:
        why = "interrupted"
    elif search.schedules == settings.max_schedules:
        why = "the budget of schedules ran out"
    else:
        why = "the budget of time or memory ran out"
    covered = search.systematic.covered
    if covered < 0:
        extent = "not even those without a preemption are all covered"
    else:
        extent = f"all with up to {counted(covered, 'preemption')} are covered"
    bound = "all" if settings.preemptions is None else settings.preemptions
    return f"{why} after {ran} with no hang or failure; {extent} (the bound was {bound})"


def found(trace: Trace) -> str:
    if trace.hang is not None:
        return ": ".join(filter(None, (trace.hang.kind, trace.hang.summary)))
    return f"{trace.threads[trace.last].name} raised {_exception(trace.error)}"


def once(run: Run) -> str:
    what = "deadlocked" if run.error is None else f"raised {_exception(run.error)}"
    return f"One run {what}, and did not do the same again."


def _exception(error: BaseException | None) -> str:
    assert error is not None
    lines = traceback.format_exception_only(error)
    return next((line for line in lines if not line.startswith(" ")), "").partition("\n")[0]


def out_of_control(run: Run) -> str:
    name = run.current.thread_object.name
    if run.outcome == "endless":
        waiting = [a.thread_object.name for a in run.threads if a.index in run.blocked_at_end]
        return (
            f"one schedule had not ended after {MAX_STEPS:,} steps: {name} may spin or poll for "
            f"ever{run.place}" + (f", while {', '.join(waiting)} cannot run" if waiting else "")
        )
    if run.outcome == "spinning":
        return (
            f"{name} spins{run.place}, or computes for long, and reaches no lock operation. "
            "If it waits for another thread's write, preempt between the lines of that module."
        )
    if run.outcome == "blocked":
        return (
            f"{name} is blocked outside the explorer's control{run.place}: on input, on another "
            "process, or on a lock or thread that was made before the search"
        )
    return FOREIGN if run.outcome == "foreign" else DRIFT


def abandoned(threads: int) -> str:
    return f" ({counted(threads, 'thread')} could not be stopped)" if threads else ""


def assumptions(search: Progress, session: Session) -> tuple[str, ...]:
    settings = search.settings
    if session.tracer is None:
        notes = [
            "Threads switch only at operations on locks, queues, threads and the clock. A race on "
            "data that no lock guards can be missed: preempt between lines to look for one."
        ]
    elif session.tracer.used:
        grain = "instructions" if session.instructions else "lines"
        notes = [
            "Threads switch only at operations on locks, queues, threads and the clock, and "
            f"between the {grain} of the chosen modules."
        ]
    else:
        notes = ["No code of the chosen modules ran, so threads switched only at lock operations."]
    if search.schedules and not search.threaded:
        notes.append("The program is meant to start no thread: it started none.")
    notes += session.control.assumptions()
    pruning = search.systematic.pruning if search.systematic else "off"
    if pruning == "checked" and search.systematic and search.systematic.pruned:
        notes.append(
            "A schedule was pruned where it reached the same state as another: the same steps on "
            "each lock, and equal data. Not compared: files, the globals of standard and installed "
            "modules, and what an unfinished loop or built-in function holds."
        )
    elif pruning == "trusted":
        notes.append(
            "Schedules that only reorder operations on different locks were pruned. That is sound "
            "only if threads touch shared data under a common lock and nowhere else."
            + ("" if settings.prune else " Random reorderings showed no sign that they do not.")
        )
    if search.timed and not settings.early_timeouts:
        notes.append("A sleep or a timeout ends only when no thread can run.")
    elif search.timed and search.systematic is not None:
        notes.append(
            "A sleep or a timeout that ends while another thread could run "
            + (
                f"happens at most {MAX_UNFAIR} times in a schedule."
                if settings.preemptions is None
                else "counts as a preemption."
            )
        )
    if search.gave_way:
        notes.append(
            f"Scheduling is fair: a thread lets the others run after {SLICE // POLL} polls in "
            f"vain or {SLICE:,} steps in a row, and sleeps and timeouts end in time although "
            "other threads stay busy."
        )
    return tuple(notes)
