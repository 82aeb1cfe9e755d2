"""The in-process probe: it sees which task a thread waits for, and where that task sits.

`agent` and the modules that it imports run inside other people's programs, under another package
name and on any Python from 3.7. So they use relative imports, and import nothing that a starting
interpreter lacks: a program may shadow or patch any other module, `threading` included.
"""

from . import kernel
from .client import DIRECTORY_VARIABLE, ask, environment
from .snapshot import THREAD_NAME, take

__all__ = ["DIRECTORY_VARIABLE", "THREAD_NAME", "ask", "environment", "kernel", "take"]
