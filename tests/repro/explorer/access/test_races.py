"""Searching with switch points at contested data: what is found, reported and replayed."""

import itertools
import linecache
import pickle
import queue
import random
import threading
import time

import pytest

import repro
import taskgroup
from repro.explorer._access import calls, monitor
from tests.repro.explorer import classics
from tests.repro.explorer.classics import together


def use_after_release():
    lock, table = threading.Lock(), {}

    def use(key):
        mine = {"open": True}
        with lock:
            for old in table.values():
                old["open"] = False
            table.clear()
            table[key] = mine
        assert mine["open"], "evicted"

    together(lambda: use("a"), lambda: use("b"))


class Account:
    def __init__(self):
        self.balance = self.visits = 0

    def deposit(self):
        self.note = "nobody reads this"[: self.visits]
        before = self.balance
        self.balance = before + 1


def lost_update():
    account = Account()
    together(account.deposit, account.deposit)
    assert account.balance == 2


def test_data_that_is_used_after_its_lock_is_released():
    assert repro.explore(use_after_release, races=False).verdict == "exhausted"
    result = repro.explore(use_after_release)
    assert (result.verdict, str(result.error)[:7]) == ("failure", "evicted")
    assert result.schedule.startswith("v2-")
    again = repro.replay(use_after_release, result.schedule)
    assert (again.verdict, again.preemptions) == ("failure", 1)


def test_the_report_names_the_variable_and_the_two_lines_and_no_others():
    result = repro.explore(lost_update)
    for report in (result.explain(), repro.replay(lost_update, result.schedule).explain()):
        contested = report.partition("Contested")[2].partition("\n\n")[0].splitlines()[1:]
        assert contested[0] == "  self.balance"
        assert {line.split("  ")[-1] for line in contested[2::2]} == {
            "before = self.balance",
            "self.balance = before + 1",
        }
        assert "self.note" not in report
        assert max(map(len, report.partition("Traceback")[0].splitlines())) <= 100
    assert len(result.schedule.partition("-A")[2]) == 8  # the one point at which it switches


def test_a_result_with_races_can_be_pickled():
    result = repro.explore(lost_update)
    assert "self.balance = before + 1" in pickle.loads(pickle.dumps(result)).explain()


def test_the_report_names_a_write_that_was_still_to_come():
    def program():
        published = []

        def make():
            account = Account()
            published.append(account)
            account.owner = "me"

        together(make, lambda: published and published[0].owner)

    result = repro.explore(program)
    assert isinstance(result.error, AttributeError)
    assert "  account.owner\n" in result.explain()
    assert "is about to write it" in result.explain()


def test_a_sample_finds_races_too():
    result = repro.explore(lost_update, strategy="pct", max_schedules=500)
    assert repro.replay(lost_update, result.schedule).verdict == "failure"


@pytest.mark.slow
def test_a_wrong_lock_on_a_path_that_one_order_of_threads_takes():
    def program():
        lock, a, b = threading.Lock(), threading.Lock(), threading.Lock()
        order, state = [], {"version": 0}

        def register(name):
            with lock:
                order.append(name)

        def writer():
            for version in (1, 2):
                with a:
                    state["version"] = version

        def reader():
            seen = []
            for _ in range(2):
                with b:
                    seen.append(state["version"] if order == [2, 0, 1] else 0)
            assert seen != [1, 2]

        together(*(lambda n=n: register(n) for n in range(3)))
        together(writer, reader)

    assert repro.explore(program).verdict == "failure"


def test_a_name_that_is_read_long_before_any_run_writes_it():
    def program():
        lock, order, account = threading.Lock(), [], Account()
        account.frozen = False

        def reader():
            with lock:
                order.append("reader")
            assert account.frozen == account.frozen

        def writer():
            with lock:
                late = bool(order)
            if late:
                account.frozen = True

        together(writer, reader)

    assert repro.explore(program).verdict == "failure"


def test_the_standard_library_is_watched_too(tmp_path):
    def program():
        linecache.cache[name] = (1, 0.0, ["\n"], name)
        together(lambda: linecache.cache.pop(name, None), lambda: reader(name))

    def reader(key):
        if key in linecache.cache:
            assert linecache.getlines(key) == ["\n"]

    name = str(tmp_path / "gone.txt")
    result = repro.explore(program)
    assert result.verdict == "failure", result.explain()


def test_items_of_a_parallel_loop_race_although_no_lock_lies_between_them():
    def program():
        account = Account()
        with taskgroup.Context(2):
            taskgroup.parallel_for(lambda _: account.deposit(), range(2))
        assert account.balance == 2

    result = repro.explore(program)
    assert repro.replay(program, result.schedule).verdict == "failure"
    assert "self.balance" in result.explain()


@pytest.mark.parametrize("delay", [0, 1])
def test_a_spin_on_a_plain_flag_lets_its_writer_run(delay):
    def program():
        account = Account()

        def write():
            time.sleep(delay)
            account.balance = 1

        threading.Thread(target=write).start()
        while account.balance == 0:
            pass

    assert repro.explore(program, 1).verdict == "exhausted"


def test_looking_into_a_queue_without_its_lock_is_tried_in_both_orders(capsys):
    def program():
        items = queue.Queue()
        together(lambda: items.put(1), lambda: print(len(items.queue)))

    result = repro.explore(program)
    assert set(capsys.readouterr().out.split()) == {"0", "1"}
    assert "pruned" not in result.explain()


def test_a_thread_that_has_only_read_the_clock_can_be_overtaken():
    def program():
        lock, stamps = threading.Lock(), []

        def stamp():
            now = time.monotonic()
            with lock:
                stamps.append(now)

        together(stamp, stamp)
        assert stamps == sorted(stamps)

    assert repro.explore(program).verdict == "failure"


def test_an_error_in_the_watching_is_not_the_programs_and_not_a_pass(monkeypatch):
    monkeypatch.setattr(calls, "call", lambda *args: 1 / 0)
    result = repro.explore(classics.lost_wakeup_corrected)
    assert (result.verdict, result.error) == ("inconclusive", None)
    assert "no fault of the program's (ZeroDivisionError" in result.reason


def test_on_an_unknown_python_hangs_are_found_and_nothing_passes(monkeypatch):
    monkeypatch.setattr(monitor, "CAN_READ_FRAMES", False)
    assert repro.explore(classics.lock_cycle).verdict == "deadlock"
    assert "Python is too new" in repro.explore(classics.lock_cycle_corrected).reason
    assert repro.explore(classics.lock_cycle_corrected, races=False).verdict == "exhausted"


STATEMENTS = (
    *("x = 1", "x = y + 2", "y = 3", "y += x", "seen = x", "seen = y", "log.append(me)"),
    *("seen = len(log)", "table[me] = x", "seen = tuple(table)", "seen = table.get(0)"),
    *("with a: x += 1", "with a: seen = y", "with b: y = me", "with a: log.append(y)"),
    *("done.set()", "seen = done.is_set()", "if x: y = 7", "with a, b: seen = x"),
)
RANDOM_PROGRAM = """
def program():
    x = y = 0
    log, table, a, b, done = [], {{}}, threading.Lock(), threading.Lock(), threading.Event()
    learnt = [None] * 3
{functions}
    together({names})
    report((x, y, log, table, learnt))
"""


def random_program(seed, folder, report):
    rng = random.Random(seed)
    few = rng.sample(STATEMENTS, 4)
    functions = []
    for me, length in enumerate(rng.choice([(2, 2), (3, 1), (1, 1, 1), (2, 1, 1)])):
        body = ["nonlocal x, y", f"me, seen = {me}, None", *rng.choices(few, k=length)]
        body = "".join(f"        {line}\n" for line in [*body, "learnt[me] = seen"])
        functions.append(f"    def thread{me}():\n{body}")
    names = ", ".join(f"thread{me}" for me in range(len(functions)))
    source = RANDOM_PROGRAM.format(functions="".join(functions), names=names)
    space = {"threading": threading, "together": together, "report": report}
    exec(compile(source, str(folder / "random_program.py"), "exec"), space)
    return space["program"], source


@pytest.mark.parametrize(
    ("seeds", "bound"), [(range(1), 1), pytest.param(range(1, 12), 1, marks=pytest.mark.slow)]
)
def test_every_outcome_of_switching_at_each_instruction_is_reached(seeds, bound, tmp_path, capsys):
    for seed, races in itertools.product(seeds, (False, True)):
        program, source = random_program(seed, tmp_path, print)
        result = repro.explore(program, bound, races=races, instructions=not races, timeout=None)
        assert result.verdict == "exhausted", result.explain()
        outcomes = set(capsys.readouterr().out.splitlines())
        if not races:
            expected = outcomes
        assert outcomes == expected, source
