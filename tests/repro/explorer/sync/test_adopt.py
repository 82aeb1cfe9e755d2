"""Locks, queues, pools and threads that were made before the search."""

import _thread
import collections
import concurrent.futures as futures
import functools
import itertools
import queue
import threading
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from threading import Lock, RLock

import pytest

import repro
import taskgroup
from repro._explore import open_session
from repro.explorer import Run, real_time
from repro.explorer._sync import REAL_CLOCK
from tests.repro.explorer.classics import together


def in_both_orders(a, b):
    def take(a, b):
        with a, b:
            pass

    together(lambda: take(a, b), lambda: take(b, a))


FIRST, SECOND = Lock(), RLock()
PAIR = (Lock(), Lock())
NAMED = collections.namedtuple("Named", "a b")(Lock(), Lock())
TABLE = {"locks": [Lock(), threading.Condition()]}


@dataclass
class Account:
    lock: object = field(default_factory=Lock)

    @property
    def pair(self):
        return PAIR


class Slotted:
    __slots__ = ("lock",)
    shared = Lock()

    def __init__(self):
        self.lock = Lock()


ACCOUNT, SLOTTED = Account(), Slotted()


@pytest.mark.parametrize(
    "locks",
    [
        lambda: (FIRST, SECOND),
        lambda: PAIR,
        lambda: NAMED,
        lambda: ACCOUNT.pair,
        lambda: TABLE["locks"],
        lambda: (ACCOUNT.lock, Account().lock),
        lambda: (SLOTTED.lock, Slotted.shared),
        lambda a=Lock(), *, b=Lock(): (a, b),  # noqa: B008
    ],
)
def test_locks_made_before_the_search_are_controlled_and_then_given_back(locks):
    before = locks()[0]
    assert repro.explore(lambda: in_both_orders(*locks())).reason.startswith("lock cycle")
    assert locks()[0] is before
    assert before.acquire(blocking=False)
    before.release()


def test_events_and_queues_made_before_the_search_start_afresh():
    event, items, simple = threading.Event(), queue.Queue(), SimpleQueue()
    simple.put("first")

    def program():
        assert (event.is_set(), items.qsize(), simple.qsize()) == (False, 0, 1)
        together(event.set, lambda: (items.put(1), simple.put(2)))

    assert repro.explore(program, 1).verdict == "exhausted"
    assert (event.is_set(), items.qsize(), simple.qsize()) == (False, 0, 1)


def test_a_lock_that_was_held_starts_held():
    gate = Lock()
    gate.acquire()
    assert repro.explore(gate_keeper := lambda: gate.acquire()).verdict == "deadlock"
    assert repro.explore(lambda: together(gate_keeper, gate.release)).verdict == "exhausted"


def make_and_cycle(make):
    make("a"), make("b")
    return lambda: in_both_orders(make("a"), make("b"))


def test_locks_in_an_unlimited_cache_and_from_the_low_level_module_are_controlled():
    assert repro.explore(make_and_cycle(functools.cache(lambda name: Lock()))).verdict == "deadlock"
    result = repro.explore(lambda: in_both_orders(_thread.allocate_lock(), _thread.RLock()))
    assert result.verdict == "deadlock"


@pytest.mark.parametrize("races", [True, False])
def test_a_lock_that_stays_real_is_no_pass(races):
    result = repro.explore(make_and_cycle(functools.lru_cache(lambda name: Lock())), races=races)
    assert result.verdict == "inconclusive"
    assert "outside the explorer's control at test_adopt.py:" in result.reason


def test_an_executor_that_was_never_used_starts_afresh_and_is_given_back():
    with futures.ThreadPoolExecutor(1) as pool:
        assert repro.explore(lambda: pool.submit(int).result()).verdict == "exhausted"
        nested = repro.explore(lambda: pool.submit(lambda: pool.submit(int).result()).result())
        assert nested.reason.startswith("pool starvation")
        assert pool.submit(int, "3").result() == 3


@pytest.mark.parametrize(
    "make", [futures.ThreadPoolExecutor, taskgroup.ThreadPoolExecutor, taskgroup.Context]
)
def test_a_pool_with_threads_of_its_own_is_refused_and_unharmed(make):
    def use():
        if make is taskgroup.Context:
            return taskgroup.parallel_map(abs, [-1, -2], context=pool)
        return list(pool.map(abs, [-1, -2]))

    pool = make(2)
    with pool:
        use()
        assert "pool or a thread outside the explorer's control" in repro.explore(use).reason
        assert use() == [1, 2]


def test_the_callers_context_is_not_the_programs():
    with taskgroup.Context(2) as context:
        taskgroup.parallel_map(abs, range(50))
        before = context.statistics()  # Its worker may still be on its way to sleep.
        result = repro.explore(lambda: taskgroup.parallel_map(abs, [-1, -2]), 1)
        assert result.verdict == "exhausted"
        assert replace(context.statistics(), idle=before.idle) == before


@pytest.mark.parametrize("make", [queue.Queue, SimpleQueue])
@pytest.mark.parametrize("timeout", [None, 5])
def test_waiting_for_a_slow_outside_thread_is_no_deadlock_and_no_failure(make, timeout):
    requests, go_on = make(), threading.Event()

    def serve():
        go_on.wait()
        requests.qsize()

    def program():
        answer = futures.Future()
        requests.put(answer)
        answer.result(timeout)

    server = threading.Thread(target=serve)
    server.start()
    try:
        assert "outside the explorer's control" in repro.explore(program).reason
        assert repro.explore(lambda: threading.Event().wait()).verdict == "deadlock"
    finally:
        go_on.set()
        server.join()


INSTALLED = """
    import functools, threading
    class Registry:
        lock = threading.Lock()
    class _Config:
        def __init__(self):
            self.changed = threading.Condition()
    _config = _Config()
    def locks():
        return Registry.lock, _config.changed
    named = functools.lru_cache(lambda name: threading.Lock())
    def cached_locks():
        return named("a"), named("b")
"""


def test_an_installed_packages_locks_are_controlled_and_given_back(write_module):
    library = write_module("locking_library", INSTALLED, installed=True)()
    before = library.Registry.lock
    report = repro.explore(lambda: in_both_orders(*library.locks())).explain()
    assert "Lock Registry.lock, held by" in report
    assert "_Config.changed, held by" in report
    assert library.Registry.lock is before


def test_a_real_lock_that_only_a_rare_schedule_of_a_library_uses_is_no_pass(write_module):
    use = "\n    def use():\n        with cached_locks()[0]: pass"
    library = write_module("locking_library", INSTALLED + use, installed=True)()
    library.cached_locks()

    def program():
        order = []
        together(*(lambda n=n: order.append(n) for n in range(3)))
        if order == [1, 2, 0]:
            together(library.use, library.use)

    result = repro.explore(program, 0)
    assert result.verdict == "inconclusive"
    assert "outside the explorer's control at locking_library.py:" in result.reason


def test_a_librarys_defaultdict_makes_controlled_locks(write_module):
    source = "import collections, threading\nlocks = collections.defaultdict(threading.Lock)"
    library = write_module("keyed_locks", source, installed=True)()
    result = repro.explore(lambda: in_both_orders(library.locks[1], library.locks[2]))
    assert result.verdict == "deadlock"
    assert library.locks.default_factory is threading.Lock


def test_a_name_that_is_reached_twice_does_not_lead_into_its_substitute(write_module):
    module = write_module("timed", "from time import monotonic\ndef now(): return monotonic()")()
    assert repro.explore(lambda: module.now()).verdict == "exhausted"


def test_code_stays_watched_after_a_run_that_looks_for_real_locks():
    space = {}
    exec(compile("def add(box): box[0] += 1", "adding.py", "exec"), space)
    runs = itertools.count(1)

    def program():
        if next(runs) >= 3:  # Of these runs, only the fourth has a profiler.
            together(*[functools.partial(space["add"], [0])] * 2)

    with open_session(program, version=2) as session:
        session.monitor.watch(learn=True)
        for _ in range(5):
            session.monitor.findings.points.clear()
            session.execute(Run({}))
    assert session.monitor.findings.points


def test_the_explorers_own_clock_stays_real_though_the_program_leads_to_it():
    real = dict(REAL_CLOCK)
    with open_session(lambda: real_time()):
        assert real == REAL_CLOCK
