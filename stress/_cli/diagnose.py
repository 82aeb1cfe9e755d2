"""`taskgroup-stress diagnose`."""

import click

from repro._commands import json_option, print_json
from repro._support import InputError, printable
from stress import _diagnosis


@click.command(epilog=f"A file may be up to {_diagnosis.MAX_MEGABYTES} MiB.")
@click.argument("target", metavar="PID|FILE")
@json_option
def diagnose(target: str, as_json: bool) -> int:
    """Name the cause of a hang, in a live process or in a saved dump.

    A number is a Python process, read with its descendants through py-spy. Anything else is a
    file ("-" for standard input) that holds, even amid a log, stacks from py-spy, pystack, gdb,
    faulthandler, pytest or a traceback, or a campaign's evidence.

    The exit status is 1 if a set of threads is stuck, and 0 if none is or each wait can still end.
    """
    is_pid = target.isascii() and target.isdigit() and len(target) < 100
    try:
        diagnosis = _diagnosis.diagnose(int(target) if is_pid else target)
    except InputError as error:
        raise InputError(printable(str(error))) from None
    if as_json:
        print_json(diagnosis.to_dict())
    else:
        click.echo(diagnosis.explain())
    return 0 if diagnosis.cause == "running" else 1
