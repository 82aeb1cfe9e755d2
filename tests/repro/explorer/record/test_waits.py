"""The names in a report, and what it says about who holds and who waits."""

import linecache
import multiprocessing
import re
import runpy
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass, field

import pytest

import repro
import taskgroup
from taskgroup import llvm


def hang(program, **options):
    result = repro.explore(program, **options)
    assert result.verdict == "deadlock", result.explain()
    return result


def waits(result):
    trace = result._trace
    return [f"{trace.threads[w.thread].name} {w.what}" for w in trace.hang.waits if not w.idle]


def run_all(*bodies, name=None, join=True):
    threads = [threading.Thread(target=body, name=name) for body in bodies]
    for thread in threads:
        thread.start()
    for thread in threads if join else ():
        thread.join()


def take(*locks):
    """Hold them all, and wait for ever."""
    for lock in locks:
        lock.acquire()
    threading.Event().wait()


class Account:
    def __init__(self):
        self.lock = threading.Lock()


@dataclass(slots=True)
class Slotted:
    lock: object = field(default_factory=lambda: threading.Lock())


class Table:
    def __init__(self):
        self.forks = [threading.Lock() for _ in range(2)]


def one_line():
    a = threading.Lock(); b = threading.Lock()  # fmt: skip  # noqa: E702
    take(a, b)


def unpacked():
    a, (b, c) = threading.Lock(), (threading.RLock(), threading.Semaphore())
    take(c, b, a)


def comprehension():
    forks = [threading.Lock() for _ in range(3)]
    take(forks[1], forks[2])


def appended():
    locks = []
    for _ in range(2):
        lock = threading.Lock()
        locks.append(lock)
    take(*locks)


def by_key():
    literal = {"x": threading.Lock()}
    lazy = defaultdict(threading.Lock)
    take(literal["x"], lazy["y"], lazy[7])


def objects():
    alice, bob, slotted = Account(), Account(), Slotted()
    take(bob.lock, alice.lock, slotted.lock)


def tables():
    made = [Table() for _ in range(2)]
    take(made[1].forks[0])


def the_only_one():
    take(Account().lock, Table().forks[1])


def between_processes():
    one, more = multiprocessing.Lock(), {}
    more["key"] = multiprocessing.RLock()
    take(one, more["key"])


def unreachable():
    take(*(Account().lock for _ in range(2)))


@pytest.mark.parametrize(
    ("program", "names"),
    [
        (one_line, ["Lock a", "Lock b"]),
        (unpacked, ["RLock b", "Lock a", "Semaphore c"]),
        (comprehension, ["Lock forks[1]", "Lock forks[2]"]),
        (appended, ["Lock locks[0]", "Lock locks[1]"]),
        (by_key, ["Lock literal['x']", "Lock lazy['y']", "Lock lazy[7]"]),
        (objects, ["Lock bob.lock", "Lock alice.lock", "Lock slotted.lock"]),
        (tables, ["Lock made[1].forks[0]"]),
        (the_only_one, ["Lock Account.lock", "Lock Table.forks[1]"]),
        (between_processes, ["Lock one", "RLock more['key']"]),
        (unreachable, ["Lock Account.lock #1", "Lock Account.lock #2"]),
    ],
)
def test_a_lock_is_named_as_the_program_spells_it(program, names):
    assert list(hang(program)._trace.threads[0].holds) == names


def test_naming_runs_none_of_the_programs_code():
    touched = []

    class Proxy(dict):
        __dict__ = __class__ = property(touched.append)
        items = __iter__ = __repr__ = touched.append

    def program():
        locks = [Proxy(a=threading.Lock())]
        take(dict.get(locks[0], "a"))

    assert hang(program)._trace.threads[0].holds == ("Lock locks[0]['a']",)
    assert not touched


@pytest.mark.parametrize("join", [True, False])
@pytest.mark.parametrize("kind", ["Lock", "Semaphore", "BoundedSemaphore"])
def test_philosophers_with_one_name_make_a_cycle(kind, join):
    def dine(left, right):
        with left, right:
            pass

    def program():
        forks = [getattr(threading, kind)() for _ in range(2)]
        one, other = forks
        run_all(lambda: dine(one, other), lambda: dine(other, one), name="diner", join=join)

    result = hang(program)
    assert result.reason == "lock cycle: each waits for the next: diner #1 -> diner #2 -> diner #1"
    assert waits(result)[1:] == [
        f"diner #1 for {kind} forks[1], held by diner #2",
        f"diner #2 for {kind} forks[0], held by diner #1",
    ]
    assert f"it took {kind} forks[0] at test_waits.py:" in result.explain()
    # Before the last step, too, it is known who holds.
    earlier = [step.threads[1:] for step in result._trace.steps[:-1] if len(step.threads) == 3]
    assert any(len(first.holds + then.holds) == 1 for first, then in earlier)


@pytest.mark.parametrize("kind", ["Lock", "Semaphore"])
def test_a_wait_that_ends_is_recorded_with_its_holder(kind):
    def program():
        lock = getattr(threading, kind)()
        with lock:
            run_all(lock.acquire, join=False)
            time.sleep(1)

    steps = repro.replay(program, "v1-0")._trace.steps
    assert any(step.threads[-1].waits_for == (0,) for step in steps)
    assert steps[-1].threads[0].holds == ()


def test_any_holder_of_a_permit_could_end_the_wait():
    def program():
        slots, both_in = threading.Semaphore(2), threading.Barrier(2)

        def nested():
            with slots:
                both_in.wait()
                with slots:
                    pass

        run_all(nested, nested, name="t")

    result = hang(program)
    assert result._trace.hang.kind == "lock cycle"
    assert result.reason.endswith("t #1 -> t #2 -> t #1")
    assert sorted(waits(result)[1].partition("held by ")[2].split(" and ")) == ["itself", "t #2"]


def test_nobody_holds_a_semaphore_that_signals():
    def program():
        items = threading.Semaphore(0)
        run_all(items.release, items.acquire)
        items.acquire()

    result = hang(program)
    assert waits(result) == ["main in Semaphore.acquire on Semaphore items"]
    assert not any(thread.holds for step in result._trace.steps for thread in step.threads)


@pytest.mark.parametrize(
    ("name", "wait_for"), [("wait", wait), ("as_completed", lambda fs: list(as_completed(fs)))]
)
def test_a_wait_for_several_futures_names_them(name, wait_for):
    def program():
        def task():
            inner = pool.submit(int)
            wait_for([inner])

        with ThreadPoolExecutor(1, "pool") as pool:
            outer = [pool.submit(task), pool.submit(int)]
            wait_for(outer)

    result = hang(program)
    assert waits(result) == [
        f"main in {name}() for Future outer[0], run by pool_0; "
        "Future outer[1], which is still queued",
        f"pool_0 in {name}() for Future inner, which is still queued",
    ]
    assert not any("Waiter" in step.before.target for step in result._trace.steps)


@pytest.mark.parametrize("executor", [ThreadPoolExecutor, taskgroup.ThreadPoolExecutor])
def test_a_cycle_through_a_future(executor):
    def program():
        lock = threading.Lock()
        with executor(1, "pool") as pool, lock:
            future = pool.submit(lock.acquire)
            future.result()

    result = hang(program)
    assert result.reason == "lock cycle: each waits for the next: main -> pool_0 -> main"
    assert re.fullmatch("main for (a Future|Future future), run by pool_0", waits(result)[0])


def test_a_helping_worker_shows_the_task_that_it_took():
    def program():
        lock = threading.Lock()

        def outer_item(index):
            with lock:
                llvm.parallel_for_each_n(0, 2, int)

        with llvm.configure(workers=2, guard="helping"):
            llvm.parallel_for_each_n(0, 2, outer_item)

    result = hang(program, strategy="random")
    assert result.reason.endswith("waits for a lock that it holds lower on its own stack")
    remarks = [line.strip() for line in result.explain().splitlines() if "    ^ " in line]
    assert remarks == [
        "^ takes the lock, in outer_item(index=0)",
        "^ runs a queued task, still holding the lock",
        "^ that task wants the lock, in outer_item(index=1)",
    ]


def test_plain_reentry_is_no_task_and_one_frame_is_not_lower():
    def recursive():
        lock = threading.Lock()

        def visit(depth):
            with lock:
                visit({}.get(depth, depth + 1))

        run_all(lambda: visit(0))

    def in_one_frame():
        lock = threading.Lock()
        with lock, lock:
            pass

    report = hang(recursive).explain()
    assert "^ wants the lock, in visit(depth=1)" in report
    assert "queued task" not in report
    assert hang(in_one_frame).reason == "lock cycle: main waits for a lock that it holds"


def test_a_wait_inside_an_installed_package_shows_the_line_that_called_it(tmp_path):
    path = tmp_path / "site-packages" / "helper.py"
    path.parent.mkdir()
    path.write_text("def enter(lock):\n    lock.acquire()\n")
    enter = runpy.run_path(str(path))["enter"]

    def program():
        lock = threading.Lock()
        enter(lock)
        run_all(lambda: enter(lock))

    report = hang(program, races=False).explain()
    assert re.search(r"helper.py:2 .*\n +called from test_waits.py:\d+  run_all\(lambda", report)
    assert re.search(r"it took Lock lock at test_waits.py:\d+  enter\(lock\)", report)


def test_a_lock_from_an_earlier_run_is_not_named_after_the_result_of_its_first_use():
    kept = {}

    def program():
        taken = kept.setdefault(None, threading.Lock()).acquire()
        assert taken
        take()

    (name,) = hang(program, races=False)._trace.threads[0].holds
    assert name.startswith("Lock used at test_waits.py:")


def test_recording_a_run_leaves_linecache_as_the_program_left_it():
    def program():
        linecache.clearcache()
        with threading.Lock():
            assert not linecache.cache
        take()

    assert "threading.Event().wait()" in hang(program, races=False).explain()
