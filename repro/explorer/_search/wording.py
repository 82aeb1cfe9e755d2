"""The sentences of a result: what was covered, what was assumed, why a search stopped."""

import traceback

from repro._support import counted
from repro.explorer._access import TOO_LONG
from repro.explorer._record import Trace
from repro.explorer._report import Result
from repro.explorer._runtime import FINALIZERS, MAX_STEPS, POLL, SLICE, Op, Run, unpack
from repro.explorer._search.progress import Progress
from repro.explorer._search.session import Session
from repro.explorer._search.strategies import MAX_UNFAIR

DRIFT = "the program behaves differently on the same schedule"
_DOES = {
    Op.BEGIN: "begin",
    Op.START: "start a thread",
    Op.END: "end",
    Op.JOIN: "join a thread",
    Op.ACQUIRE: "acquire a lock",
    Op.TRY: "try a lock",
    Op.RELEASE: "release a lock",
    Op.PEEK: "look at a lock, queue or thread",
    Op.WAIT: "return from a wait",
    Op.PUT: "put on a queue",
    Op.GET: "get from a queue",
    Op.SLEEP: "sleep",
    Op.LINE: "run a line",
    Op.ACCESS: "access a contested variable",
    Op.SETTLE: "return",
    Op.EXIT: "exit",
    Op.EXTERNAL: "act on something outside the program",
}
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
    covered = search.systematic.covered - search.outdated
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
            "If it waits for another thread's write, with races off, preempt "
            "between the lines of that module."
        )
    if run.outcome == "blocked":
        return (
            f"{name} is blocked outside the explorer's control{run.place}: on input, on another "
            "process, or on a lock or thread that was made before the search"
        )
    return FOREIGN if run.outcome == "foreign" else drift(run)


def drift(run: Run) -> str:
    """How `run` parted from the earlier run whose steps it was to repeat."""
    thread, name = run.current, run.current.thread_object.name
    if run.error is not None:
        now = f"{name} raises {_exception(run.error)}"
    elif run.outcome == "deadlock":
        now = "no thread can run"
    elif thread.left or thread not in run.live:
        now = f"{name} has ended"
    else:
        waits = "waits" if thread.index in run.blocked_at_end else "is about"
        now = f"{name} {waits} to {_DOES[thread.op]}{run.place}"
    before = ""
    if run.steps < len(run.expect):
        due = unpack(run.expect[run.steps])
        who = (
            run.threads[due.thread].thread_object.name
            if due.thread < len(run.threads)
            else "a further thread"
        )
        same = (due.thread, due.op) == (thread.index, thread.op) and " is about " in now
        before = f", where before {who} went on to {_DOES[due.op]}" + " (a different one)" * same
    return (
        f"{DRIFT}, from step {run.steps} on: {now}{before}. Make all its state inside the "
        "function, and keep out random numbers, outside input and the order of sets."
    )


def unwatched(error: Exception) -> str:
    return (
        "no hang or failure, but the explorer could not watch all that threads read and write, "
        f"which is no fault of the program's ({_exception(error)}). Turn races off to search "
        "without that."
    )


def beyond_bound(result: Result) -> str:
    return (
        f"The bound is high enough. It may not be: with more preemptions, {result.reason}. "
        f"Replay {result.schedule} to see it."
    )


def abandoned(threads: int) -> str:
    return f" ({counted(threads, 'thread')} could not be stopped)" if threads else ""


def _switches(session: Session, races: bool) -> str:
    lines = session.monitor.lines
    text = "Threads switch only at operations on locks, queues, threads and the clock"
    if lines is not None and lines.used:
        grain = "instructions" if lines.instructions else "lines"
        text += f", and between the {grain} of the chosen modules"
    if races:
        findings = session.monitor.findings
        points = len(findings.points - findings.collection_points)
        text += (
            f", and where they contest data ({counted(points, 'place') if points else 'nowhere'}). "
            "Built-in code is never split. Not watched: what an extension module or the "
            "interpreter keeps to itself, and the insides of logging, taskgroup and the standard "
            "library's synchronization code."
        )
    elif lines is None:
        text += ". A race on data that no lock guards can be missed: turn races on to look for one."
    else:
        text += "."
    return text if lines is None or lines.used else f"No code of the chosen modules ran. {text}"


def assumptions(search: Progress, session: Session, races: bool) -> tuple[str, ...]:
    settings = search.settings
    notes = [_switches(session, races)]
    if search.schedules and not search.threaded:
        notes.append("The program is meant to start no thread: it started none.")
    notes += session.control.assumptions(settings.early_timeouts)
    if session.monitor.findings.collection_points:
        notes.append("It may also run before a thread uses what a finalizer touches.")
    elif FINALIZERS in session.watched:
        why = "the program is too long" if TOO_LONG in session.watched else "data is not watched"
        notes.append(f"No finalizer disturbs its own thread. That was not tried, as {why}.")
    pruning = search.systematic.pruning if search.systematic else "off"
    if pruning == "predicted" and settings.prune:
        notes.append(
            "Schedules that only reorder operations on different locks were pruned. That is sound "
            "only if threads touch shared data under a common lock and nowhere else."
        )
    elif search.systematic is not None and search.systematic.pruned:
        notes.append(
            "A schedule was pruned where it differed from another only in the order of steps that "
            "touch no common lock or variable. The order of output and of log lines does not count."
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
