"""The `taskgroup-repro` command. Each subcommand has a module of its own."""

from typing import TYPE_CHECKING

import click

from repro._commands import Commands, run

if TYPE_CHECKING:
    from repro._cli.target import workload_target

__all__ = ["main", "workload_target"]

_TABLE = {
    "explore": "repro._cli.explore:explore",
    "replay": "repro._cli.explore:replay",
    "hang": "repro._cli.hang:hang",
    "lesson": "repro._cli.lesson:lesson",
    "verify": "repro._cli.compiler:verify_",
    "compile": "repro._cli.compiler:compile_",
}


@click.group(cls=Commands, table=_TABLE, invoke_without_command=True)
@click.version_option(package_name="taskgroup-threads")
@click.pass_context
def _group(ctx: click.Context) -> int:
    """Make a hang happen every time, and explain it. With no command, run the demo."""
    if ctx.invoked_subcommand is not None:
        return 0
    from repro._cli.demo import demo

    return demo()


def __getattr__(name: str) -> object:
    # Loaded on first use, so that the commands that do not explore do not pay for it.
    if name != "workload_target":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from repro._cli.target import workload_target

    return workload_target


def main() -> None:
    run(_group, "taskgroup-repro")
