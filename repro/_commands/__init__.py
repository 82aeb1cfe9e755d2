"""What the commands of `taskgroup-repro` and `taskgroup-stress` share."""

from repro._commands.options import RUNTIME, SHAPE, WORKERS, json_option
from repro._commands.running import Commands, console, print_json, run

__all__ = ["RUNTIME", "SHAPE", "WORKERS", "Commands", "console", "json_option", "print_json", "run"]
