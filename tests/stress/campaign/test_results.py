"""The interval of a rate, and grouping."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stress._campaign.plans import Incident, WorkloadPlan
from stress._campaign.rate import interval
from stress._campaign.results import CampaignResult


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


def test_groups_do_not_depend_on_the_order_of_arrival():
    plan = WorkloadPlan(runtime="buggy", workers=2, shape=(3, 2))
    incidents = [
        Incident(kind="hang" if n % 3 else "failure", seed=n, signature=str(n % 2), summary=str(n))
        for n in range(12)
    ]
    campaigns = [CampaignResult(title="", settings={}) for _ in range(2)]
    for campaign in campaigns:
        for incident in incidents:
            campaign.add(incident, plan)
        random.Random(0).shuffle(incidents)
    assert campaigns[0] == campaigns[1]
    assert (campaign.runs, campaign.hangs, campaign.failures) == (12, 8, 4)
    assert [group.seeds for group in campaign.groups] == [
        [1, 5, 7, 11],
        [2, 4, 8, 10],
        [0, 6],
        [3, 9],
    ]
