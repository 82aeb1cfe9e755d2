"""The context pool under the explorer: unpruned, and with a step at each line of its own code."""

import inspect
import sys
import textwrap

import pytest

import repro
from taskgroup._base import parking
from taskgroup._core import pool, scope
from taskgroup._groups import cycles, tasks
from taskgroup._loops import imap, indexed, loop, reduce, stream
from tests.taskgroup.explored import programs

LOCK_FREE = [imap, indexed, loop, parking, pool, reduce, cycles, scope, stream, tasks]


def explore(program, preemptions, lines=LOCK_FREE):
    return repro.explore(program, preemptions, lines=lines, prune=False, timeout=None, races=False)


def assert_exhausted(result):
    assert result.verdict == "exhausted", result.explain()
    assert result.schedules > 1


@pytest.mark.parametrize("preemptions", [1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("program", programs.ALL)
def test_every_schedule_of_lock_operations(program, preemptions):
    assert_exhausted(explore(program, preemptions, lines=()))


@pytest.mark.parametrize(
    "program",
    [
        each if each in programs.DEEPER else pytest.param(each, marks=pytest.mark.slow)
        for each in programs.ALL
    ],
)
def test_every_schedule_of_lines_with_one_preemption(program):
    assert_exhausted(explore(program, 1))


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("program", programs.DEEPER)
def test_every_schedule_of_lines_with_two_preemptions(program):
    assert_exhausted(explore(program, 2))


# The method, the text to change in it and what to put there, a program, and what then goes wrong.
BREAKAGES = {
    "a thread leaves without waking the owner": (
        scope.Scope.leave, "if self.waiters:", "if False:", programs.flat, "deadlock",
    ),
    "a waiter sleeps without looking again": (
        scope.Scope.wait,
        "if not until() and self._find_beneath(index) is None:",
        "if True:",
        programs.inner_loop_is_parallel,
        "deadlock",
    ),
    "a worker sleeps without looking again": (
        pool.Pool._sleep, " and self.find() is None:", ":",
        programs.second_loop_is_parallel, "deadlock",
    ),
    "a waiter helps with unrelated work": (
        scope.Scope._find_beneath, " and work.is_beneath(self, index)", "",
        programs.lock_across_an_inner_loop, "deadlock",
    ),
    "new work does not wake the waiters above it": (
        loop.Loop.offer_rest, "self.wake_waiters_above()", "pass",
        programs.inner_loop_is_parallel, "deadlock",
    ),
    "a loop returns while an item runs": (
        loop.Loop.finished, " and not self.inside", "", programs.flat, "failure",
    ),
    "a claim takes two steps": (
        stream.StreamLoop.work,
        "item = waiting.pop(index, _TAKEN)",
        "item = waiting.get(index, _TAKEN)\n            waiting.pop(index, None)",
        programs.streamed,
        "failure",
    ),
    "a failure stops lower items too": (
        loop.Loop._lower_bound, "min(self.bound, index)", "-1", programs.failure, "failure",
    ),
}  # fmt: skip


@pytest.mark.parametrize("breakage", BREAKAGES.values(), ids=BREAKAGES)
def test_the_explorer_catches_a_pool_broken_on_purpose(breakage, monkeypatch):
    method, old, new, program, verdict = breakage
    lines, first = inspect.getsourcelines(method)
    source = "".join(lines)
    assert source.count(old) == 1, "the method has changed: write this breakage again"
    # Under its own file's name, so that the broken method is preempted line by line as well.
    source = "\n" * (first - 1) + textwrap.dedent(source.replace(old, new))
    module, made = sys.modules[method.__module__], {}
    exec(compile(source, module.__file__, "exec"), vars(module), made)
    owner, name = method.__qualname__.split(".")
    monkeypatch.setattr(getattr(module, owner), name, made[name])

    result = explore(program, 2)
    assert result.verdict == verdict, result.explain()
    assert verdict == "deadlock" or isinstance(result.error, AssertionError), result.explain()
    assert repro.replay(program, result.schedule).verdict == verdict
