"""Known hangs are found, for the right reason, and their corrected twins are cleared."""

import re

import pytest

import repro
from tests.repro.explorer import classics

UNENDING = "a wait that nobody can end"


def waits(result):
    trace = result._trace
    return {wait.thread: wait.on for wait in trace.hang.waits if not wait.idle}


@pytest.mark.parametrize(
    ("name", "kind", "who_waits_for_whom"),
    [
        ("starvation", "pool starvation", {0: (1,), 1: (1, 2), 2: (1, 2)}),
        ("lock_cycle", "lock cycle", {0: (1,), 1: (2,), 2: (1,)}),
        ("lost_wakeup", UNENDING, {0: (1,), 1: ()}),
        ("philosophers", "lock cycle", {0: (1,), 1: (2,), 2: (3,), 3: (1,)}),
    ],
)
def test_a_known_hang_is_found_and_named(name, kind, who_waits_for_whom):
    result = repro.explore(getattr(classics, name))
    assert (result.verdict, result._trace.hang.kind) == ("deadlock", kind)
    assert waits(result) == who_waits_for_whom


def test_notify_for_notify_all_strands_a_producer_and_a_consumer():
    result = repro.explore(classics.bounded_buffer)
    assert result._trace.hang.kind == UNENDING
    stranded = [thread for thread in result._trace.threads[1:] if thread.state == "blocked"]
    assert sorted(thread.where.function.rpartition(".")[2] for thread in stranded) == [
        "put",
        "take",
    ]


@pytest.mark.parametrize("name", ["lock_cycle", "lost_wakeup", "philosophers", "bounded_buffer"])
def test_its_corrected_twin_is_exhausted(name):
    result = repro.explore(getattr(classics, f"{name}_corrected"), timeout=None)
    assert (result.verdict, result.preemptions, result.schedule) == ("exhausted", 2, None)
    assert "up to 2 preemptions" in result.explain()


@pytest.mark.slow
def test_a_second_pool_cures_starvation_at_the_bound_that_shows_it():
    assert repro.explore(classics.starvation, 1, timeout=None).verdict == "deadlock"
    assert repro.explore(classics.starvation_corrected, 1, timeout=None).verdict == "exhausted"


@pytest.mark.slow
def test_seven_philosophers_deadlock_within_a_few_thousand_runs():
    result = repro.explore(lambda: classics.philosophers(seats=7), max_schedules=4000, timeout=None)
    assert (result.verdict, result._trace.hang.kind) == ("deadlock", "lock cycle")


def test_the_bound_is_kept_and_the_fewest_preemptions_come_first():
    assert repro.explore(classics.lock_cycle, 0).verdict == "exhausted"
    for bound in (1, 3, None):
        found = repro.explore(classics.lock_cycle, bound)
        assert repro.replay(classics.lock_cycle, found.schedule).preemptions == 1


@pytest.mark.parametrize("strategy", ["random", "pct", "pileup"])
@pytest.mark.slow
def test_a_sample_is_seeded_and_what_it_finds_is_shrunk(strategy):
    def search(seed):
        return repro.explore(classics.philosophers, strategy=strategy, seed=seed, races=False)

    results = [search(seed) for seed in range(4)]
    assert results[0] == search(0)
    assert len({result.schedules for result in results}) > 1
    for result in results:
        again = repro.replay(classics.philosophers, result.schedule)
        assert (again.verdict, again.preemptions) in [("deadlock", 1), ("deadlock", 2)]


@pytest.mark.parametrize("strategy", ["random", "pct", "pileup"])
def test_a_sample_is_never_a_pass(strategy):
    result = repro.explore(classics.lock_cycle_corrected, strategy=strategy, max_schedules=10)
    assert (result.verdict, result.schedules, result.preemptions) == ("inconclusive", 10, None)


def test_the_report_has_a_column_for_each_thread_with_the_users_lines():
    result = repro.explore(classics.lock_cycle)
    lines = result.explain().splitlines()
    (header,) = [line for line in lines if line.startswith(" step")]
    for name, source in [("Thread-1", "with a, b:"), ("Thread-2", "with b, a:")]:
        row = next(line for line in lines if source in line)
        assert re.match(r"classics\.py:\d+ ", row[header.index(name) :])
    assert "  Thread-1 (forward) waits for Lock b, held by Thread-2 (backward)" in lines
    assert lines[-1] == f'  repro.replay(program, "{result.schedule}")'
    assert max(map(len, lines)) <= 100
