"""`taskgroup-stress bench`."""

import dataclasses
import importlib
import platform
import sys

import click
from rich.text import Text

from repro._commands import console, json_option, print_json
from stress._bench import OPTIONAL_SUITES, SUITES, Row, WrongResult
from taskgroup._base import usable_cpus

_FORMAT_VERSION = 1


@click.command()
@click.option(
    "--suite",
    "suites",
    type=click.Choice([*SUITES, *OPTIONAL_SUITES]),
    multiple=True,
    help="Run only this suite. May be repeated. bugs installs packages, and runs only if named.",
)
@click.option("--quick", is_flag=True, help="Tiny inputs: shows that it runs, not how fast.")
@click.option("--check", is_flag=True, help="Exit with status 1 if a target is missed.")
@json_option
def bench(suites: tuple[str, ...], quick: bool, check: bool, as_json: bool) -> int:
    """Measure speed beside the peers, interleaved in one run, with results checked.

    Times are medians. Run it while the machine does nothing else.
    """
    out = console(stderr=as_json)
    gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    python, cpus = platform.python_version(), usable_cpus()
    out.print(f"Python {python}, {'with' if gil else 'without'} the GIL, {cpus} usable CPUs")
    rows = []
    missed = 0
    try:
        for suite in suites or SUITES:
            for row in importlib.import_module(f"stress._bench.{suite}").run(quick):
                out.print(_render(row))
                targets = [{**dataclasses.asdict(t), "met": t.met} for t in row.targets]
                rows.append({"suite": suite, **dataclasses.asdict(row), "targets": targets})
                missed += sum(not target.met for target in row.targets)
    except WrongResult as error:
        click.echo(f"taskgroup-stress: {error}", err=True)
        return 1
    out.print(f"\nTargets missed: {missed}." + " A quick run measures nothing." * quick)
    if as_json:
        machine = {"python": python, "gil": gil, "cpus": cpus}
        print_json({"version": _FORMAT_VERSION, **machine, "quick": quick, "rows": rows})
    return 1 if check and missed else 0


def _render(row: Row) -> Text:
    text = Text.assemble("\n", (row.work, "bold"))
    width = max(map(len, row.seconds), default=0)
    for name, seconds in row.seconds.items():
        text.append(f"\n  {name:<{width}}  {1000 * seconds:10.2f} ms")
    for target in row.targets:
        text.append("\n  met   " if target.met else "\n  MISSED", "green" if target.met else "red")
        text.append(f" {target.what}: {target.value:.2f}, target {target.relation} {target.bound}")
    if row.note:
        text.append(f"\n  {row.note}", "dim")
    return text
