"""Finds races in a loop's body before it runs, from its bytecode and the objects it refers to.

docs/internals/races.md says how it works, and what each file is for.
"""

from collections.abc import Callable

from taskgroup._races.analysis import analyse
from taskgroup._races.finding import Finding
from taskgroup._races.peek import class_name
from taskgroup._races.warn import warn_about_races

__all__ = ["Finding", "find_races", "warn_about_races"]


def find_races(fn: Callable[..., object]) -> list[Finding]:
    """List the writes in `fn` that would race if it were the body of a parallel loop.

    It runs none of `fn`'s code and never blocks. Its work is bounded by a count of steps, and does
    not grow with `fn`'s data.

    Args:
        fn: A function, lambda, bound method, partial, class or callable object. Its first
            parameter is taken as the item.

    Returns:
        A `Finding` for each shared name and line, ordered by file and line. Code that could not be
        analysed gives a finding whose `analysed` is false. An empty list is no proof: calls into
        libraries are not followed, and the items are taken to be distinct.

    Raises:
        TypeError: `fn` is not callable.

    Example:
        total = [0]

        def add(x):
            total[0] += x

        assert [finding.name for finding in find_races(add)] == ["total"]
    """
    if not callable(fn):
        raise TypeError(f"find_races needs a callable, not {class_name(type(fn))}")
    return [report.finding for report in analyse(fn)]
