"""Find the hang, and read its fix from the source."""

import difflib
import inspect
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from repro._demo.moves import follow
from repro._demo.port_game import PortGame, PortMove, thread_order
from repro._demo.program import nested_loops
from repro._demo.session import SharedSession
from repro._demo.wording import brief
from repro.explorer import Result, Settings, skip_rest
from taskgroup.llvm import _PortView

PREEMPTIONS = 1  # enough for this hang, and quick


class FoundHang(NamedTuple):
    result: Result
    moves: list[PortMove]
    fixed: list[PortMove]  # on `fixed`, with the threads in the same order as far as they can be

    @property
    def parting(self) -> int:
        """The index of the first move that differs."""
        pairs = enumerate(zip(self.moves, self.fixed, strict=False))
        return next(index for index, (one, other) in pairs if brief(one) != brief(other))


def _loops_only(runtime: str) -> Callable[[], None]:
    """The orders in which the workers can stop afterwards would double a search."""
    return nested_loops(runtime, after=skip_rest)


def find_hang(session: SharedSession) -> FoundHang:
    result = session.search(_loops_only("buggy"), Settings(PREEMPTIONS, prune=True, timeout=None))
    if result.verdict != "deadlock" or result.schedule is None:
        raise RuntimeError(f"the buggy guard did not hang: {result.reason}")
    order = thread_order(session, "buggy", result.schedule)
    buggy, fixed = (follow(session, PortGame(guard), order) for guard in ("buggy", "fixed"))
    return FoundHang(result, buggy, fixed)


def prove_finishes(session: SharedSession, runtime: str) -> Result:
    # The port touches shared data only under locks, so pruning is sound there.
    is_port = runtime != "context"
    program = _loops_only(runtime) if is_port else nested_loops(runtime)
    result = session.search(program, Settings(PREEMPTIONS, prune=is_port, timeout=None))
    if result.verdict != "exhausted":
        raise RuntimeError(f"{runtime} did not always finish: {result.reason}")
    return result


def leave_source(guard: str) -> tuple[int, list[str]]:
    """The first line's number and the lines of that guard's `leave`."""
    lines, first = inspect.getsourcelines(_PortView.leave(guard))
    return first, textwrap.dedent("".join(lines)).splitlines()


def the_fix() -> list[str]:
    """A diff from the buggy `leave`'s body to the fixed one's. Lines start with -, + or a space."""
    before, after = leave_source("buggy")[1][1:], leave_source("fixed")[1][1:]
    return list(difflib.unified_diff(before, after, lineterm=""))[3:]
