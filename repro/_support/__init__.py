"""What both commands and both tools share."""

from repro._support.errors import InputError
from repro._support.text import counted, listed, printable

__all__ = ["InputError", "counted", "listed", "printable"]
