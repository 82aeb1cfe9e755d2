"""A pruned search has the outcomes of the unpruned one, on random small programs."""

import itertools
import queue
import random
import threading
import time
from contextlib import suppress

import pytest

import repro
from repro.explorer._search import Search, Session, Settings
from repro.explorer._search import search as _search
from tests.repro.explorer.classics import together

LOCKED = ("a", "b", "ab", "ba", "try", "own", "wait", "timed", "notify", "put", "get", "poll")
LOCKED += ("set", "is_set", "park", "unpark", "enlist", "wake", "alive", "sleep")
RACY = ("a", "b", "put", "poll", "claim", "write", "read")


class World:
    def __init__(self, threads):
        self.locks = {"a": threading.Lock(), "b": threading.Lock()}
        self.logs = {"a": [], "b": []}
        self.changed = threading.Condition()
        self.items = queue.SimpleQueue()
        self.event = threading.Event()
        self.parking = threading.Lock()
        self.parking.acquire()
        self.signals = []
        self.tickets = itertools.count()
        self.unguarded = None
        self.threads = threads

    def do(self, op, me):
        """What the thread learns from the operation."""
        match op:
            case "a" | "b":
                with self.locks[op]:
                    self.logs[op].append(me)
            case "ab" | "ba":
                with self.locks[op[0]]:
                    self.do(op[1], me)
            case "try":
                if got := self.locks["a"].acquire(blocking=False):
                    self.locks["a"].release()
                return got
            case "own":
                with threading.Lock():
                    pass
            case "wait" | "timed":
                with self.changed:
                    return self.changed.wait(None if op == "wait" else 1)
            case "notify":
                with self.changed:
                    self.changed.notify()
            case "put":
                self.items.put(me)
            case "get":
                return self.items.get()
            case "poll":
                return self.items.qsize()
            case "set" | "is_set":
                return getattr(self.event, op)()
            case "park":
                self.parking.acquire()
            case "unpark":
                try:
                    self.parking.release()
                except RuntimeError:
                    return "was free"
            case "enlist":
                signal = threading.Lock()
                signal.acquire()
                with self.locks["b"]:
                    self.signals.append(signal)
                signal.acquire()
            case "wake":
                with self.locks["b"], suppress(RuntimeError):
                    for signal in self.signals:
                        signal.release()
                    return len(self.signals)
            case "alive":
                return me != 1 or self.threads[0].is_alive()
            case "spawn":
                threading.Thread(target=self.do, args=("b", -me)).start()
            case "sleep":
                time.sleep(me + 1)
                return round(time.monotonic() - self.began)
            case "claim":
                return next(self.tickets)
            case "write":
                self.unguarded = me
            case "read":
                return self.unguarded


def outcomes(scripts, bound, prune, watched=set, races=False):
    """Every end that the search reaches, deadlocks too, and how many runs that took."""
    ends, runs, current = set(), 0, []

    def program():
        world = World([])
        world.began = time.monotonic()
        learnt = [[] for _ in scripts]
        current[:] = learnt, world.logs

        def follow(me):
            for op in scripts[me]:
                seen = world.do(op, me)
                learnt[me].append(seen)

        for me in range(len(scripts) - 1):
            world.threads.append(threading.Thread(target=follow, args=[me]))
            world.threads[-1].start()
        follow(len(scripts) - 1)

    with Session(program) as session:
        session.watched = watched()
        for run in Search(session, Settings(bound, prune=prune, timeout=None, races=races))._runs():
            session.execute(run, lambda run=run: ends.add((run.outcome, repr(current))))
            runs += 1
    assert {outcome for outcome, _ in ends} <= {"finished", "deadlock"}
    return ends, runs


def random_scripts(seed, ops, bound):
    rng = random.Random(seed)
    few = rng.sample(ops, 3)
    sizes = {1: [(3, 3), (1, 1, 2)], 2: [(3, 2), (1, 1, 1)], None: [(1, 2), (2, 1)]}[bound]
    scripts = [rng.choices(few, k=length) for length in rng.choice(sizes)]
    if bound == 1 and len(scripts) == 2:
        rng.choice(scripts)[rng.randrange(3)] = "spawn"
    return scripts


def compare(seeds, ops, bound, prune, races=False):
    saved = 0
    for seed in seeds:
        scripts = random_scripts(seed, ops, bound)
        expected, all_runs = outcomes(scripts, bound, False, races=races)
        found, runs = outcomes(scripts, bound, prune, races=races)
        assert found == expected, scripts
        saved += all_runs - runs
    assert saved > 0 or len(seeds) < 10  # A few small programs may have nothing to prune.


SEEDS = [range(3), pytest.param(range(3, 30), marks=[pytest.mark.slow, pytest.mark.timeout(300)])]


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
@pytest.mark.parametrize("bound", [1, 2, None])
def test_pruning_loses_nothing_where_locks_guard_the_data(seeds, bound):
    compare(seeds, LOCKED, bound, True)


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
@pytest.mark.parametrize("bound", [2, None])
@pytest.mark.parametrize("races", [True, False])
def test_pruning_by_accesses_loses_nothing_where_they_do_not(seeds, bound, races, monkeypatch):
    monkeypatch.setattr(_search, "UNPRUNED_RUNS", 0)
    compare(seeds, RACY, bound, None, races)


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
@pytest.mark.parametrize("bound", [1, 2])
def test_preempting_only_before_racing_steps_loses_nothing(seeds, bound):
    compare(seeds, (*LOCKED, *RACY[-3:] * 3), bound, None, races=True)


@pytest.mark.parametrize("bound", [2, None])
def test_a_delay_is_tried_after_each_order_of_the_reads_of_the_clock(bound):
    def program():
        times = {}

        def read(name):
            times[name] = time.monotonic()

        together(lambda: read("a"), lambda: read("b"))
        assert times["a"] <= times["b"]

    assert repro.explore(program, bound).verdict == "failure"


def test_a_thread_may_be_delayed_while_another_is_about_to_end():
    def program():
        items, times = queue.SimpleQueue(), queue.SimpleQueue()
        threading.Thread(target=lambda: (times.put(time.monotonic()), items.put(0))).start()
        if not times.empty():
            assert time.monotonic() - times.get() < 1

    assert repro.explore(program, None).verdict == "failure"


@pytest.mark.parametrize(
    ("scripts", "bound"),
    [
        ([["is_set"], ["set"]], 1),  # one thread takes the event's lock, and the other only looks
        ([["unpark", "unpark"], ["unpark", "park"]], 2),
        ([["wake", "wake"], ["enlist"]], None),  # the second wake races with the sleeper
        ([["alive"], ["own", "alive"]], 1),  # two threads' first steps act on the same thread
        ([["try", "sleep"], ["sleep"]], None),  # the clock moves between `start` and `sleep`
    ],
)
def test_steps_that_only_seem_independent(scripts, bound):
    assert outcomes(scripts, bound, True)[0] == outcomes(scripts, bound, False)[0]


@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
def test_passing_over_releases_loses_nothing(seeds):
    class Everything(set):
        def __contains__(self, item):
            return True

    for seed in seeds:
        scripts = random_scripts(seed, LOCKED, 1)
        assert outcomes(scripts, 1, False)[0] == outcomes(scripts, 1, False, Everything)[0], scripts


def test_pruning_allows_for_an_operand_that_is_held_across_steps(monkeypatch, capsys):
    def program():
        total, lock, order = [0], threading.Lock(), []

        def sign(name):
            for _ in range(3):
                with lock:
                    order.append(name)
            return 1

        def add():
            total[0] += sign("a")

        def write():
            total[0] = 10
            sign("w")

        thread = threading.Thread(target=add)
        thread.start()
        write()
        thread.join()
        print(total, *order)

    repro.explore(program, None, prune=False, races=False)
    expected = set(capsys.readouterr().out.splitlines())
    monkeypatch.setattr(_search, "UNPRUNED_RUNS", 0)
    repro.explore(program, None, races=False)
    assert set(capsys.readouterr().out.splitlines()) == expected


def claims():
    tickets, got = itertools.count(), {}

    def claim(name):
        with threading.Lock():
            pass
        got[name] = next(tickets)

    together(*(lambda name=name: claim(name) for name in "abc"))
    assert got != {"a": 2, "b": 1, "c": 0}


def test_a_lock_free_claim_is_lost_only_on_the_callers_word(monkeypatch):
    trusting = repro.explore(claims, None, prune=True)
    assert trusting.verdict == "exhausted"
    assert "sound only if threads touch shared data under a common lock" in trusting.assumptions[1]
    assert repro.explore(claims, None).verdict == "failure"
    monkeypatch.setattr(_search, "UNPRUNED_RUNS", 0)
    assert repro.explore(claims, None, races=False).verdict == "failure"


def test_giving_way_before_a_step_that_is_no_branch_loses_no_schedule():
    def program():
        items = [1]

        def take():
            for each in [""] * 1100 + [items]:  # Only the last round touches shared data.
                size = len(each)
            if size:
                items.pop()

        together(take, take)

    assert "IndexError" in repro.explore(program).reason
