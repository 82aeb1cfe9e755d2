"""A port of LLVM's `Parallel` library, with the nested-loop deadlock that it once had.

It is here to be studied. For real work use `taskgroup.parallel_for`, whose inner loops stay
parallel. Read in this order: `_latch`, `_executor`, `_guards` (the bug and its fixes),
`_group`.
"""

from taskgroup.llvm._algorithms import (
    parallel_for_each,
    parallel_for_each_error,
    parallel_for_each_n,
    parallel_sort,
    parallel_transform_reduce,
)
from taskgroup.llvm._globals import configure
from taskgroup.llvm._group import TaskGroup
from taskgroup.llvm._latch import Latch
from taskgroup.llvm._view import _PortView as _PortView  # for the demo and the lesson

__all__ = [
    "Latch",
    "TaskGroup",
    "configure",
    "parallel_for_each",
    "parallel_for_each_error",
    "parallel_for_each_n",
    "parallel_sort",
    "parallel_transform_reduce",
]
