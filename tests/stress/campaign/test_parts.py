"""Seeds, pauses, the interval and grouping, with no process started."""

import math
import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro._catalog.runtimes import RUNTIMES, serial_loop
from repro._catalog.shapes import run_shape
from stress._campaign import jitter
from stress._campaign.plans import Incident, WorkloadPlan
from stress._campaign.rate import interval
from stress._campaign.results import Tally
from stress._campaign.seeds import Seeds


def binomial(hits, runs, rate):
    return sum(math.comb(runs, k) * rate**k * (1 - rate) ** (runs - k) for k in hits)


@given(st.integers(1, 60).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_each_end_of_the_interval_leaves_out_two_and_a_half_percent(pair):
    hits, runs = pair
    low, high = interval(hits, runs)
    assert low <= hits / runs <= high
    if hits > 0:
        assert binomial(range(hits, runs + 1), runs, low) == pytest.approx(0.025)
    if hits < runs:
        assert binomial(range(hits + 1), runs, high) == pytest.approx(0.025)


@pytest.mark.parametrize("runs", [1, 20, 100_000, 10**8])
def test_zero_hangs_is_an_upper_bound(runs):
    assert interval(0, runs) == (0, pytest.approx(1 - 0.025 ** (1 / runs), rel=1e-4))


def test_no_runs_say_nothing():
    assert interval(0, 0) == (0, 1)


@given(st.integers(0, 99), st.integers(1, 500), st.integers(1, 9), st.floats(0, 100))
def test_every_seed_is_dealt_once_whatever_the_pace(first, count, jobs, share):
    seeds, dealt = Seeds(first, count), []
    while batch := seeds.take(jobs):
        dealt += batch
        seeds.pace(batch, share)
    assert dealt == list(range(first, first + count))


def pauses_by_item(loop, seed, shape=(3, 2, 2)):
    slept, found = threading.local(), {}

    def visit(path):
        found[path] = vars(slept).pop("seconds", 0)

    run_shape(
        jitter.with_pauses(loop, seed, 2, lambda s: setattr(slept, "seconds", s)), shape, visit
    )
    return found


def on_new_threads(order):
    def loop(n, body):
        for index in order(range(n)):
            thread = threading.Thread(target=body, args=(index,))
            thread.start()
            thread.join()

    return loop


def test_pauses_depend_on_the_seed_and_not_on_the_order_of_items():
    forwards = [pauses_by_item(on_new_threads(list), seed) for seed in range(4)]
    assert forwards == [pauses_by_item(on_new_threads(reversed), seed) for seed in range(4)]
    assert len({tuple(pauses.values()) for pauses in forwards}) == 4


def test_some_seeds_hold_back_the_caller():
    assert any(any(pauses_by_item(serial_loop, seed).values()) for seed in range(20))


def test_a_long_loop_pauses_only_a_few_items():
    with RUNTIMES["stdlib"].open(2) as loop:
        pauses = pauses_by_item(loop, 0, (500,))
    assert 0 < sum(map(bool, pauses.values())) < 30


def test_switch_intervals_span_three_orders_of_magnitude():
    intervals = [jitter.switch_interval(seed) for seed in range(200)]
    assert 5e-6 <= min(intervals) < 1e-5
    assert 2e-3 < max(intervals) <= 5e-3


def test_groups_do_not_depend_on_the_order_of_arrival():
    plan = WorkloadPlan(runtime="buggy", workers=2, shape=(3, 2))
    incidents = [
        Incident(kind="hang" if n % 3 else "failure", seed=n, signature=str(n % 2), summary=str(n))
        for n in range(12)
    ]
    tallies = [Tally(title="", settings={}) for _ in range(2)]
    for tally in tallies:
        for incident in incidents:
            tally.add(incident, plan)
        random.Random(0).shuffle(incidents)
    assert tallies[0] == tallies[1]
    assert (tally.runs, tally.hangs, tally.failures) == (12, 8, 4)
    assert [group.seeds for group in tally.groups] == [[1, 5, 7, 11], [2, 4, 8, 10], [0, 6], [3, 9]]
