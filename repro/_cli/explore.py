"""The `explore` and `replay` commands."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from repro._cli.searching import ProgressLine, interruptible, program_output, silence_at_exit
from repro._cli.target import ChosenProgram, LoadError, choose_target, target_options
from repro._commands import console, json_option, print_json
from repro._explore import open_session
from repro._support import InputError, printable
from repro.explorer import (
    STRATEGIES,
    Result,
    Schedule,
    Search,
    Session,
    Settings,
    chrome_trace,
    explain,
    place,
    replay_in,
    tags_for,
)

_STATUS = {"exhausted": 0, "deadlock": 1, "failure": 1, "inconclusive": 3}
_COLOURS = {0: "green", 1: "red", 3: "yellow"}


def _bound(ctx: click.Context, param: click.Parameter, text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and len(text) < 9):
        raise click.BadParameter(f"{text!r} is neither a whole number nor 'all'")
    return None if text == "all" else int(text)


def _seconds(ctx: click.Context, param: click.Parameter, seconds: float) -> float:
    if not seconds > 0:
        raise click.BadParameter(f"{seconds} is not a positive number of seconds")
    return seconds


def _writable(ctx: click.Context, param: click.Parameter, text: str | None) -> Path | None:
    """Refuse a bad path before the search, and make it proof against the program's chdir."""
    if text is None:
        return None
    path = Path(os.path.abspath(text))
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise click.BadParameter(f"cannot write {text!r}")
    if path.suffix in (".py", ".mlir"):
        raise click.BadParameter(f"{text!r} names a source file, which this would overwrite")
    return path


def _output_options(command: Callable[..., int]) -> Callable[..., int]:
    for flag, what in (
        ("--html", "as a page to step through"),
        ("--trace", "as Chrome trace JSON, for Perfetto"),
    ):
        text = f"Write the schedule {what}."
        command = click.option(flag, metavar="FILE", callback=_writable, help=text)(command)
    return json_option(command)


@click.command()
@target_options
@click.option(
    "--preemptions",
    metavar="N|all",
    default="2",
    callback=_bound,
    show_default=True,
    help="How often a schedule may switch from a thread that could go on.",
)
@click.option(
    "--strategy",
    type=click.Choice(STRATEGIES),
    default=STRATEGIES[0],
    help="Every schedule, fewest preemptions first (the default), or a seeded sample.",
)
@click.option("--max-schedules", type=click.IntRange(1), metavar="N", help="Stop after N runs.")
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    default=Settings.timeout,
    callback=_seconds,
    show_default=True,
    help="Stop after this long; inf for never.",
)
@click.option(
    "--races/--no-races",
    default=None,
    help="Whether to find the data that threads contest, and switch there too.  "
    "[default: yes for FILE.py, no for a runtime]",
)
@click.option(
    "--lines",
    multiple=True,
    metavar="MODULE|FILE",
    help="Switch between the lines of this module too. May be repeated.",
)
@click.option(
    "--instructions",
    is_flag=True,
    help="Switch between the instructions of the --lines modules, or else of FILE.py.",
)
@click.option(
    "--prune/--no-prune",
    default=None,
    help="Skip reorderings, on your word that shared data is touched only under locks; or never.",
)
@click.option(
    "--early-timeouts/--no-early-timeouts",
    default=True,
    help="Whether a sleep or timeout may end while another thread could run.  [default: it may]",
)
@_output_options
def explore(
    lines: tuple[str, ...],
    instructions: bool,
    races: bool | None,
    as_json: bool,
    trace: Path | None,
    html: Path | None,
    **options: Any,
) -> int:
    """Search the schedules of a function, or of a runtime, for one that hangs or raises.

    Exit status: 0 exhausted, 1 deadlock or failure, 2 bad input, 3 inconclusive.
    """
    target = choose_target(options)
    if instructions and not lines:
        if target.file is None:
            raise InputError("--instructions needs --lines MODULE to say whose instructions")
        lines = (target.file,)
    if races is None:
        races = target.file is not None
    if options["prune"] is None and target.race_free and not races:
        options["prune"] = True
    with program_output(shown=False) as terminal:
        session = open_session(
            target.program, tags_for(lines), instructions, bool(target.file), 2 if races else 1
        )
        progress = ProgressLine(terminal)
        search = Search(session, Settings(**options, races=races), progress)
        with interruptible(search), session:
            result = search.run()
        progress.clear()
    if result.assumptions:
        result = replace(result, assumptions=result.assumptions + target.assumptions)
    return _leave(session, _present(result, target, as_json, trace, html))


@click.command()
@click.argument("schedule")
@target_options
@_output_options
def replay(
    schedule: str, as_json: bool, trace: Path | None, html: Path | None, **options: Any
) -> int:
    """Run one schedule again, on the target that it was found on.

    What the program prints goes to standard error. Exit status: 1 deadlock or failure, 2 bad
    input, 3 if the schedule finishes.
    """
    parsed = Schedule.parse(schedule)
    target = choose_target(options)
    session = open_session(
        target.program, parsed.tags, parsed.instructions, bool(target.file), parsed.version
    )
    with program_output(shown=True), session:
        result = replay_in(session, parsed)
    return _leave(session, _present(result, target, as_json, trace, html))


def _leave(session: Session, status: int) -> int:
    """A thread that could not be stopped may hold a lock that the interpreter needs to exit."""
    if session.abandoned:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    return status


def _present(
    result: Result, target: ChosenProgram, as_json: bool, trace: Path | None, html: Path | None
) -> int:
    if target.file is not None:
        silence_at_exit()
    if isinstance(result.error, LoadError):
        raise InputError(printable(str(result.error)))
    status = _STATUS[result.verdict]
    command = f"taskgroup-repro replay {result.schedule} {target}" if result.schedule else None
    if as_json:
        print_json(_document(result, command))
    else:
        text = Text(explain(result, command))
        text.stylize(f"bold {_COLOURS[status]}", 0, len(result.verdict))
        console().print(text)
    # After the verdict, which a full disk must not cost the user.
    if result._trace is None:
        for path in filter(None, (trace, html)):
            print(f"No schedule to show, so {path.name} was not written.", file=sys.stderr)
    else:
        if trace is not None:
            _write(trace, json.dumps(chrome_trace(result._trace)))
        if html is not None:
            from repro.lesson import render_result

            _write(html, render_result(result, title=str(target)))
    return 130 if result._interrupted else status


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"cannot write {printable(str(path))}: {error.strerror}") from None


def _document(result: Result, command: str | None) -> dict[str, object]:
    trace = result._trace
    hang = trace.hang if trace else None
    threads = trace.threads if trace else ()
    return {
        "verdict": result.verdict,
        "schedules": result.schedules,
        "schedule": result.schedule,
        "preemptions": result.preemptions,
        "reason": result.reason,
        "assumptions": result.assumptions,
        "kind": hang.kind if hang else None,
        "waits": [
            {
                "thread": threads[wait.thread].name,
                "waits": wait.what,
                "for": [threads[index].name for index in wait.on],
                "at": place(threads[wait.thread]),
            }
            for wait in (hang.waits if hang else ())
            if not wait.idle
        ],
        "races": [
            {
                "variable": race.variable,
                "accesses": [
                    {"thread": threads[each.thread].name, "access": each.verb, "at": each.shown}
                    for each in race.accesses
                ],
            }
            for race in result._remarks.races
        ],
        "replay": command,
    }
