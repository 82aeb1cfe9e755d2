"""`stress.expected_wait`. It imports nothing of the diagnosis, so a service can always use it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

_COROUTINE = 0x80 | 0x200  # CO_COROUTINE and CO_ASYNC_GENERATOR, without importing inspect

# The blocks that are open, which the probe reads. Each has its thread's id and, if it is in a
# coroutine, the id of that frame: while the coroutine is suspended, its thread does other things.
# Each block writes only its own key, so no lock is needed.
ENTERED: dict[object, tuple[int, int | None]] = {}


def expected_wait() -> AbstractContextManager[None]:
    """Mark the calling thread's waits, inside a `with` block, as ones that may last for ever.

    The diagnosis then takes the thread for one that can move. So neither it nor a thread that
    waits for it is reported. Blocks may nest.

    Returns:
        A context manager for one `with` statement.

    Example:
        >>> with stress.expected_wait():
        ...     leadership.acquire()  # a standby waits here until the leader goes
    """
    caller = sys._getframe(1)
    return _marked(id(caller) if caller.f_code.co_flags & _COROUTINE else None)


@contextmanager
def _marked(coroutine: int | None) -> Iterator[None]:
    key = object()
    try:
        ENTERED[key] = threading.get_ident(), coroutine
        yield
    finally:
        ENTERED.pop(key, None)
