"""Threads that compute for long: few runs, few records, and no race or order is lost."""

import collections
import functools
import itertools
import threading

import pytest

import repro
from repro.explorer._access import detector, loops
from repro.explorer._search import session
from tests.repro.explorer.classics import together


class Box:
    def __init__(self):
        self.n = 0


def bump(box):
    box.n += 1


def bump_item(table):
    table["n"] = table.get("n", 0) + 1


def warm_up():
    for _ in range(3):
        bump(Box())
        bump_item({})


def count_up(rounds):
    n = 0
    while n < rounds:
        n += 1


@pytest.fixture
def short_turns(monkeypatch):
    monkeypatch.setattr(loops, "ROUNDS_PER_TURN", 200)


def after(*computations):
    """Each thread computes, and then signs under a lock. Returns the order of their signatures."""
    lock, order = threading.Lock(), []

    def work(me):
        computations[me]()
        with lock:
            order.append(me)

    together(*(functools.partial(work, me) for me in range(len(computations))))
    return order


def test_private_work_is_not_recorded_and_adds_no_schedule(monkeypatch):
    def compute():
        items, counts, box = [], {}, Box()
        for n in range(1000):
            items.append([n])
            counts[n] = len(items[n])
            bump(box)

    records, record = itertools.count(), detector.Tracker.record
    monkeypatch.setattr(detector.Tracker, "record", lambda *a: (next(records), record(*a)))
    result = repro.explore(lambda: after(compute, compute))
    assert result.verdict == "exhausted"
    assert result.schedules <= 4
    assert next(records) < 2000 * result.schedules  # of some 14,000 accesses a run


@pytest.mark.usefixtures("short_turns")
def test_a_long_loop_can_end_before_a_short_thread_begins():
    def program():
        assert after(lambda: count_up(2000), int) != [0, 1]

    result = repro.explore(program)
    assert result.verdict == "failure"
    assert repro.replay(program, result.schedule).preemptions == 0


@pytest.mark.usefixtures("short_turns")
@pytest.mark.parametrize("kind", ["while", "for"])
def test_a_loop_that_counts_while_it_waits_lets_its_writer_run(kind, monkeypatch):
    monkeypatch.setattr(loops, "_ITEMS_PER_ROUND", 2)

    def program():
        box = Box()

        def wait():
            tries = 0
            while kind == "while" and not box.n:
                tries += 1
            for _ in itertools.count():
                if box.n:
                    break

        together(wait, lambda: (count_up(500), bump(box)))

    assert repro.explore(program, 0).verdict == "exhausted"


@pytest.mark.slow
def test_watched_computing_gets_longer_than_a_stall(monkeypatch):
    monkeypatch.setattr(session, "STALL_SECONDS", 0.1)
    monkeypatch.setattr(session, "_WATCHED_SLOWDOWN", 10_000)

    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert repro.explore(lambda: together(lambda: fibonacci(23))).verdict == "exhausted"


def make_box():
    warm_up()
    box = Box()
    warm_up()
    return box


def through_a_cache():
    get, made = functools.cache(make_box), []

    def work():
        box = get()
        bump(box)
        made.append(box)

    together(work, work)
    return made[0] is not made[1] or made[0].n == 2


def through_a_default():
    table, made = collections.defaultdict(make_box), []

    def work():
        box = table["k"]
        bump(box)
        made.append(box)

    together(work, work)
    return made[0] is not made[1] or made[0].n == 2


def through_an_attribute():
    shared = Box()

    def work():
        shared.n = box = shared.n or make_box()
        warm_up()
        bump(box)
        made.append(box)

    made = []
    together(work, work)
    return made[0] is not made[1] or made[0].n == 2


def to_a_new_thread():
    threading.Thread().start()
    box = make_box()
    other = threading.Thread(target=bump, args=[box])
    other.start()
    warm_up()
    bump(box)
    other.join()
    return box.n == 2


def as_its_attributes():
    shared = Box()

    def work():
        box = make_box()
        box.__dict__ = vars(shared)
        bump(box)

    together(work, work)
    return shared.n == 2


def at_the_address_of_a_dead_one():
    shared = Box()
    together(lambda: (warm_up(), bump_item(vars(shared))), lambda: bump(shared))
    return shared.n == 2


@pytest.mark.parametrize(
    "shares",
    [
        *(through_a_cache, through_a_default, through_an_attribute),
        *(to_a_new_thread, as_its_attributes, at_the_address_of_a_dead_one),
    ],
)
def test_a_busy_site_still_sees_a_new_object_once_it_is_shared(shares, monkeypatch):
    monkeypatch.setattr(detector, "HOT", 1)

    def program():
        assert shares(), "lost update"

    assert "lost update" in repro.explore(program).reason


def test_a_search_takes_the_same_course_once_its_code_is_warm():
    def program():
        next(map(after, [int], [int]))  # Warm code calls `next` from another instruction.

    assert len({repro.explore(program).schedules for _ in range(6)}) == 1
