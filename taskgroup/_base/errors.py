"""The exceptions and warnings of the library."""

import concurrent.futures
from collections.abc import Sequence


class CancelledError(concurrent.futures.CancelledError):
    """A loop, a task or a `sleep` was cut short, so it has no result.

    Let it pass: the loop or group that was stopped raises the cause. Catching it undoes nothing,
    since the work stays cancelled and its loop will not return as complete.

        try:
            parallel_for(upload, parts)
        except CancelledError:
            discard(parts)
            raise
    """

    # What failed inside the work before it was cancelled, for the group above it to raise.
    _failures: Sequence[BaseException] = ()


class DeadlockError(RuntimeError):
    """Tasks wait for each other in a cycle, so no schedule could finish them.

    `result()` raises it in place of hanging, and the message names the cycle:

        tasks wait for each other in a cycle: task 0 (load) -> task 1 (parse) -> task 0 (load)
    """


class ParallelSafetyWarning(UserWarning):
    """A loop's body writes to something that its items share.

    It is issued under `Context(check_races=True)`. To make it stop the loop:

        warnings.simplefilter("error", ParallelSafetyWarning)
    """


def cycle_error(names: Sequence[str]) -> DeadlockError:
    """The error for a cycle in which each of `names` waits for the next, the last for the first."""
    cycle = " -> ".join([*names, names[0]])
    return DeadlockError(
        f"tasks wait for each other in a cycle: {cycle}. "
        "Let one of them finish without the result of the next."
    )


def describe(fn: object) -> str:
    """A callable's name for a message, found without running the user's `__repr__`."""
    fn = getattr(fn, "func", fn)  # functools.partial
    name = getattr(fn, "__qualname__", None)
    return name if isinstance(name, str) else type(fn).__qualname__


def is_second_interrupt(error: BaseException | None) -> bool:
    """Whether `error` is a Ctrl-C that came while an earlier one was being handled."""
    if not isinstance(error, KeyboardInterrupt):
        return False
    seen, earlier = {id(error)}, error.__context__
    while earlier is not None and id(earlier) not in seen:
        if isinstance(earlier, KeyboardInterrupt):
            return True
        seen.add(id(earlier))
        earlier = earlier.__context__
    return False
