"""The part of a report that names the contested variables, and the lines that contest them."""

import ast
import linecache
import os
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from repro._support import printable
from repro.explorer._access import Access, Conflict, Site
from repro.explorer._record import Trace
from repro.explorer._report.layout import WIDTH, fit

_MAX_SHOWN = 3
_NAME_FIRST = ("next", "getattr", "setattr", "hasattr", "delattr")


class Race(NamedTuple):
    """A conflict that a report shows."""

    variable: str
    first: Access
    second: Access


def telling_races(
    conflicts: Sequence[Conflict], trace: Trace, points: Set[int]
) -> tuple[Race, ...]:
    """The few races that best explain how the run ended.

    First come those of the access before which a thread was preempted, then any between a
    preempted thread and what others did while it stood still. If there is none, a failure is most
    likely due to the latest.
    """
    pauses = list(_pauses(trace))

    def spans_a_pause(conflict: Conflict) -> bool:
        return any(
            mine.thread == thread and begin < other.steps <= end
            for mine, other in (conflict, conflict[::-1])
            for thread, begin, end in pauses
        )

    def ends_a_pause(conflict: Conflict) -> bool:
        second = conflict.second
        resumes = any((second.thread, second.steps) == (who, end + 1) for who, _, end in pauses)
        return resumes and second.site.tag in points

    spanning = list(filter(spans_a_pause, conflicts))
    chosen = list(filter(ends_a_pause, spanning)) or spanning
    if not chosen and trace.error is not None:
        chosen = list(conflicts[-1:])
    races: dict[str, Race] = {}
    # For each variable the latest race, and one between two different lines if there is one.
    chosen.reverse()
    for first, second in sorted(chosen, key=_is_on_one_line):
        variable = _variable(second.site if second.writes else first.site)
        races.setdefault(variable, Race(variable, first, second))
    latest = sorted(races.values(), key=lambda race: (race.second.steps, race.second.number))
    return tuple(latest[-_MAX_SHOWN:])


def _is_on_one_line(conflict: Conflict) -> bool:
    return line_at(conflict.first.site) == line_at(conflict.second.site)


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


def line_at(site: Site) -> str:
    source = linecache.getline(site.file, site.position.lineno or 0).strip()
    return printable(f"{os.path.basename(site.file)}:{site.position.lineno}  {source}".rstrip())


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
    return lines
