"""A resource for each thread, closed when a block ends."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from types import TracebackType
from typing import Any, Generic, Self, TypeVar, overload

from taskgroup._core.arguments import check_function

T = TypeVar("T")


class PerThread(Generic[T]):
    """One `factory()` for each thread that asks, such as a session or a connection.

    If the factory returns a context manager, `get` enters it, and the end of the `with` block
    exits them all, newest first. One that raises does not keep the others open, and none can
    suppress the block's own exception.

    They are exited on the block's thread, and some objects mind that. For sqlite3, whose `with`
    does not close either, use `closing(sqlite3.connect(path, check_same_thread=False))`.

    The items of a nested loop may run on the thread of the item around them, and then get the same
    object. Raises TypeError if `factory` is not a plain callable.

    Each call with `workers=` starts new threads, whose objects stay open until the block ends. So
    put one `with Context(n)` around repeated loops instead.

        with PerThread(requests.Session) as session:
            pages = parallel_map(lambda url: session.get().get(url), urls, workers=16)
    """

    @overload
    def __init__(self, factory: Callable[[], AbstractContextManager[T]]) -> None: ...
    @overload
    def __init__(self, factory: Callable[[], T]) -> None: ...
    def __init__(self, factory: Callable[[], Any]) -> None:
        check_function(factory, "factory")
        self._factory = factory
        self._used = False
        self._local: threading.local | None = None  # set while the block is open
        # No lock guards this. To take one out, in one atomic step, is to undertake to exit it.
        self._entered: deque[ExitStack] = deque()

    def get(self) -> T:
        """This thread's own object, made at its first call. It never waits for another thread.

        Raises what the factory raises, and tries again at the next call. Raises RuntimeError
        outside the `with` block.
        """
        local = self._open_local()
        if not hasattr(local, "value"):
            made = self._factory()
            if isinstance(made, AbstractContextManager):
                stack = ExitStack()
                try:
                    made = stack.enter_context(made)
                finally:
                    self._entered.append(stack)
                if self._local is None:  # the block has ended meanwhile, and may have missed it
                    self._exit_all(None, None, None)
                    self._open_local()
            local.value = made
        value: T = local.value
        return value

    def _open_local(self) -> threading.local:
        if (local := self._local) is None:
            raise RuntimeError("get needs an open block: use `with PerThread(factory) as each:`")
        return local

    def __enter__(self) -> Self:
        if self._used:
            raise RuntimeError("a PerThread serves one `with` block: make a new one")
        self._used, self._local = True, threading.local()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._local = None
        self._exit_all(kind, error, traceback)

    def _exit_all(self, *exc_info: Any) -> None:
        # Each is told of the block's own outcome, whatever the others make of it.
        exits = ExitStack()
        with suppress(IndexError):
            while True:
                exits.callback(self._entered.popleft().__exit__, *exc_info)
        exits.__exit__(*exc_info)
