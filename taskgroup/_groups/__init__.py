"""Task groups and `run_async`, which stand on the core."""

from taskgroup._groups.asynchronous import run_async
from taskgroup._groups.group import TaskGroup
from taskgroup._groups.task import Task

__all__ = ["Task", "TaskGroup", "run_async"]
