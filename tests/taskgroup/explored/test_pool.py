"""The context pool under the explorer: unpruned, and with a step at each line of its own code."""

import sys

import pytest

import repro
from taskgroup._base import parking
from taskgroup._core import per_thread, pool, scope, shards, stopping, tree
from taskgroup._groups import cycles, limited, scheduling, task
from taskgroup._loops import chunks, indexed, loop, reduce, short, stream, window
from tests.taskgroup.explored import breakages, programs

LOCK_FREE = [parking, per_thread, pool, scope, shards, stopping, tree]
LOCK_FREE += [cycles, limited, scheduling, task]
LOCK_FREE += [chunks, indexed, loop, reduce, short, stream, window]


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
        each
        if each in (programs.flat, programs.failure)
        else pytest.param(each, marks=pytest.mark.slow)
        for each in programs.ALL
    ],
)
def test_every_schedule_of_lines_with_one_preemption(program):
    assert_exhausted(explore(program, 1))


@pytest.mark.parametrize("breakage", breakages.ALL, ids=lambda each: each.method.__name__)
@pytest.mark.slow
def test_the_explorer_catches_a_pool_broken_on_purpose(breakage, monkeypatch):
    monkeypatch.setattr(breakage.owner, breakage.name, breakage.method)
    result = explore(breakage.program, 2, [sys.modules[breakage.owner.__module__], breakages])
    assert result.verdict == breakage.verdict, result.explain()
    assert result.verdict == "deadlock" or type(result.error) is AssertionError, result.explain()
    assert repro.replay(breakage.program, result.schedule).verdict == breakage.verdict
