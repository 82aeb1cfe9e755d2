"""A group's `limit` and `timeout`, and what `cancel` leaves to be raised."""

import threading

import pytest

from taskgroup import (
    CancelledError,
    Context,
    DeadlockError,
    TaskGroup,
    cancelled,
    parallel_for,
    parallel_imap,
    parallel_map,
    sleep,
)
from tests.taskgroup.loops.tools import Boom, boom, every_loop, meeting, notes, reached


class Requests:
    """Counts how many are under way. The first `together` of them wait for each other."""

    def __init__(self, together):
        self.meet, self.tickets = meeting(together), [None] * together
        self.running, self.sizes = set(), []
        self.lock = threading.Lock()

    def __call__(self, key):
        with self.lock:
            self.running.add(key)
            self.sizes.append(len(self.running))
            early = self.tickets and not self.tickets.pop()
        self.meet() if early else sleep(0)
        self.running.remove(key)
        return key


def test_the_limit_covers_a_recursive_crawl():
    request = Requests(2)

    def crawl(page):
        if page > 1:
            request(page)
        for link in (2 * page, 2 * page + 1):
            if link < 128:
                group.spawn(crawl, link)

    with Context(8), TaskGroup(limit=2) as group:
        group.spawn(crawl, 1)
    assert (len(request.sizes), max(request.sizes)) == (126, 2)


@pytest.mark.parametrize("in_a_task", [False, True])
def test_result_keeps_to_the_limit(in_a_task):
    request = Requests(2)

    def fetch_all():
        return parallel_map(lambda x: group.spawn(request, x).result(), range(40))

    with Context(8), TaskGroup(limit=2) as group:
        assert (group.spawn(fetch_all).result() if in_a_task else fetch_all()) == list(range(40))
    assert max(request.sizes) == 2


@pytest.mark.parametrize("limit", [1, 2])
def test_tasks_that_wait_for_their_children_do_not_starve_under_a_limit(limit):
    def fib(n):
        return n if n < 2 else sum(t.result() for t in [group.spawn(fib, n - k) for k in (1, 2)])

    with TaskGroup(limit=limit) as group:
        assert group.spawn(fib, 10).result() == 55


def test_a_long_chain_and_a_cycle_under_a_limit():
    with TaskGroup(limit=1) as group:
        task = group.spawn(int)
        for _ in range(600):
            task = group.spawn(lambda before: before.result() + 1, task)
        assert task.result() == 600
    with pytest.raises(ExceptionGroup) as caught, Context(1), TaskGroup(limit=1) as group:
        tasks = [group.spawn(lambda i: tasks[i].result(), other) for other in (1, 0)]
    assert caught.group_contains(DeadlockError)


def test_a_failure_under_a_limit_cancels_the_queue():
    with pytest.raises(ExceptionGroup), TaskGroup(limit=1) as group:
        group.spawn(boom)
        last = [group.spawn(int) for _ in range(50)][-1]
    with pytest.raises(CancelledError):
        last.result()


def test_a_timeout_stops_the_tasks_and_notes_what_failed_after_it(clock):
    def late():
        clock.now = 10
        assert cancelled()
        boom("late")

    with pytest.raises(TimeoutError, match=r"TaskGroup .* 5 seconds") as caught:  # noqa: SIM117
        with Context(1), TaskGroup(timeout=5) as group:
            early, _, never = group.spawn(str, 1), group.spawn(late), group.spawn(int)
    assert "Boom: late" in notes(caught.value)
    assert early.result() == "1"
    with pytest.raises(CancelledError):
        never.result()


@pytest.mark.parametrize(
    "wait",
    [
        lambda group: group.spawn(sleep, 1000),
        lambda group: group.spawn(sleep, 1000).result(),
        lambda group: parallel_for(sleep, [1000] * 9),
        lambda group: sleep(1000),
    ],
    ids=["task", "result", "loop", "sleep"],
)
def test_a_timeout_reaches_the_block_too(wait):
    with pytest.raises(TimeoutError), TaskGroup(timeout=0.01) as group:
        wait(group)
    assert not cancelled()


def test_whatever_stopped_the_group_before_its_timeout_decides(clock):
    with pytest.raises(ExceptionGroup), TaskGroup(timeout=5) as group:
        with pytest.raises(Boom):
            group.spawn(boom).result()
        clock.now = 10
    with TaskGroup(timeout=5) as group:
        group.cancel()
        clock.now = 20
    with pytest.raises(TimeoutError), TaskGroup(timeout=5):  # noqa: SIM117
        with pytest.raises(CancelledError), TaskGroup(timeout=50):
            clock.now = 30


def test_a_timeout_that_was_met_stops_nothing_later(clock):
    with TaskGroup(timeout=5):
        results = parallel_imap(abs, range(50))
        next(results)
    clock.now = 10
    assert list(results) == list(range(1, 50))


@pytest.mark.parametrize("option", [{"limit": 0}, {"limit": "2"}, {"timeout": "5"}])
def test_bad_options(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        TaskGroup(**option)


@every_loop
@pytest.mark.parametrize("outer", [None, "raise", "collect"])
def test_cancel_raises_what_a_loop_had_collected(loop, outer):
    def item(x):
        boom() if x == 0 else group.cancel()

    def task(_=None):
        loop(item, range(9), errors="collect")

    with pytest.raises(ExceptionGroup) as caught, Context(1), TaskGroup() as group:
        group.spawn(parallel_for, task, [0], errors=outer) if outer else group.spawn(task)
    assert [type(error) for error in caught.value.exceptions] == [Boom]


def test_a_cancellation_with_a_note_is_still_no_failure():
    def task():
        group.cancel()
        try:
            sleep(1000)
        except CancelledError as error:
            error.add_note("while it waited")
            raise

    with TaskGroup() as group:
        cut_short = group.spawn(task)
    with pytest.raises(CancelledError):
        cut_short.result()


def test_cancel_leaves_the_blocks_own_loops_alone():
    with TaskGroup() as group:
        group.cancel()
        assert parallel_map(abs, [-1]) == [1]


def test_a_group_whose_exit_never_ran_is_cancelled_when_it_is_dropped(context):
    started, stopped = threading.Event(), threading.Event()

    def task():
        started.set()
        with pytest.raises(CancelledError):
            sleep(1000)
        stopped.set()

    group = TaskGroup().__enter__()
    group.spawn(task)
    reached(started)
    del group
    reached(stopped)
    assert context.statistics().active == 0
