"""The drop-in `ThreadPoolExecutor`. docs/internals/executor.md says how it works."""

from taskgroup._executor.executor import ThreadPoolExecutor, blocking
from taskgroup._executor.process import isolated, live_pools
from taskgroup._executor.stalls import look_at, start_extra_task
from taskgroup._executor.state import ExecutorPool, ExecutorTask

__all__ = [
    "ExecutorPool",
    "ExecutorTask",
    "ThreadPoolExecutor",
    "blocking",
    "isolated",
    "live_pools",
    "look_at",
    "start_extra_task",
]
