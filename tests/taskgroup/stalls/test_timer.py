"""When rescues come, on a made-up clock that ticks every 10 ms, with `after` at one second."""

import pytest

from taskgroup._stalls import PoolSample, StallTimer


def rescues(seconds, look, awaited=False):
    """The times of the rescues. `look(now, times so far)` describes the pool."""
    timer, times = StallTimer(), []
    for tick in range(seconds * 100):
        now = tick / 100
        timer.observe(now, look(now, times))
        if timer.is_due(now, 1, awaited=awaited):
            timer.record(now, awaited=awaited)
            times.append(now)
    return times


def about(*times):
    return pytest.approx(list(times), abs=0.15)


@pytest.mark.parametrize(
    "look",
    [
        pytest.param(lambda now, _: PoolSample({1: "a", 2: None}, 5, False), id="a worker moves"),
        pytest.param(lambda now, _: PoolSample({1: now // 0.9}, 5, False), id="short waits"),
        pytest.param(lambda now, _: PoolSample({1: "a"}, 0, False), id="nothing queued"),
    ],
)
def test_no_rescue_without_a_stall(look):
    assert rescues(5, look) == []


def test_rescues_that_free_nobody_come_ever_more_rarely():
    times = rescues(200, lambda _, times: PoolSample({1: "a"}, 99 - len(times), False))
    assert times == about(1, 3, 7, 15, 31, 63, 127, 191)


def test_work_that_keeps_arriving_does_not_stop_the_backing_off():
    assert rescues(20, lambda now, _: PoolSample({1: "a"}, 1 + int(now * 99), False)) == about(
        1, 3, 7, 15
    )


def test_after_a_rescue_that_frees_a_worker_the_next_comes_at_once():
    times = rescues(2, lambda _, times: PoolSample({1: len(times)}, 5 - len(times), True))
    assert times == about(1, 1, 1, 1, 1)


def test_long_waits_that_end_by_themselves_do_not_count_as_freed():
    def look(now, times):
        return PoolSample({1: now // 3}, 99 - len(times), bool(times) and now > times[-1] + 3)

    assert len(rescues(60, look)) == 2


def test_deep_nesting_is_not_held_against_the_pool():
    def look(_, times):
        return PoolSample({1: "a"}, int(len(times) < 4), False)

    assert rescues(9, look) == about(1, 2, 3, 4)
    assert rescues(9, look, awaited=True) == about(1, 1, 1, 1)


def test_a_wait_for_many_tasks_gets_through_them():
    def look(_, times):
        return PoolSample({1: "a"}, 40 - len(times), True)

    assert rescues(2, look, awaited=True)[-1] < 1.5
    times = rescues(70, look)
    assert (times[:5], len(times)) == (about(1, 3, 7, 15, 31), 40)
