"""The `taskgroup-stress` command. Each subcommand has a module of its own."""

import click

from repro._commands import Commands, run

_TABLE = {
    "run": "stress._cli.campaign:run",
    "exec": "stress._cli.campaign:exec_",
    "report": "stress._cli.campaign:report",
    "diagnose": "stress._cli.diagnose:diagnose",
    "bench": "stress._cli.bench:bench",
}


@click.group(cls=Commands, table=_TABLE, invoke_without_command=True)
@click.version_option(package_name="taskgroup-threads")
@click.pass_context
def _group(ctx: click.Context) -> None:
    """Hunt hangs on real threads, name their cause, and measure speed."""
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def main() -> None:
    run(_group, "taskgroup-stress")
