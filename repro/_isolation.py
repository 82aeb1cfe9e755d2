"""The library's process-wide state, swapped for a fresh set inside each explored run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from taskgroup import _ambient, _executor, llvm

# The context pool and the executor, but not the port in taskgroup/llvm.
LOCK_FREE = (os.path.join(os.path.dirname(_ambient.__file__), "_"),)


@contextmanager
def fresh_library() -> Iterator[None]:
    with _ambient.isolated(), _executor.isolated(), llvm.configure():
        yield
