"""`verify` and `compile`: the compiler workload, on a user's file."""

import gc
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from repro._catalog import RUNTIMES, Loop, serial_loop
from repro._commands import RUNTIME, WORKERS, json_option, print_json
from repro.compiler import (
    Diagnostic,
    File,
    InvalidIR,
    PassResult,
    RematReport,
    Source,
    Starved,
    encode,
    escape,
    print_file,
    read,
    rematerialize,
    run_passes,
    run_watched,
    verify,
)
from taskgroup._base import usable_cpus

_OPTIONS = (
    click.argument("path", metavar="FILE.mlir"),
    click.option(
        "--runtime", type=RUNTIME, default="context", show_default=True, help="Runs the loops."
    ),
    click.option("--workers", type=WORKERS, help="Threads.  [default: one per usable CPU]"),
    click.option("--timing", is_flag=True, help="Say how long reading and the parallel part took."),
    json_option,
)


def _with_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command("verify")
@_with_options
def verify_(path: str, as_json: bool, **how: Any) -> int:
    """Check structure and dominance of MLIR in generic syntax, in nested parallel loops.

    Exits with 1 if the IR is invalid. FILE.mlir may be - for standard input.
    """
    source = Source.load(path)

    def work(file: File, loop: Loop) -> str:
        if errors := verify(file.module, loop):
            raise InvalidIR(*errors)
        return (
            "no errors" if file.module.regions[0][0].operations else "no errors, and no operations"
        )

    def show(verdict: str | None, errors: Sequence[Diagnostic]) -> None:
        if as_json:
            print_json(_verdict(source, errors))
        else:
            click.echo(source.render(errors) or f"{source.name}: {verdict}\n", nl=False)

    return _run(source, work, show, **how)


@click.command("compile")
@_with_options
@click.option(
    "--rollback-first",
    is_flag=True,
    help="Roll back before reverting the schedule: a bug, for the verifier to catch.",
)
def compile_(path: str, as_json: bool, rollback_first: bool, **how: Any) -> int:
    """Rematerialize in each function, in parallel, verifying after each pass.

    Prints the IR, and reports registers and occupancy on standard error. Exits with 1 if the IR is
    invalid. The pass is a model of LLVM's algorithm, not a GPU back end.
    """
    source = Source.load(path)
    passes = [partial(rematerialize, rollback_first=rollback_first)]

    def work(file: File, loop: Loop) -> tuple[File, list[PassResult[RematReport]]]:
        return file, run_passes(file.module, passes, loop)

    def show(
        result: tuple[File, list[PassResult[RematReport]]] | None, errors: Sequence[Diagnostic]
    ) -> None:
        text, rows = (print_file(result[0]), result[1]) if result else (None, [])
        if as_json:
            print_json({**_verdict(source, errors), "functions": list(map(_row, rows)), "ir": text})
        else:
            click.echo(encode(text or ""), nl=False)
            click.echo(source.render(errors) + "".join(map(_line, rows)), nl=False, err=True)

    return _run(source, work, show, **how)


def _run(
    source: Source,
    work: Callable[[File, Loop], Any],
    show: Callable[[Any, Sequence[Diagnostic]], None],
    *,
    runtime: str,
    workers: int | None,
    timing: bool,
) -> int:
    workers = workers or usable_cpus()
    starved = False
    result = None
    errors: Sequence[Diagnostic] = ()
    times = [time.perf_counter()]
    try:
        file = _read(source)
        times.append(time.perf_counter())
        if not RUNTIMES[runtime].can_hang:
            with RUNTIMES[runtime].open(workers) as loop:
                result = work(file, loop)
        else:
            try:
                result = run_watched(RUNTIMES[runtime], workers, partial(work, file))
            except KeyboardInterrupt:
                os._exit(130)
            except Starved:
                starved = True
                click.echo(
                    f"warning: runtime '{runtime}' deadlocked: every worker ({workers}) waits for "
                    "items that only a worker could run. Starting again on one thread. "
                    "--runtime context cannot starve.",
                    err=True,
                )
                result = work(_read(source), serial_loop)  # A pass may have changed the first.
    except InvalidIR as invalid:
        errors = invalid.diagnostics
    times.append(time.perf_counter())
    status = 1
    try:
        show(result, errors)
        if timing:
            spent = f"read in {times[1] - times[0]:.3f} s, ran in {times[-1] - times[1]:.3f} s"
            click.echo(spent, err=True)
        status = 1 if errors else 0
    finally:
        if starved:
            os._exit(status)  # A plain exit would wait for the stuck workers. `echo` has flushed.
    return status


def _read(source: Source) -> File:
    # The reader makes no garbage, so collections while the IR grows would only cost time.
    gc.disable()
    try:
        return read(source)
    finally:
        gc.freeze()
        gc.enable()


def _verdict(source: Source, errors: Sequence[Diagnostic]) -> dict[str, object]:
    def located(each: Diagnostic) -> dict[str, object]:
        line, column = source.position(each.offset)
        return {"line": line, "column": column, "message": escape(each.message)}

    return {
        "valid": not errors,
        "diagnostics": [
            {**located(each), "notes": [located(each.note)] if each.note else []} for each in errors
        ],
    }


def _name(result: PassResult[RematReport]) -> str:
    return "::".join(f"@{escape(name)}" for name in result.path)


def _row(result: PassResult[RematReport]) -> dict[str, object]:
    report = result.report
    return {
        "name": _name(result),
        "before": {"registers": report.registers_before, "occupancy": report.occupancy_before},
        "after": {"registers": report.registers_after, "occupancy": report.occupancy_after},
        "objective": report.objective,
        "outcome": report.outcome,
        "moves": report.moves,
        "rounds": report.rounds,
    }


def _line(result: PassResult[RematReport]) -> str:
    report = result.report
    before, after = report.registers_before, report.registers_after
    moves = " ".join(report.moves[:6]) + " ..." * (len(report.moves) > 6)
    what = f"{report.outcome} ({moves}, for {report.objective})" if moves else report.outcome
    return (
        f"{_name(result)}: registers {before} -> {after}, "
        f"occupancy {report.occupancy_before} -> {report.occupancy_after}, {what}\n"
    )
