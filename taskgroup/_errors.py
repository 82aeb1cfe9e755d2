"""The exceptions and warnings of the library."""

from collections.abc import Sequence


class DeadlockError(RuntimeError):
    """Tasks wait for each other in a ring, so no schedule could finish them."""

    __module__ = "taskgroup"


class ParallelSafetyWarning(UserWarning):
    """A loop's body writes to something that its items share."""

    __module__ = "taskgroup"


def ring_error(names: Sequence[str]) -> DeadlockError:
    """The error for a ring in which each of `names` waits for the next, the last for the first."""
    ring = " -> ".join([*names, names[0]])
    return DeadlockError(
        f"tasks wait for each other in a ring: {ring}. "
        "Let one of them finish without the result of the next."
    )


def describe(fn: object) -> str:
    """A callable's name for a message, found without running the user's `__repr__`."""
    fn = getattr(fn, "func", fn)  # functools.partial
    name = getattr(fn, "__qualname__", None)
    return name if isinstance(name, str) else type(fn).__qualname__
