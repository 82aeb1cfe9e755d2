"""`taskgroup-repro` with no command: the hang, why it happens, and two cures."""

from repro._commands import console
from repro._demo import lines


def demo() -> int:
    out = console()
    for line in lines():
        out.print(line)
    return 0
