"""The part of a report that names the contested variables, and the lines that contest them."""

import ast
import linecache
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from repro._support import printable
from repro.explorer._access import Access, Conflict, Site
from repro.explorer._record import Trace
from repro.explorer._report.layout import WIDTH, fit, short_name

_MAX_SHOWN = 3
_NAME_FIRST = ("next", "getattr", "setattr", "hasattr", "delattr")


class Race(NamedTuple):
    """A conflict that a report shows."""

    variable: str
    first: Access
    second: Access


def telling_races(conflicts: Sequence[Conflict], trace: Trace) -> tuple[Race, ...]:
    """For each preemption, the race that best explains it. `conflicts` are in order of time.

    A failure that takes no preemption, or none with a race, is most likely due to the latest race.
    """
    found = (_race_across(conflicts, *pause) for pause in _pauses(trace))
    chosen = [conflict for conflict in found if conflict is not None]
    if not chosen and trace.error is not None:
        chosen = sorted(conflicts, key=_is_read)[-1:]
    races = {
        frozenset((first.site, second.site)): Race(_variable(_writer(first, second)), first, second)
        for first, second in chosen
    }
    return tuple(races.values())[:_MAX_SHOWN]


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


def _line(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return printable(f"{short_name(file)}:{line}  {source}".rstrip())


def line_at(site: Site) -> str:
    return _line(site.file, site.position.lineno or 0)


def verb(access: Access) -> str:
    return "writes" if access.writes else "reads"


def contested_data(races: Sequence[Race], trace: Trace) -> list[str]:
    lines = ["", "Contested, with nothing to order the threads:"] if races else []
    for race in races:
        lines.append(fit(f"  {race.variable}", WIDTH))
        for access in (race.first, race.second):
            name = printable(trace.threads[access.thread].name)
            does = (
                verb(access)
                if access.steps <= len(trace.steps)
                else f"is about to {verb(access)[:-1]}"
            )
            lines.append(fit(f"    {name} {does} it in {printable(access.site.function)}", WIDTH))
            lines.append(fit(f"      {line_at(access.site)}", WIDTH))
            if access.caller is not None:
                lines.append(fit(f"      called from {_line(*access.caller)}", WIDTH))
    return lines
