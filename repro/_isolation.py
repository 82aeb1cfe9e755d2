"""The library's process-wide state, swapped for a fresh set inside each explored run."""

from collections.abc import Iterator
from contextlib import contextmanager

from taskgroup import _ambient, _executor, llvm


@contextmanager
def fresh_library() -> Iterator[None]:
    with _ambient.isolated(), _executor.isolated(), llvm.configure():
        yield
