"""What every loop does, whatever its input: options, failures, and how it ends."""

import contextvars
from collections.abc import Callable, Iterable
from threading import get_ident
from typing import Any

from taskgroup._base import CancelledError, describe, locked
from taskgroup._core import (
    NO_VARIABLES,
    Context,
    Scope,
    check_count,
    check_errors,
    check_function,
    check_progress,
    deadline_after,
    flush,
    note,
    note_others,
    resolve,
)
from taskgroup._loops.progress import Progress, count_one

Store = Callable[[int, Any], object]


class Plan:
    """A loop's arguments, checked."""

    __slots__ = ("context", "deadline", "errors", "fn", "progress", "timeout", "width")

    def __init__(
        self,
        fn: Callable[[Any], Any],
        items: object,
        context: Context | None,
        limit: int | None,
        errors: str,
        timeout: float | None,
        progress: Progress | None,
    ) -> None:
        check_function(fn, "fn", items)
        if errors != "raise":
            check_errors(errors)
        if progress is not None:
            check_progress(progress)
        self.fn, self.errors, self.timeout, self.progress = fn, errors, timeout, progress
        self.deadline = None if timeout is None else deadline_after(timeout)
        if type(context) is not Context or context._pool.closed:
            context = resolve(context)
        self.context = context
        self.width = context._pool.size  # how many of its items can run at once
        if limit is not None:
            self.width = min(self.width, check_count("limit", limit))
        if context._pool.interrupted():
            self.width = 1
        if context._check_races:
            from taskgroup._races import warn_about_races

            warn_about_races(fn)


class Loop(Scope):
    __slots__ = (
        "collected",
        "copies",
        "discards",
        "errors",
        "failures",
        "fn",
        "permits",
        "progress",
        "store",
        "timeout",
        "variables",
    )  # fmt: skip

    input_failed_at = -1

    def __init__(self, plan: Plan, store: Store | None) -> None:
        Scope.__init__(self, plan.context, plan.deadline)
        self.fn = plan.fn
        self.errors = plan.errors
        self.timeout = plan.timeout
        self.progress = plan.progress
        self.store = store  # takes each index and result, on the item's thread
        self.discards = False  # whether `store` gets None for each result but an exception
        # Under a limit, a thread pops a permit before it claims an item, and returns it on leaving.
        self.permits = (
            [None] * plan.width if plan.width < self.pool.size or plan.width == 1 else None
        )
        self.variables = contextvars.copy_context()
        # No lock guards these three: no two threads write one key.
        self.copies: dict[int, contextvars.Context] = {}  # of `variables`, by thread
        self.failures: dict[int, BaseException] = {}  # those that lowered the bound
        self.collected: dict[int, BaseException] = {}  # the others

    # What a kind of input supplies.

    def unclaimed(self) -> bool:
        raise NotImplementedError

    def turns(self) -> Iterable[Any]:
        """The owner's part, before it waits for the others: an `only` for each time it helps."""
        return (None,)

    # Running.

    def has_work(self) -> bool:
        return self.unclaimed() and (self.permits is None or bool(self.permits))

    def finished(self) -> bool:
        # In this order: whoever claimed the last item was inside by then.
        return (not self.unclaimed() or self.cutoff() < 0) and not self.inside

    def admit(self) -> Callable[..., object] | None:
        if self.permits is not None:
            try:
                self.permits.pop()
            except IndexError:
                return None
        thread = get_ident()
        variables = self.copies.get(thread)
        if variables is None:
            variables = self.copies[thread] = self.variables.copy()
        return variables.run

    def release_permit(self) -> None:
        if self.permits is not None:
            self.permits.append(None)
            if self.unclaimed():
                self.offer()

    def offer_rest(self, more: bool = False) -> None:
        """Called between a thread's first claim and running it. `more` saves a look for work."""
        more = more or self.has_work()
        self.pool.wake_next(more)
        if more and (self.parent is not None or self.waiters):
            self.wake_waiters_above()

    def run_item(self, index: int, item: object) -> None:
        try:
            try:
                result = self.fn(item)
                if self.discards:
                    result = None
            except Exception as error:
                if self.errors != "return" or index > self.cutoff():
                    raise
                result = error
            if self.store is not None:
                self.store(index, result)
        except BaseException as error:
            if not self.fail(index, error):
                return
        finally:
            result = item = None  # a traceback holds this frame
        if self.progress is not None:
            try:
                count_one(self.progress)
            except Exception as error:
                if index in self.failures:
                    note_others(self.failures[index], [("the progress bar", error)])
                else:
                    self.fail(index, error, stop=True)

    def fail(self, index: int, error: BaseException, *, stop: bool = False) -> bool:
        """Record what item `index` raised. False if it was only cancelled, and did not fail."""
        if isinstance(error, KeyboardInterrupt):
            raise error
        if self.is_own_cancellation(index, error):
            return False
        stop = stop or self.errors != "collect"
        # What fails after the loop's own timeout is likelier an effect of that than a cause.
        late = self.cutoff() < 0 and not self.cancelled_from_above()
        if isinstance(error, Exception) and (late or not stop):
            self.collected[index] = error
            return True
        self.failures[index] = error
        locked(self.pool.lock, self._lower_bound, index)
        self.tree.new_epoch()
        return True

    def _lower_bound(self, index: int) -> None:
        self.bound = min(self.bound, index)

    # Beginning and ending.

    def begin(self) -> None:
        next(self.pool.loops)
        if not self.pool.interrupted():
            self.pool.open[self] = None

    def run(self) -> None:
        try:
            self.begin()
            for only in self.turns():
                self.help(only)
            if not self.finished():
                self.join()
            self.pool.open.pop(self, None)
        except BaseException as error:
            self.give_up(error)
            raise
        self.conclude()

    def give_up(self, error: BaseException) -> None:
        """End the loop for an `error` that struck its owner, which goes on to raise it."""
        try:
            self.unwind(error)
        finally:
            note_others(error, self._named_failures())
            flush(self, self.bound)
        if not self.inside:
            self.release()

    def conclude(self) -> None:
        """With nothing running any more, pass on the diagnostics and raise what there is."""
        if not (self.tree.epoch or self.collected or self.diagnostics or self.deadline is not None):
            return self.release()
        error = None
        try:
            error = self._outcome()
            flush(self, self.bound)
            if error is not None:
                # `raise` would replace the context that the exception had in its item.
                context = error.__context__
                try:
                    raise error
                finally:
                    if context is not None:
                        BaseException.__setattr__(error, "__context__", context)  # even if frozen
        finally:
            error = context = None
            self.release()

    def release(self) -> None:
        """Let go of the user's objects. A late worker or a traceback may still hold the loop."""
        self.fn = self.store = self.progress = self.broken = None  # type: ignore[assignment]
        self.variables = NO_VARIABLES
        self.copies.clear()
        if self.failures or self.collected:
            self.failures.clear()
            self.collected.clear()

    def _outcome(self) -> BaseException | None:
        cut_short = self.cutoff() < 0
        from_above = cut_short and self.cancelled_from_above()
        broken = None if from_above else self.broken
        error: BaseException
        if isinstance(broken, KeyboardInterrupt):
            error = broken
        elif self.failures:
            index = min(self.failures)
            error = self.failures[index]
            note(error, f"raised by {self._name(index)}")
            if cut_short:
                note(error, "that loop was also cut short, so lower items may not have run")
        elif broken is not None:
            error = broken
        elif cut_short:
            error = CancelledError(f"the parallel loop over {describe(self.fn)} was cancelled")
            if not (from_above or self.stopped):
                error = TimeoutError(
                    f"the parallel loop over {describe(self.fn)} "
                    f"did not finish within {self.timeout} seconds"
                )
        else:
            return self.collected_group()
        note_others(error, self._named_failures())
        return error

    def collected_group(self) -> BaseException | None:
        if not self.collected:
            return None
        failed = sorted(self.collected.items())
        for index, error in failed:
            note(error, f"raised by {self._name(index)}")
        message = f"items of the parallel loop over {describe(self.fn)} failed"
        return BaseExceptionGroup(message, [error for _, error in failed])

    def _named_failures(self) -> list[tuple[str, BaseException]]:
        failed = [*self.collected.copy().items(), *self.failures.copy().items()]
        return [(self._name(index), error) for index, error in sorted(failed, key=lambda f: f[0])]

    def _name(self, index: int) -> str:
        if index == self.input_failed_at:
            return f"the input of the parallel loop over {describe(self.fn)}, at item {index}"
        return f"item {index} of the parallel loop over {describe(self.fn)}"
