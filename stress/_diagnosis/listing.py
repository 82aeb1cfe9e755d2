"""The list of threads in a report: what each waits for, who holds it, and at which lines."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from stress._diagnosis.analysis import AnyOf, DumpedProcess, HangAnalysis, awaited, names
from stress._diagnosis.model import DumpFrame
from stress._diagnosis.status import State, ThreadStatus

_MAX_LINES = 30  # of threads, for each process
_MAX_CALLERS = 6
_DOING = {  # one thread, and several
    State.RUNNING: ("runs", "run"),
    State.SLEEPING: ("sleeps", "sleep"),
    State.IO: ("waits for I/O", "wait for I/O"),
    State.CHILD: ("waits for another process", "wait for another process"),
    State.LOOP: ("runs an idle event loop", "run idle event loops"),
    State.IDLE: ("is idle", "are idle"),
    State.WAITING: ("waits", "wait"),
    State.UNKNOWN: ("stands", "stand"),
}


def thread_lines(
    process: DumpedProcess, analysis: HangAnalysis, culprits: Collection[ThreadStatus]
) -> list[str]:
    """A line for each group of threads that do the same, the culprits first."""
    groups = defaultdict(list)
    for s in sorted(process.statuses, key=lambda s: (s not in culprits, not s.awaits)):
        rest = f" {'at' if s.site.file else 'in'} {_place(s.site)}" if s.site else ""
        if s.awaits:
            rest += f" for {waits_for(s, analysis)}" + (", with a timeout" if s.timed else "")
        callers = process.user_frames(s)[1:_MAX_CALLERS] if s in culprits else []
        state = State.WAITING if s.awaits else s.state
        groups[state, rest, tuple(map(_place, callers))].append(s)
    lines = []
    for (state, rest, places), group in list(groups.items())[:_MAX_LINES]:
        lines.append(f"{names(group)} {_DOING[state][len(group) > 1]}{rest}")
        lines += (f"    called from {place}" for place in places)
    if len(groups) > _MAX_LINES:
        lines.append(f"... and {len(groups) - _MAX_LINES} more lines; --json has them all")
    return lines


def waits_for(s: ThreadStatus, analysis: HangAnalysis) -> str:
    """What a thread waits for, and with whom that is, as far as it is known."""
    thing, wait = awaited(s), analysis.waits.get(s)
    if wait is None:
        return thing
    threads = sorted((t for t in wait.known if isinstance(t, ThreadStatus)), key=lambda t: t.name)
    match = wait.match
    if match and match.wanted and s.awaits in ("lock", "import"):
        thing = f"{thing} (`{match.wanted.use.name}`)"
    if match and match.holdings:
        lock = match.holdings[0].lock
        since = f" since {lock.frame.file}:{lock.use.line}" if lock.use.line else ""
        holders = "itself" if threads == [s] else names(threads)
        return f"{thing}, {'held' if match.exact else 'probably held'} by {holders}{since}"
    if not wait.seen:
        return thing
    if s.awaits == "thread":
        return thing.replace("a thread", names(threads))
    parts = [
        "queued in " + ("the waiter's own pool" if s in node.members else node.pool.label)
        for node in wait.known
        if isinstance(node, AnyOf) and node.pool
    ]
    if threads and (s.thread.wait or s.awaits == "lock"):
        parts.append(f"{'held by' if s.awaits == 'lock' else 'running on'} {names(threads)}")
    return f"{thing}, {' and '.join(parts)}" if parts else thing


def lines_of(
    culprits: Collection[ThreadStatus], analysis: HangAnalysis
) -> Iterator[tuple[str, int | None]]:
    """The user's lines that take part in a hang: those that wait or hold, and their callers."""

    def frames(s: ThreadStatus) -> list[DumpFrame]:
        return analysis.process_of[s].user_frames(s)

    stacks = list(map(frames, culprits))
    if not any(stacks) or len({analysis.process_of[s] for s in culprits}) < len(analysis.processes):
        # The line that the user looks for may be in the process that waits for these.
        others = analysis.waiting_for(culprits)
        stacks += (frames(s)[:1] for s in analysis.process_of if s in others)
    for depth in range(_MAX_CALLERS):
        yield from ((stack[depth].file, stack[depth].line) for stack in stacks if stack[depth:])
    for s in culprits:
        match = wait.match if (wait := analysis.waits.get(s)) else None
        for holder, (use, frame) in match.holdings if match else ():
            if frame in frames(holder):
                yield from [(frame.file, use.line), (frame.file, frame.line)]


def _place(frame: DumpFrame) -> str:
    line = f"{frame.file}:{frame.line}" if frame.line else frame.file
    return f"{line} in {frame.function}" if line else frame.function
