"""The in-process probe: it sees which task a thread waits for, and where that task sits.

`agent` and the modules that it imports run inside other people's programs, under another package
name and on any Python from 3.7. So they use relative imports, and import nothing that a starting
interpreter lacks: a program may shadow or patch any other module, `threading` included.
"""

from .client import DIRECTORY_VARIABLE, ask, environment
from .kernel import (
    activity,
    awaited_file,
    blocked_on,
    pipes,
    process_flags,
    task_name,
    task_state,
    tasks,
    turns,
)
from .snapshot import THREAD_NAME, take

__all__ = [
    "DIRECTORY_VARIABLE",
    "THREAD_NAME",
    "activity",
    "ask",
    "awaited_file",
    "blocked_on",
    "environment",
    "pipes",
    "process_flags",
    "take",
    "task_name",
    "task_state",
    "tasks",
    "turns",
]
