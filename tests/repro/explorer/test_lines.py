"""Preempting between lines and instructions."""

import sys
import threading
from contextlib import nullcontext

import pytest

import repro
from tests.repro.explorer.classics import together


def two_lines(make_lock=nullcontext):
    n = 0
    lock = make_lock()

    def increment():
        nonlocal n
        with lock:
            x = n
            n = x + 1

    together(increment, increment)
    assert n == 2, "lost update"


def one_line():
    n = [0]

    def increment():
        n[0] += 1

    together(increment, increment)
    assert n == [2], "lost update"


@pytest.mark.parametrize(
    "source", [__name__, __file__, sys.modules[__name__], two_lines, "tests.repro"]
)
def test_a_lost_update_is_found_between_lines_and_the_schedule_remembers_which(source):
    result = repro.explore(two_lines, lines=[source], races=False)
    assert (result.verdict, str(result.error)[:11]) == ("failure", "lost update")
    assert "n = x + 1  [preempted]" in result.explain()
    assert repro.replay(two_lines, result.schedule).verdict == "failure"


def test_without_lines_it_is_missed_and_the_result_says_that_it_could_be():
    result = repro.explore(two_lines, races=False)
    assert result.verdict == "exhausted"
    assert "A race on data that no lock guards can be missed" in result.assumptions[0]
    result = repro.explore(two_lines, lines=["json"], races=False)
    assert "No code of the chosen" in result.assumptions[0]


def test_a_lock_cures_it():
    result = repro.explore(lambda: two_lines(threading.Lock), 1, lines=[__name__], prune=True)
    assert result.verdict == "exhausted"
    assert "pruned" not in result.explain()


def test_an_update_on_one_line_needs_instructions():
    assert repro.explore(one_line, lines=[__name__], races=False).verdict == "exhausted"
    for _ in range(3):
        result = repro.explore(one_line, instructions=True, races=False)
        assert result.verdict == "failure"
        assert repro.replay(one_line, result.schedule).verdict == "failure"


def test_lambdas_and_generators_take_the_same_steps_once_they_are_warm():
    def program():
        together(lambda: sorted((n for n in range(3)), key=lambda n: -n), int)

    for _ in range(2):
        assert repro.explore(program, 1, lines=[__name__]).verdict == "exhausted"


def test_a_spin_on_a_plain_flag_lets_its_writer_run():
    def program():
        flag = []
        threading.Thread(target=flag.append, args=[1]).start()
        while not flag: pass  # fmt: skip  # noqa: E701

    result = repro.explore(program, 0, lines=[__name__])
    assert result.verdict == "exhausted"
    assert "Scheduling is fair" in result.assumptions[-1]
