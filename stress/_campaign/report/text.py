"""A report in words."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from repro._support import counted, printable
from stress._campaign.rate import interval
from stress._campaign.results import CampaignReport, CampaignResult, IncidentGroup

_GROUPS_SHOWN = 5
_SEEDS_SHOWN = 8
_LINES_SHOWN = 20


def counts(campaign: CampaignResult) -> str:
    return f"{counted(campaign.hangs, 'hang')}, {counted(campaign.failures, 'failure')}"


def _percent(rate: float) -> str:
    """Three digits, never an exponent, and 100% only when it is."""
    if 0.999 < rate < 1:
        return f"{min(rate, 0.999999):.4%}"
    digits = max(0, 2 - int(f"{rate * 100:.2e}".partition("e")[2]))
    return f"{rate:.{digits}%}" if rate else "0%"


def _rate(campaign: CampaignResult) -> tuple[str, str]:
    low, high = interval(campaign.hangs, campaign.runs)
    rate = _percent(campaign.hangs / campaign.runs) if campaign.runs else "unknown"
    return rate, f"{_percent(low)} to {_percent(high)}"


def rate_sentence(campaign: CampaignResult) -> str:
    return "Hang rate {} (95% interval: {}).".format(*_rate(campaign))


def headline(group: IncidentGroup) -> str:
    seeds = ", ".join(map(str, group.seeds[:_SEEDS_SHOWN]))
    seeds += ", ..." if group.count > _SEEDS_SHOWN else ""
    plural = "" if group.count == 1 else "s"
    return f"{counted(group.count, group.kind)}: {group.summary}; seed{plural} {seeds}"


def details(group: IncidentGroup) -> str:
    lines = [group.detail.rstrip(), ""] if group.detail else []
    lines.append(f"Repeat: {group.repeat}")
    if group.evidence:
        more = len(group.evidence) - 1
        lines.append(f"Evidence: {min(group.evidence)}{f' and {more} more' if more else ''}")
    return "\n".join(lines)


def show_groups(campaign: CampaignResult, console: Console, label: str = "") -> None:
    for group in campaign.groups[:_GROUPS_SHOWN]:
        console.print(Text(label + printable(headline(group)), "bold red"))
        body = details(group)
        if last := group.output.rstrip().split("\n")[-_LINES_SHOWN:] if group.output else None:
            body += "\nIts output ended with:\n" + "\n".join(f"| {line[-500:]}" for line in last)
        console.print(textwrap.indent(printable(body, keep="\t\n"), "  ") + "\n")
    if (hidden := len(campaign.groups) - _GROUPS_SHOWN) > 0:
        console.print(f"{counted(hidden, 'more group')}: --json and --report list them all.\n")


def show_report(report: CampaignReport, console: Console) -> None:
    several = len(report.campaigns) > 1
    for campaign in report.campaigns:
        show_groups(campaign, console, f"{printable(campaign.title)}: " if several else "")
    if several:
        console.print(_table(report))
    else:
        (campaign,) = report.campaigns
        runs = f"{counted(campaign.runs, 'run')} in {campaign.seconds:.1f} s"
        style = "bold" if campaign.groups or report.stopped else "bold green"
        console.print(Text(printable(f"{campaign.title}: {runs}, {counts(campaign)}"), style))
        if campaign.runs:
            console.print(rate_sentence(campaign))
    if any(campaign.runs and not campaign.hangs for campaign in report.campaigns):
        console.print("Zero hangs gives an upper bound on the rate, not a proof.")
    if report.stopped == "hang":
        console.print("Stopped at the first hang, so the rate is only a rough guide.")
    elif report.stopped:
        why = f"an error ({report.error})" if report.error else report.stopped
        console.print(printable(f"Stopped early by {why}: these are the runs so far."))


def _table(report: CampaignReport) -> Table:
    table = Table("runtime", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for heading in ("runs", "hangs", "failures", "hang rate", "95% interval", "runs/s"):
        table.add_column(heading, justify="right", overflow="fold")
    for campaign in report.campaigns:
        numbers = (f"{number:,}" for number in (campaign.runs, campaign.hangs, campaign.failures))
        speed = f"{campaign.runs / campaign.seconds:,.0f}" if campaign.seconds else ""
        title = Text(printable(campaign.title))
        table.add_row(
            title, *numbers, *_rate(campaign), speed, style="red" if campaign.groups else None
        )
    return table
