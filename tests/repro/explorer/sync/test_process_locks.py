"""The locks of `multiprocessing`, between the threads of one process."""

import multiprocessing

import pytest

import repro
from tests.repro.explorer.classics import together
from tests.repro.explorer.support import outcomes
from tests.repro.explorer.sync.test_adopt import in_both_orders


def test_a_cycle_is_found():
    result = repro.explore(lambda: in_both_orders(multiprocessing.Lock(), multiprocessing.RLock()))
    assert result.reason.startswith("lock cycle")


def test_locks_from_before_the_search_are_controlled_and_left_free():
    first, second = multiprocessing.RLock(), multiprocessing.Semaphore()

    def take(*locks):
        for lock in locks:
            lock.acquire()
        for lock in locks:
            lock.release()

    def program():
        together(lambda: take(first, first, second), lambda: take(second, first))

    assert repro.explore(program).verdict == "deadlock"
    assert first.acquire(False) and second.acquire(False)


@pytest.mark.slow
def test_an_event_can_be_waited_for_and_can_time_out():
    def program():
        event, seen = multiprocessing.Event(), []
        together(lambda: seen.append(event.wait(60)), event.set)
        return seen[0]

    assert outcomes(program, preemptions=1) == {True, False}


@pytest.mark.slow
def test_a_release_too_many_raises_as_it_always_does():
    with pytest.raises(ValueError, match="too many times"):
        raise repro.explore(lambda: multiprocessing.Lock().release()).error
