"""Parallel loops on threads that nest without hanging.

    sizes = parallel_map(measure, paths)

Importing this starts no thread. `__all__` is the whole API, beside `taskgroup.llvm`.
"""

import importlib as _importlib
import typing as _typing

from taskgroup._base import CancelledError, DeadlockError, ParallelSafetyWarning
from taskgroup._core import (
    Context,
    OrderedHandler,
    PerThread,
    Statistics,
    cancelled,
    emit,
    ordered_diagnostics,
    set_default_context,
    sleep,
)
from taskgroup._groups import Task, TaskGroup, run_async
from taskgroup._loops import (
    ResultIterator,
    parallel_for,
    parallel_imap,
    parallel_map,
    parallel_reduce,
)

__version__ = "0.2.0"

__all__ = [
    "CancelledError",
    "Context",
    "DeadlockError",
    "Finding",
    "OrderedHandler",
    "ParallelSafetyWarning",
    "PerThread",
    "PoolRescue",
    "ResultIterator",
    "Statistics",
    "Task",
    "TaskGroup",
    "ThreadPoolExecutor",
    "blocking",
    "cancelled",
    "emit",
    "find_races",
    "ordered_diagnostics",
    "parallel_for",
    "parallel_imap",
    "parallel_map",
    "parallel_reduce",
    "rescue_pools",
    "run_async",
    "set_default_context",
    "sleep",
]

if _typing.TYPE_CHECKING:
    from taskgroup._executor import ThreadPoolExecutor, blocking
    from taskgroup._races import Finding, find_races
    from taskgroup._rescue import PoolRescue, rescue_pools
else:
    # Loaded at first use. Importing the standard executor fails once the interpreter is exiting,
    # where a loop must still work, and the race check should cost nothing while it is off.
    _LAZY = {
        "Finding": "taskgroup._races",
        "PoolRescue": "taskgroup._rescue",
        "ThreadPoolExecutor": "taskgroup._executor",
        "blocking": "taskgroup._executor",
        "find_races": "taskgroup._races",
        "rescue_pools": "taskgroup._rescue",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'taskgroup' has no attribute {name!r}")
        return getattr(_importlib.import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
