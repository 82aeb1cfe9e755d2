"""Which schedules a search runs first, and that `races=False` runs those of the first release."""

import functools
import queue
import sys
import threading
import zlib

import pytest

import repro
from repro.explorer import Session
from repro.explorer._search import search
from tests.repro.explorer import classics
from tests.repro.explorer.classics import together


# The last column is a CRC-32 of every run's switches in order, taken from that release.
@pytest.mark.parametrize(
    ("name", "options", "runs", "digest"),
    [
        ("philosophers", {}, 30, 3601593225),
        ("lock_cycle_corrected", {}, 58, 3222017990),
        ("philosophers_corrected", {"prune": True}, 75, 467446120),
        ("bounded_buffer_corrected", {"prune": True, "preemptions": None}, 81, 2275952285),
        ("lost_wakeup_corrected", {"preemptions": 3}, 44, 3212616325),
    ],
)
def test_without_races_the_runs_are_the_released_ones(name, options, runs, digest, monkeypatch):
    if options.get("prune") and sys.version_info < (3, 12):
        pytest.skip("a warm call has another offset there, so that release's own runs vary")
    switches, execute = [], Session.execute

    def note(session, run, *more):
        switches.append(run.switches)
        return execute(session, run, *more)

    monkeypatch.setattr(Session, "execute", note)
    result = repro.explore(getattr(classics, name), races=False, timeout=None, **options)
    assert (result.schedules, zlib.crc32(repr(switches[:runs]).encode())) == (runs, digest)


def test_a_preemption_is_tried_long_before_many_threads_have_run_in_every_order():
    def program():
        counts = [0]

        def add():
            counts[0] += 1

        together(*[add] * 8)
        assert counts[0] == 8

    assert repro.explore(program, max_schedules=20).verdict == "failure"


def alternating():
    """It fails only if the threads take turns, which needs two preemptions."""
    log = []

    def sign(name):
        log.append(name)
        log.append(name)

    together(functools.partial(sign, "a"), functools.partial(sign, "b"))
    assert log != ["a", "b", "a", "b"]


@pytest.fixture
def early_walks(monkeypatch):
    """Random walks come first, as they would beside a long backlog."""
    monkeypatch.setattr(search, "LONG_BACKLOG", 0)
    take = search.Search._take_walk
    monkeypatch.setattr(
        search.Search, "_take_walk", lambda self: (run for _ in range(60) for run in take(self))
    )


@pytest.mark.usefixtures("early_walks")
def test_a_walks_bug_beyond_the_bound_is_named_and_leaves_the_verdict():
    result = repro.explore(alternating, 1)
    assert result.verdict == "exhausted"
    schedule = result.assumptions[-1].partition("Replay ")[2].split()[0]
    again = repro.replay(alternating, schedule)
    assert (again.verdict, again.preemptions) == ("failure", 2)


@pytest.mark.usefixtures("early_walks")
def test_a_walks_bug_beyond_the_bound_is_the_verdict_if_the_search_cannot_finish():
    runs = repro.explore(alternating, 1).schedules
    result = repro.explore(alternating, 1, max_schedules=runs - 1)
    assert (result.verdict, result.schedules) == ("failure", runs - 1)


def test_no_thread_is_preempted_before_a_step_that_races_with_nothing():
    def program():
        shared, own = threading.Lock(), [queue.SimpleQueue(), queue.SimpleQueue()]

        def work(me):
            for _ in range(10):
                own[me].put(0)
            with shared:
                pass

        together(lambda: work(0), lambda: work(1))

    result = repro.explore(program)
    assert (result.verdict, result.schedules < 10) == ("exhausted", True), result.explain()
