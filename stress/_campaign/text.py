"""A report in words."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from repro._support import counted
from stress._campaign.output import printable
from stress._campaign.rate import interval
from stress._campaign.results import Group, Report, Tally

_GROUPS_SHOWN = 5
_SEEDS_SHOWN = 8
_LINES_SHOWN = 20


def counts(tally: Tally) -> str:
    return f"{counted(tally.hangs, 'hang')}, {counted(tally.failures, 'failure')}"


def _percent(rate: float) -> str:
    """Three digits, never an exponent, and 100% only when it is."""
    if 0.999 < rate < 1:
        return f"{min(rate, 0.999999):.4%}"
    digits = max(0, 2 - int(f"{rate * 100:.2e}".partition("e")[2]))
    return f"{rate:.{digits}%}" if rate else "0%"


def _rate(tally: Tally) -> tuple[str, str]:
    low, high = interval(tally.hangs, tally.runs)
    rate = _percent(tally.hangs / tally.runs) if tally.runs else "unknown"
    return rate, f"{_percent(low)} to {_percent(high)}"


def rate_sentence(tally: Tally) -> str:
    return "Hang rate {} (95% interval: {}).".format(*_rate(tally))


def headline(group: Group) -> str:
    seeds = ", ".join(map(str, group.seeds[:_SEEDS_SHOWN]))
    seeds += ", ..." if group.count > _SEEDS_SHOWN else ""
    plural = "" if group.count == 1 else "s"
    return f"{counted(group.count, group.kind)}: {group.summary}; seed{plural} {seeds}"


def details(group: Group) -> str:
    lines = [group.detail.rstrip(), ""] if group.detail else []
    lines.append(f"Repeat: {group.repeat}")
    if group.evidence:
        more = len(group.evidence) - 1
        lines.append(f"Evidence: {min(group.evidence)}{f' and {more} more' if more else ''}")
    return "\n".join(lines)


def show_groups(tally: Tally, console: Console, label: str = "") -> None:
    for group in tally.groups[:_GROUPS_SHOWN]:
        console.print(Text(printable(label + headline(group)), "bold red"))
        body = details(group)
        if last := group.output.rstrip().split("\n")[-_LINES_SHOWN:] if group.output else None:
            body += "\nIts output ended with:\n" + "\n".join(f"| {line[-500:]}" for line in last)
        console.print(textwrap.indent(printable(body), "  ") + "\n")
    if (hidden := len(tally.groups) - _GROUPS_SHOWN) > 0:
        console.print(f"{counted(hidden, 'more group')}: --json and --report list them all.\n")


def show_report(report: Report, console: Console) -> None:
    several = len(report.campaigns) > 1
    for tally in report.campaigns:
        show_groups(tally, console, f"{tally.title}: " if several else "")
    if several:
        console.print(_table(report))
    else:
        (tally,) = report.campaigns
        runs = f"{counted(tally.runs, 'run')} in {tally.seconds:.1f} s"
        style = "bold" if tally.groups or report.stopped else "bold green"
        console.print(Text(printable(f"{tally.title}: {runs}, {counts(tally)}"), style))
        if tally.runs:
            console.print(rate_sentence(tally))
    if any(tally.runs and not tally.hangs for tally in report.campaigns):
        console.print("Zero hangs gives an upper bound on the rate, not a proof.")
    if report.stopped == "hang":
        console.print("Stopped at the first hang, so the rate is only a rough guide.")
    elif report.stopped:
        console.print(printable(f"Stopped early by {report.stopped}: these are the runs so far."))


def _table(report: Report) -> Table:
    table = Table("runtime", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for heading in ("runs", "hangs", "failures", "hang rate", "95% interval", "runs/s"):
        table.add_column(heading, justify="right", overflow="fold")
    for tally in report.campaigns:
        numbers = (f"{number:,}" for number in (tally.runs, tally.hangs, tally.failures))
        speed = f"{tally.runs / tally.seconds:,.0f}" if tally.seconds else ""
        title = Text(printable(tally.title))
        table.add_row(title, *numbers, *_rate(tally), speed, style="red" if tally.groups else None)
    return table
