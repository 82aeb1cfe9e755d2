"""Live progress, on standard error."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from repro._support import printable
from stress._campaign.report import text
from stress._campaign.results import CampaignResult

# Seconds between redrawings, and between lines in a log, where nothing can be redrawn.
_TERMINAL_GAP, _LOG_GAP = 0.1, 10.0


@contextlib.contextmanager
def progress(console: Console, planned: int | None) -> Iterator[Callable[[CampaignResult], None]]:
    """Gives a function to call whenever a campaign may have changed: it draws only now and then."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task: TaskID = bar.add_task("starting", total=planned)
    live = console.is_interactive
    drawn = time.monotonic()

    def show(campaign: CampaignResult) -> None:
        nonlocal drawn
        if time.monotonic() - drawn < (_TERMINAL_GAP if live else _LOG_GAP):
            return
        drawn = time.monotonic()
        runs = f"{campaign.runs:,}" + ("" if planned is None else f"/{planned:,}")
        name = printable(campaign.settings.get("runtime", "exec"))
        line = f"{name}: {runs} runs, {text.counts(campaign)}"
        with contextlib.suppress(OSError):  # The terminal has gone; the reports are still wanted.
            if live:
                bar.update(task, description=line, completed=campaign.runs, refresh=True)
            else:
                console.file.write(line + "\n")
                console.file.flush()

    if live:
        bar.start()
    try:
        yield show
    finally:
        if live:
            with contextlib.suppress(OSError):
                bar.stop()
