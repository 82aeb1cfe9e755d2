"""What every loop does, whatever its input: running an item, failures, and how it ends."""

import contextvars
import heapq
import time
from collections.abc import Callable
from typing import Any

from taskgroup._base import CancelledError, describe, locked
from taskgroup._core import (
    MOST_LISTED,
    NO_VARIABLES,
    Scope,
    ThreadState,
    flush,
    local,
    note,
    note_others,
    reached,
    this_thread,
)
from taskgroup._loops.plan import Plan, Zipped
from taskgroup._loops.progress import advance

# An item that takes less than this costs no more than handing it to another thread.
QUICK_ITEM_SECONDS = 4e-6
MISSING: Any = object()  # in place of a result that is still to come, or an item already claimed


def size_change(kind: type) -> RuntimeError:
    what = "an input" if kind is Zipped else f"the {kind.__name__}"
    return RuntimeError(
        f"{what} changed size during the parallel loop. "
        "For work that makes more work, use a TaskGroup."
    )


class Loop(Scope):
    """A scope that calls one function for each item, and records what comes of each by its index.

    A subclass supplies the items. `results[index] = value` takes each result. Without
    `keeps`, it gets only the exceptions that `errors="return"` returns.
    """

    __slots__ = (
        "body", "collected", "copies", "errors", "failures", "fn", "keeps", "owns_context",
        "permits", "progress", "results", "variables",
    )  # fmt: skip

    input_failed_at = -1
    in_order = True  # whether a result's position tells which item it came from

    def __init__(self, plan: Plan, results: Any, keeps: bool) -> None:
        Scope.__init__(self, plan.context, plan.deadline)
        self.fn, self.errors, self.owns_context = plan.fn, plan.errors, plan.owns_context
        self.body: Callable[[Any], Any] = plan.body
        self.progress = plan.progress
        self.results = results  # no two threads write one place
        self.keeps = keeps
        # Under a limit, a thread pops a permit before it claims an item, and returns it on leaving.
        self.permits = [None] * plan.width if plan.limited else None
        self.variables = contextvars.copy_context()
        # No lock guards these three: no two threads write one key.
        self.copies: dict[ThreadState, contextvars.Context] = {}  # of `variables`
        self.failures: dict[int, BaseException] = {}  # those that lowered the bound
        self.collected: dict[int, BaseException] = {}  # the others

    # What a kind of input supplies.

    def unclaimed(self) -> bool:
        raise NotImplementedError

    def drive(self) -> None:
        """The owner's part, before it waits for the others."""
        raise NotImplementedError

    # Running.

    def finished(self) -> bool:
        # In this order: whoever claimed the last item was inside by then.
        return (not self.unclaimed() or self.cutoff() < 0) and not self.inside

    def take_permit(self) -> bool:
        try:
            self.permits.pop()  # type: ignore[union-attr]
        except IndexError:
            return False
        return True

    def return_permit(self) -> None:
        """Not called after an exception, which aborts the loop."""
        self.permits.append(None)  # type: ignore[union-attr]
        if self.has_work():
            self.offer()

    def blanks(self, count: int) -> list[Any]:
        """Room for results. Only a timeout has to tell afterwards which places were filled."""
        return [MISSING if self.keeps and self.deadline is not None else None] * count

    def own_variables(self) -> contextvars.Context:
        """This thread's copy of the caller's context variables."""
        state = local.state or this_thread()
        variables = self.copies.get(state)
        if variables is None:
            variables = self.copies[state] = self.variables.copy()
        return variables

    def offer_rest(self) -> None:
        """Called between a thread's first claim and running it, which may take for ever."""
        if self.has_work():
            self.offer()
            if self.pool.standby:
                self.pool.wake_standby()
        else:
            self.pool.wake_next()

    def run_item(self, index: int, item: object) -> float:
        """Run one item under every option. Returns the seconds it took, the progress bar aside."""
        began, counts = time.perf_counter(), True
        try:
            result = self.body(item)
        except BaseException as error:
            counts = self.record_error(index, error)
        else:
            self.record(index, result)
        finally:
            result = item = None  # a traceback holds this frame
        seconds = time.perf_counter() - began
        if counts and self.progress is not None:
            self.count_finished(index, 1)
        return seconds

    def record(self, index: int, result: object) -> None:
        # What an item returns after the deadline may be half a result.
        if self.keeps and not (self.deadlines and reached(self.soonest) and self.cutoff() < 0):
            self.store(index, result)

    def store(self, index: int, value: object) -> None:
        try:
            self.results[index] = value
        except BaseException as error:  # from a reduction's `combine`
            self.fail(index, error)

    def record_error(self, index: int, error: BaseException) -> bool:
        """Record what item `index` raised. False if it was only cancelled, and did not fail."""
        if self.errors != "return" or not isinstance(error, Exception) or index > self.cutoff():
            return self.fail(index, error)
        if not (self.in_order and type(self.results) in (list, dict)):
            note(error, f"raised by {self.name_of(index)}")
        self.store(index, error)
        return True

    def count_finished(self, index: int, count: int) -> None:
        """Advance the progress bar. If it raises, item `index` fails."""
        try:
            advance(self.progress, count)  # type: ignore[arg-type]
        except Exception as error:
            if index in self.failures:
                note_others(self.failures[index], [("the progress bar", error)])
            else:
                note(error, f"raised by the progress bar's update({count})")
                self.fail(index, error, stop=True)
                self.tree.new_epoch()

    def fail(self, index: int, error: BaseException, *, stop: bool = False) -> bool:
        """Record a failure at `index`. False if `error` only says that the item was cancelled."""
        if isinstance(error, KeyboardInterrupt):
            raise error
        if self.is_own_cancellation(index, error):
            if not self.failures_in(index, error):
                return False
            self.collected[index] = error
            return True
        stop = stop or self.errors != "collect"
        # What fails after the loop's own timeout is likelier an effect of that than a cause.
        late = self.cutoff() < 0 and not self.cancelled_from_above()
        if isinstance(error, Exception) and (late or not stop):
            self.collected[index] = error
            return True
        self.failures[index] = error
        locked(self.pool.lock, self._lower_bound, index)
        # A thread that enters later reads the bound for itself, and so must the caller of this.
        if len(self.inside) > (0 if self.owner_stays_outside else 1):
            self.tree.new_epoch()
        return True

    def _lower_bound(self, index: int) -> None:
        self.bound = min(self.bound, index)

    # Beginning and ending.

    def run(self) -> Any:
        """Run the whole loop, and return `results` or raise."""
        try:
            next(self.shard.loops)
            self.shard.open[self] = None
            self.drive()
            if not self.finished():
                self.join()
            self.unlist()
        except BaseException as error:
            self.give_up(error)
            raise
        return self.conclude()

    def give_up(self, error: BaseException) -> None:
        """End the loop for an `error` that struck its owner, which goes on to raise it."""
        try:
            self.unwind(error)
        finally:
            self._note_failures(error)
            flush(self, self.bound)
            if self.inside and self.owns_context:
                self.pool.abandon()
        if not self.inside:
            self.release()

    def conclude(self) -> Any:
        """With nothing running any more, pass on the diagnostics, and return `results` or raise."""
        error = context = None
        try:
            if self.collected or self.failures or self.cutoff() < 0:
                error = self._outcome()
            if self.diagnostics:
                flush(self, self.bound)
            if error is None:
                return self._take_results() if self.errors == "return" else self.results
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

    def _take_results(self) -> Any:
        results = self.results
        if type(results) is not list:
            return results
        try:
            return results.copy()
        finally:
            results.clear()  # the tracebacks among the results hold frames that hold this list

    def release(self) -> None:
        """Let go of the user's objects. A late worker or a traceback may still hold the loop."""
        self.fn = self.body = None  # type: ignore[assignment]
        self.results = self.progress = self.broken = None
        self.variables = NO_VARIABLES
        self.copies = {}
        if self.failures or self.collected:
            self.failures.clear()
            self.collected.clear()
        if self.deadline is not None:
            self.deadline.lift()
        if self.owns_context:
            self.context.close()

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
            note(error, f"raised by {self.name_of(index)}")
            if cut_short:
                note(error, "that loop was also cut short, so lower items may not have run")
        elif broken is not None:
            error = broken
        elif from_above or self.stopped:
            error = CancelledError(f"{self._name()} was cancelled")
            error._failures = self._collected_failures()
        elif cut_short and self.deadline is not None:
            error = TimeoutError(
                f"{self._name()} did not finish within {self.deadline.seconds} seconds"
            )
            if type(self.results) is list and self.keeps:
                finished = {i: each for i, each in enumerate(self.results) if each is not MISSING}
                vars(error)["results"] = finished
        else:
            return self.collected_group()
        self._note_failures(error)
        return error

    def collected_group(self) -> BaseException | None:
        failed = self._collected_failures()
        return BaseExceptionGroup(f"items of {self._name()} failed", failed) if failed else None

    def _collected_failures(self) -> list[BaseException]:
        failed: list[BaseException] = []
        for index in sorted(self.collected):
            for error in self.failures_in(index, self.collected[index]):
                note(error, f"raised by {self.name_of(index)}")
                failed.append(error)
        return failed

    def _note_failures(self, error: BaseException) -> None:
        failed = self.collected.copy() | self.failures.copy()
        others = [index for index, other in failed.items() if other is not error]
        first = heapq.nsmallest(MOST_LISTED, others)
        note_others(error, [(self.name_of(index), failed[index]) for index in first], len(others))

    def _name(self) -> str:
        return f"the parallel loop over {describe(self.fn)}"

    def name_of(self, index: int) -> str:
        if index == self.input_failed_at:
            return f"the input of {self._name()}, at item {index}"
        return f"item {index} of {self._name()}"
