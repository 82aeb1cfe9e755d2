"""Running a command line, and printing its results."""

import errno
import importlib
import json
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import click

from repro._support import InputError

if TYPE_CHECKING:
    from rich.console import Console


class Commands(click.Group):
    """A group that imports a command, given as "module:name", only when it is asked for."""

    def __init__(self, *args: Any, table: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)
        self._table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._table:
            return None
        module, _, name = self._table[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(module), name)
        return command


def console(*, stderr: bool = False) -> "Console":
    """A console on which a plain string is never read as markup. Style with `rich.text.Text`."""
    from rich.console import Console  # a quarter of the start-up of a command that does not need it

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_json(document: Mapping[str, object]) -> None:
    click.echo(json.dumps(document, indent=2))


def run(group: click.Group, name: str) -> NoReturn:
    """Run a command line. A command returns its exit status; bad input is one line and status 2."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = group.main(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except (click.ClickException, InputError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo(f"{name}: error: {' '.join(message.splitlines())}", err=True)
        status = 2
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the exit would try to write it again
        click.echo(f"{name}: error: cannot write the output: {error.strerror}", err=True)
        status = 2
    except click.Abort:
        status = 130
    sys.exit(status or 0)
