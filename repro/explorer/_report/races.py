"""The part of a report that names the contested variables, and the lines that contest them."""

import ast
import linecache
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from repro._support import printable
from repro.explorer._access import Access, Conflict, Site
from repro.explorer._record import Trace
from repro.explorer._report.layout import WIDTH, fit, short_name

_MAX_SHOWN = 3
_NAME_FIRST = ("next", "getattr", "setattr", "hasattr", "delattr")


class RacingAccess(NamedTuple):
    """One side of a race, as plain data."""

    thread: int
    number: int  # among its thread's accesses
    steps: int  # that the run had taken; one more than it ever took if the access was only due
    verb: Literal["read", "write"]
    function: str
    file: str
    line: int
    shown: str  # that line, with its file and source
    called_from: str | None  # the program's line, if this one is the standard library's


class Race(NamedTuple):
    """A conflict that a report shows."""

    variable: str
    accesses: tuple[RacingAccess, ...]  # the two, in order


def telling_races(conflicts: Sequence[Conflict], trace: Trace) -> tuple[Race, ...]:
    """For each preemption, the race that best explains it. `conflicts` are in order of time.

    A failure that takes no preemption, or none with a race, is most likely due to the latest race.
    """
    found = (_race_across(conflicts, *pause) for pause in _pauses(trace))
    chosen = [conflict for conflict in found if conflict is not None]
    if not chosen and trace.error is not None:
        chosen = sorted(conflicts, key=_is_read)[-1:]
    distinct = {frozenset(access.site for access in conflict): conflict for conflict in chosen}
    return tuple(
        Race(_variable(_writer(*conflict)), tuple(map(_described, conflict)))
        for conflict in list(distinct.values())[:_MAX_SHOWN]
    )


def _described(access: Access) -> RacingAccess:
    return RacingAccess(
        access.thread,
        access.number,
        access.steps,
        "write" if access.writes else "read",
        printable(access.site.function),
        access.site.file,
        access.site.position.lineno or 0,
        shown_line(access.site.file, access.site.position.lineno or 0),
        access.caller and shown_line(*access.caller),
    )


def _writer(*accesses: Access) -> Site:
    """The site that best names the variable: a write, and an instruction rather than an entry."""
    return max(accesses[::-1], key=lambda each: (each.site.effect is not None, each.writes)).site


def _is_read(conflict: Conflict) -> bool:
    """Two writes matter only if something reads the result, so they tell less."""
    return not (conflict.first.writes and conflict.second.writes)


def _race_across(
    conflicts: Sequence[Conflict], thread: int, begin: int, end: int
) -> Conflict | None:
    """Between `thread`, and what the others did while it stood still from step `begin` to `end`.

    Shrinking has made the pause as late as it can be, so the closer to it the better: the first
    access after it, or else the last before it.
    """
    after = [c for c in conflicts if c.second.thread == thread and begin < c.first.steps <= end]
    before = [c for c in conflicts if c.first.thread == thread and begin < c.second.steps <= end]
    before.sort(key=lambda conflict: -conflict.first.number)
    # A thread that is preempted at a lock has decided on something before it got there.
    near = [c for c in after if c.second.steps == end + 1] + before + after
    return max(near, key=_is_read, default=None)


def _pauses(trace: Trace) -> Iterator[tuple[int, int, int]]:
    """Each preempted thread, with the step that it lost and the one at which it went on."""
    order = [step.thread for step in trace.steps]
    for number, step in enumerate(trace.steps):
        if step.preempts and number:
            thread = order[number - 1]
            resumes = order.index(thread, number) if thread in order[number:] else len(order)
            yield thread, number, resumes


def _variable(site: Site) -> str:
    """What the source calls the data that the instruction at `site` writes."""
    line, last, begin, end = site.position
    source = linecache.getline(site.file, line or 0).encode()[begin : end if last == line else None]
    text = source.decode(errors="replace").strip()
    try:
        match ast.parse(text).body:
            case [ast.Expr(ast.Call(ast.Name(name), [first, *_]))] if name in _NAME_FIRST:
                text = ast.unparse(first)
            case [ast.Expr(ast.Call(ast.Attribute(node))) | ast.AugAssign(node) | ast.For(_, node)]:
                text = ast.unparse(node)
    except SyntaxError:
        text = site.name or text
    return printable(text if site.name in text else site.name) or "some data"


def shown_line(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return printable(f"{short_name(file)}:{line}  {source}".rstrip())


def contested_data(races: Sequence[Race], trace: Trace) -> list[str]:
    lines = ["", "Contested, with nothing to order the threads:"] if races else []
    for race in races:
        lines.append(f"  {race.variable}")
        for access in race.accesses:
            name = printable(trace.threads[access.thread].name)
            is_due = access.steps > len(trace.steps)
            does = f"is about to {access.verb}" if is_due else f"{access.verb}s"
            lines += [f"    {name} {does} it in {access.function}", f"      {access.shown}"]
            if access.called_from is not None:
                lines.append(f"      called from {access.called_from}")
    return [fit(line, WIDTH) for line in lines]
