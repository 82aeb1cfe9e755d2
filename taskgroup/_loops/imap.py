"""The iterator that `parallel_imap` returns."""

from collections.abc import Generator, Iterator
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from taskgroup._base import is_second_interrupt
from taskgroup._core import note_others, this_thread
from taskgroup._loops.plan import Plan
from taskgroup._loops.window import Window

R_co = TypeVar("R_co", covariant=True)


class ResultIterator(Generic[R_co]):
    """What `parallel_imap` returns: an iterator that can be closed, and a context manager.

    `next` blocks until a result is ready, and raises what the loop raises. The end of a `with`
    block closes it. Dropping it cancels its items, and does not wait for them.

        with parallel_imap(parse, lines) as records:
            header = next(records)
    """

    def __init__(self, plan: Plan, source: Iterator[Any], ordered: bool, size: int | None) -> None:
        self._arguments: tuple[Plan, Iterator[Any], bool, int | None] | None
        self._arguments = (plan, source, ordered, size)
        self._window: Window | None = None
        self._results: Generator[R_co, None, None] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> R_co:
        # The loop begins here and not at the call, so it nests in the work that consumes it.
        if self._results is None:
            if self._arguments is None:
                raise StopIteration
            self._arguments[0].context._check_open()
            self._window = Window(*self._arguments)
            self._results = self._window.generate()
            self._arguments = None
        for result in self._results:  # quicker than `next`, as the interpreter can inline it
            return result
        raise StopIteration

    def close(self) -> None:
        """Start no more items, cancel those that are running, and wait for them to end.

        With `errors="collect"`, raises an ExceptionGroup of the failures passed over so far.
        Afterwards the iterator is exhausted, and closing it again does nothing.

            first = next(results)
            results.close()
        """
        self._close(wait=True)

    def _close(self, *, wait: bool) -> None:
        self._arguments = None
        window, results = self._window, self._results
        if window is None or results is None:
            return
        window.cancel()
        try:
            results.close()
        except ValueError:  # it is inside `next`, which will do the waiting and raise
            return
        frame = this_thread().frame
        own = frame is not None and (frame.scope is window or frame.scope.is_beneath(window))
        if wait and not own:
            window.close()
        elif window.owns_context:
            window.pool.abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, KeyboardInterrupt) and self._window is not None:
            self._window.abort(error)
        try:
            self._close(wait=not is_second_interrupt(error))
        except ExceptionGroup as passed_over:
            if error is None:
                raise
            note_others(error, [("parallel_imap", passed_over)])
