"""The library's process-wide state, swapped for a fresh set inside each explored run."""

import contextvars
import os
from collections.abc import Iterator
from contextlib import contextmanager

import taskgroup
from taskgroup import _core, _executor, llvm

# The context pool and the executor, but not the port in taskgroup/llvm.
LOCK_FREE = (os.path.join(os.path.dirname(taskgroup.__file__), "_"),)


@contextmanager
def fresh_library() -> Iterator[None]:
    # The run has a copy of its caller's variables, and must not find the caller's `with` blocks.
    for variable in contextvars.copy_context():
        if variable.name.startswith("taskgroup."):
            variable.set(None)
    with _core.isolated(), _executor.isolated(), llvm.configure():
        yield
