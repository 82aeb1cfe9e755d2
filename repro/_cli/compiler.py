"""`verify` and `compile`: the compiler workload, on a user's file."""

import gc
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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

_SPLIT_HINT = "this file has `// -----` lines; --split-input-file verifies each part on its own"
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


@dataclass(frozen=True)
class _PartResult:
    """What became of a file, or of one part of a split file."""

    source: Source
    value: Any = None
    errors: Sequence[Diagnostic] = ()


@click.command("verify")
@_with_options
@click.option(
    "--split-input-file",
    is_flag=True,
    help="Verify each part between `// -----` lines on its own, as mlir-opt does.",
)
def verify_(path: str, as_json: bool, split_input_file: bool, **how: Any) -> int:
    """Check structure and dominance of MLIR in generic syntax, in nested parallel loops.

    Exits with 1 if the IR is invalid. FILE.mlir may be - for standard input.
    """
    source = Source.load(path)
    marker = None if split_input_file else source.first_split_marker()
    hint = None if marker is None else Diagnostic(marker, _SPLIT_HINT)

    def work(file: File, loop: Loop) -> bool:
        if errors := verify(file.module, loop):
            raise InvalidIR(*errors)
        return bool(file.module.regions[0][0].operations)

    def show(parts: list[_PartResult]) -> None:
        if as_json:
            print_json(_verdict(parts, hint))
        elif text := "".join(part.source.render(part.errors) for part in parts):
            note = f"{source.where(hint.offset)}: note: {hint.message}\n" if hint else ""
            click.echo(text + note, nl=False)
        else:
            is_empty = not any(part.value for part in parts)
            click.echo(f"{source.name}: no errors{', and no operations' * is_empty}")

    return _run(source.split() if split_input_file else [source], work, show, **how)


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

    def show(parts: list[_PartResult]) -> None:
        (part,) = parts
        text, rows = (print_file(part.value[0]), part.value[1]) if part.value else (None, [])
        if as_json:
            print_json({**_verdict(parts), "functions": list(map(_row, rows)), "ir": text})
        else:
            click.echo(encode(text or ""), nl=False)
            click.echo(source.render(part.errors) + "".join(map(_line, rows)), nl=False, err=True)

    return _run([source], work, show, **how)


def _run(
    sources: list[Source],
    work: Callable[[File, Loop], Any],
    show: Callable[[list[_PartResult]], None],
    *,
    runtime: str,
    workers: int | None,
    timing: bool,
) -> int:
    def work_on(parts: list[_PartResult], loop: Loop) -> list[_PartResult]:
        return [
            part if part.errors else _attempt(part.source, partial(work, part.value, loop))
            for part in parts
        ]

    workers = workers or usable_cpus()
    starved = False
    started = time.perf_counter()
    parts = _read(sources)
    read_at = time.perf_counter()
    if not RUNTIMES[runtime].can_hang:
        with RUNTIMES[runtime].open(workers) as loop:
            parts = work_on(parts, loop)
    else:
        try:
            parts = run_watched(RUNTIMES[runtime], workers, partial(work_on, parts))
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
            parts = work_on(_read(sources), serial_loop)  # A pass may have changed the first.
    spent = f"read in {read_at - started:.3f} s, ran in {time.perf_counter() - read_at:.3f} s"
    status = 1
    try:
        show(parts)
        if timing:
            click.echo(spent, err=True)
        status = 1 if any(part.errors for part in parts) else 0
    finally:
        if starved:
            os._exit(status)  # A plain exit would wait for the stuck workers. `echo` has flushed.
    return status


def _attempt(source: Source, step: Callable[[], Any]) -> _PartResult:
    try:
        return _PartResult(source, step())
    except InvalidIR as invalid:
        return _PartResult(source, errors=invalid.diagnostics)


def _read(sources: list[Source]) -> list[_PartResult]:
    # The reader makes no garbage, so collections while the IR grows would only cost time.
    gc.disable()
    try:
        return [_attempt(source, partial(read, source)) for source in sources]
    finally:
        gc.freeze()
        gc.enable()


def _verdict(parts: list[_PartResult], hint: Diagnostic | None = None) -> dict[str, object]:
    def located(source: Source, each: Diagnostic) -> dict[str, object]:
        line, column = source.position(each.offset)
        return {"line": line, "column": column, "message": escape(each.message)}

    diagnostics = [
        {
            **located(part.source, error),
            "notes": [located(part.source, note) for note in (error.note, hint) if note],
        }
        for part in parts
        for error in part.errors
    ]
    return {"valid": not diagnostics, "diagnostics": diagnostics}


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
