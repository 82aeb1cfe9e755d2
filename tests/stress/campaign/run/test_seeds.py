from hypothesis import given
from hypothesis import strategies as st

from stress._campaign.run.seeds import Seeds


@given(st.integers(0, 99), st.integers(1, 500), st.integers(1, 9), st.floats(0, 100))
def test_every_seed_is_dealt_once_whatever_the_pace(first, count, jobs, share):
    seeds, dealt = Seeds(first, count), []
    while batch := seeds.take(jobs):
        dealt += batch
        seeds.pace(batch, share)
    assert dealt == list(range(first, first + count))
