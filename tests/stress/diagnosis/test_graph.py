"""The proof, against a model that simply lets every thread run that can."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stress._diagnosis import DetailedDiagnosis
from stress._diagnosis.model import Dump, ObservedPool, ObservedWait, Place, Thread

THREADS = range(1, 5)
POOLS = (10, 11)
places = st.sampled_from(
    [Place(), *(Place(thread=t) for t in THREADS), *(Place(pool=p) for p in POOLS * 2)]
)
mostly = st.sampled_from([True] * 7 + [False])
waits = st.builds(
    ObservedWait,
    st.sampled_from(["all", "any"]),
    st.lists(places, min_size=1, max_size=2).map(tuple),
    mostly.map(lambda yes: not yes),
    mostly,
)


@st.composite
def dumps(draw):
    threads = tuple(
        Thread(t, (), pool=draw(st.sampled_from([*POOLS, None])), wait=draw(waits))
        if draw(mostly)
        else Thread(t, ())
        for t in THREADS
    )
    pools = []
    for pool in POOLS:
        if workers := tuple(t.id for t in threads if t.pool == pool):
            pools.append(ObservedPool(pool, workers, len(workers) + (not draw(mostly)), 1))
    return Dump("probe", threads, pools=tuple(pools))


def never_finish(dump):
    pools = {pool.id: pool for pool in dump.pools}
    done = set()

    def delivers(place):
        if place.pool in pools:
            pool = pools[place.pool]
            return len(pool.workers) < pool.size or bool(done.intersection(pool.workers))
        return place.thread is None or place.thread in done

    for _ in dump.threads:
        for thread in dump.threads:
            wait = thread.wait
            free = wait is None or wait.timed or not wait.certain
            if free or {"all": all, "any": any}[wait.needs](map(delivers, wait.places)):
                done.add(thread.id)
    return set(THREADS) - done


@settings(max_examples=60)
@given(dumps())
def test_proved_exactly_when_some_thread_can_never_finish(dump):
    stuck = never_finish(dump)
    found = DetailedDiagnosis([dump])
    assert found.stuck_threads == stuck
    assert (found.certainty == "proved") == bool(stuck)
    for finding, culprits in zip(found.findings, found.culprits, strict=True):
        assert finding.certainty == "inferred" or {ident for _, ident in culprits} <= stuck
