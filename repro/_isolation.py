"""The library's process-wide state, swapped for a fresh set inside each explored run."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from taskgroup import llvm

_FRESH = [llvm.configure]
for _name in ("taskgroup._executor", "taskgroup._ambient"):
    with suppress(ModuleNotFoundError):
        _FRESH.insert(0, importlib.import_module(_name).isolated)


@contextmanager
def fresh_library() -> Iterator[None]:
    with ExitStack() as stack:
        for fresh in _FRESH:
            stack.enter_context(fresh())
        yield
