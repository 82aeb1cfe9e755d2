"""`taskgroup-stress run`, `exec` and `report`."""

import contextlib
import math
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from repro._catalog import Shape
from repro._commands import RUNTIME, SHAPE, WORKERS, console, json_option, print_json
from repro._support import InputError, printable
from repro._workloads import WORKLOADS
from stress._campaign import (
    CampaignReport,
    CampaignResult,
    CommandPlan,
    EvidenceFolder,
    Jobs,
    Passthrough,
    Plan,
    ReportFiles,
    StopSignals,
    WorkloadPlan,
    check_file,
    connect,
    load_report,
    new_report,
    progress,
    run_campaigns,
    run_locally,
    run_on_cluster,
    show_groups,
    show_report,
)

_PATH = click.Path(path_type=Path, readable=False)


class _Whole(click.IntRange):
    name = "whole number"


def _seconds(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter(f"{value:g} is not a number of seconds above 0")
    return value


_junit_option = click.option("--junit", type=_PATH, metavar="FILE", help="Write JUnit XML.")
_OPTIONS = [
    click.option("--until-hang", is_flag=True, help="Stop at the first hang."),
    click.option(
        "--seed",
        type=_Whole(0, 10**15),
        default=0,
        metavar="K",
        help="The runs have seeds K, K+1, ...  [default: 0]",
    ),
    click.option(
        "--switch-intervals/--no-switch-intervals",
        default=True,
        help="Give each run a seeded GIL switch interval.  [default: on]",
    ),
    click.option(
        "--timeout",
        type=float,
        callback=_seconds,
        metavar="SECONDS",
        help="End a run after this long, even one that is only slow.  [default: never]",
    ),
    click.option("--jobs", type=WORKERS, help="Runs at a time on this machine.  [default: 1]"),
    click.option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler's cluster."),
    click.option(
        "--evidence",
        type=_PATH,
        metavar="DIR",
        help="Where to save each hang's evidence.  [default: a temporary folder]",
    ),
    click.option(
        "--keep-locals", is_flag=True, help="Keep locals' values in evidence, passwords and all."
    ),
    click.option("--report", type=_PATH, metavar="FILE", help="Write the JSON report."),
    _junit_option,
    json_option,
]


def _shared_options(default_runs: int) -> Callable[[Callable[..., int]], Callable[..., int]]:
    about = f"How many runs.  [default: {default_runs}; with --until-hang, no limit]"
    runs = click.option("--runs", type=_Whole(1, 10**12), metavar="N", help=about)

    def decorate(command: Callable[..., int]) -> Callable[..., int]:
        for option in reversed([runs, *_OPTIONS]):
            command = option(command)
        return command

    return decorate


@dataclass(kw_only=True)
class _CampaignOptions:
    runs: int | None
    until_hang: bool
    seed: int
    switch_intervals: bool
    timeout: float | None
    jobs: int | None
    dask: str | None
    evidence: Path | None
    keep_locals: bool
    report: Path | None
    junit: Path | None
    as_json: bool

    def runs_or(self, default: int) -> int | None:
        return self.runs or (None if self.until_hang else default)

    def for_plan(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("switch_intervals", "timeout", "keep_locals")}


@click.command()
@click.option(
    "--runtime",
    "runtimes",
    type=RUNTIME,
    multiple=True,
    default=["buggy"],
    show_default=True,
    help="Repeat it for a side-by-side table.",
)
@click.option("--workers", type=WORKERS, default=2, show_default=True)
@click.option("--shape", type=SHAPE, default="3x2", show_default=True, help="Nested loop sizes.")
@click.option("--workload", type=click.Choice(list(WORKLOADS)), default="shape", show_default=True)
@click.option("--input", "file", metavar="FILE", help="The IR for verify or compile.")
@click.option("--pauses/--no-pauses", default=True, help="Seeded pauses.  [default: on]")
@_shared_options(default_runs=100)
def run(
    runtimes: tuple[str, ...],
    workers: int,
    shape: Shape,
    workload: str,
    file: str | None,
    pauses: bool,
    **given: Any,
) -> int:
    """Repeat a workload on real threads, and diagnose each hang.

    Exit status 1 on any hang or failure.
    """
    options = _CampaignOptions(**given)
    WORKLOADS[workload].prepare(shape=shape, seed=options.seed, file=file)  # Refuses bad input.
    content = None
    if file is not None:
        if not os.path.isfile(file):
            raise InputError(f"--input {file!r} is not a regular file, which runs could repeat")
        content = Path(file).read_bytes()
    plans = [
        WorkloadPlan(
            runtime=runtime,
            workers=workers,
            shape=shape,
            workload=workload,
            pauses=pauses,
            input=file,
            content=content,
            **options.for_plan(),
        )
        for runtime in dict.fromkeys(runtimes)
    ]
    return _campaign(plans, options.runs_or(100), options, source=file)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@_shared_options(default_runs=1)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def exec_(command: tuple[str, ...], **given: Any) -> int:
    """Repeat any command, and diagnose each hang.

    Exit status 1 on any hang or failure. With one run this is a watchdog: the command's input,
    output and exit status pass through, and so do SIGTERM and SIGHUP.
    """
    options = _CampaignOptions(**given)
    runs = options.runs_or(1)
    watchdog = runs == 1 and options.dask is None and os.name == "posix"
    try:
        directory = os.getcwd()
    except OSError as error:
        raise InputError(f"cannot find the current folder: {error.strerror}") from None
    plan = CommandPlan(
        command=command,
        directory=directory,
        passthrough=Passthrough(os.getpgrp(), options.as_json) if watchdog else None,
        **options.for_plan(),
    )
    return _campaign([plan], runs, options, watchdog=watchdog)


@click.command()
@click.argument("file", type=_PATH)
@_junit_option
@json_option
def report(file: Path, junit: Path | None, as_json: bool) -> int:
    """Show a campaign's stored JSON report. The exit status is the campaign's own."""
    _check_files({"FILE": file}, {"--junit": junit})
    found = load_report(file)
    written = ReportFiles(None, junit, _warn).finish(found)
    _print(found, as_json)
    return _status(found) if written else 2


def _campaign(
    plans: Sequence[Plan],
    runs: int | None,
    options: _CampaignOptions,
    *,
    source: str | None = None,
    watchdog: bool = False,
) -> int:
    if os.name != "posix":
        raise InputError("campaigns need Linux or another POSIX system")
    outputs = {"--report": options.report, "--junit": options.junit}
    evidence = EvidenceFolder(options.evidence, _warn)  # First: it may hold the reports.
    _check_files({"--input": Path(source) if source else None}, outputs)
    found = new_report(plans, options.seed, runs)
    files = ReportFiles(options.report, options.junit, _warn)
    # From here a signal only sets a flag, so that the reports are written whenever it comes.
    with _jobs(options) as jobs, StopSignals() as signals:
        files.begin(found)
        with _progress(runs, watchdog) as draw:

            def show(campaign: CampaignResult) -> None:
                draw(campaign)
                files.checkpoint(found)

            run_campaigns(
                found,
                plans,
                jobs,
                signals,
                until_hang=options.until_hang,
                evidence=evidence,
                show=show,
            )
        if found.error and not any(campaign.runs for campaign in found.campaigns):
            files.restore()
            raise InputError(found.error)
        written = files.finish(found)  # Before the terminal, which may have gone.
        campaign = found.campaigns[0]
        own_status = campaign.groups[0].status if watchdog and campaign.groups else None
        if watchdog and own_status is None:
            show_groups(campaign, console(stderr=True), "\ntaskgroup-stress: ")
        if options.as_json or not watchdog:
            _print(found, options.as_json)
    if found.error:
        raise InputError(found.error)
    return own_status or _status(found) or (0 if written else 2)


@contextlib.contextmanager
def _jobs(options: _CampaignOptions) -> Iterator[Jobs]:
    if options.dask is None:
        yield partial(run_locally, jobs=options.jobs or 1)
    elif options.jobs is not None:
        raise InputError("give --jobs or --dask, not both: each thread of a cluster is a job")
    else:
        with connect(options.dask) as client:
            yield partial(run_on_cluster, client=client)


def _progress(runs: int | None, watchdog: bool) -> contextlib.AbstractContextManager[Any]:
    if watchdog:  # The terminal is the command's.
        return contextlib.nullcontext(lambda campaign: None)
    return progress(console(stderr=True), runs)


def _check_files(inputs: dict[str, Path | None], outputs: dict[str, Path | None]) -> None:
    taken = {os.path.realpath(path): option for option, path in inputs.items() if path}
    for option, path in outputs.items():
        if path is not None:
            check_file(path, option)
            other = taken.setdefault(os.path.realpath(path), option)
            if other != option and not path.is_char_device():
                raise InputError(f"{other} and {option} name the same file, {str(path)!r}")


def _warn(message: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(f"taskgroup-stress: {printable(message, keep=os.linesep)}", err=True)


def _print(found: CampaignReport, as_json: bool) -> None:
    if as_json:
        print_json(found.to_json())
    else:
        show_report(found, console())


def _status(found: CampaignReport) -> int:
    if found.stopped and found.stopped in signal.Signals.__members__:
        return 128 + signal.Signals[found.stopped]
    return 2 if found.error else 0 if found.clean else 1
