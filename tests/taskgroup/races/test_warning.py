import functools
import gc
import threading
import warnings
import weakref

import pytest

import taskgroup
from taskgroup import Context, ParallelSafetyWarning, parallel_for, parallel_map
from taskgroup._races import bytecode, entry, warn, warn_about_races
from tests.support import python, script
from tests.taskgroup.races.table import Case

RACY = "out = [0]\ndef body(x):\n    out[0] += 1\n    return x\n"


def racy():
    """A body that no test has seen."""
    return Case("", RACY).load()["body"]


@pytest.fixture
def seen(monkeypatch):
    """Every warning, from any thread. The filter is `always`, so that a repeat would show."""
    caught = []
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        monkeypatch.setattr(warnings, "showwarning", lambda *details: caught.append(details[:4]))
        yield caught


def test_the_loop_warns_once_at_the_write_and_runs(seen):
    out = [0]

    def body(x):
        out[0] += x

    with Context(workers=1, check_races=True):
        parallel_for(body, [1, 2])
        parallel_for(body, [3])
    ((message, category, filename, line),) = seen
    assert (category, filename) == (ParallelSafetyWarning, __file__)
    assert line == body.__code__.co_firstlineno + 1
    assert "`out`" in str(message)
    assert out == [6]


@pytest.mark.parametrize(
    "loop",
    [
        parallel_map,
        lambda *args: list(taskgroup.parallel_imap(*args)),
        functools.partial(taskgroup.parallel_reduce, combine=max, initial=0),
    ],
)
def test_every_kind_of_loop_checks_its_body(loop, seen):
    with Context(workers=2, check_races=True):
        loop(lambda x: x, [1, 2])
        assert seen == []
        loop(racy(), [1, 2])
    assert [line for *_, line in seen] == [3]


def test_each_of_several_iterables_gives_a_part_of_the_item(seen):
    out, totals = [0, 0], {"a": 0}

    def own_slot(i, x):
        out[i] += x

    def by_key(x, key=None):
        if key is not None:
            totals[key] += x

    with Context(workers=1, check_races=True):
        parallel_for(own_slot, range(2), [1, 2])
        assert seen == []
        parallel_for(by_key, [1, 2], "aa")
    ((message, *_),) = seen
    assert "`totals`" in str(message)


def test_a_task_is_checked_only_as_part_of_a_loops_body(seen):
    task = racy()

    def spawn(x):
        with taskgroup.TaskGroup() as group:
            group.spawn(task, x)

    with Context(workers=1, check_races=True):
        spawn(1)
        assert seen == []
        parallel_for(spawn, [1, 2])
    assert [line for *_, line in seen] == [3]


def test_the_environment_turns_it_on():
    program = RACY + "import taskgroup\nprint(taskgroup.parallel_map(body, [7]))"
    done = python("-c", program, env={"TASKGROUP_CHECK_RACES": "1"})
    assert done.stdout == "[7]\n"
    assert done.stderr.startswith("<string>:3: ParallelSafetyWarning: ")


def test_while_it_is_off_it_is_not_even_imported():
    program = "import sys, taskgroup; taskgroup.parallel_for(abs, [1]); print(*sys.modules)"
    assert "_races" not in script(program, env={"TASKGROUP_CHECK_RACES": ""})


def test_several_races_make_one_warning(seen):
    warn_about_races(Case("", "def body(x):\n    a.n = x\n    b.n = x\n").load()["body"])
    ((message, *_, line),) = seen
    assert line == 2 and "`a.n`" in str(message) and "<case>:3: " in str(message)


def test_a_closure_made_for_each_outer_item_is_one_body(seen):
    out = [0] * 8

    def outer(i):
        def inner(j):
            out[i] += j

        parallel_for(inner, range(2))

    with Context(workers=4, check_races=True):
        parallel_for(outer, range(8))
    assert len(seen) == 1


def test_bodies_that_share_a_wrapper_are_told_apart(seen):
    def wrap(fn):
        return lambda x: fn(x)

    class Wrap:
        def __init__(self, fn):
            self.fn = fn

        def __call__(self, x):
            return self.fn(x)

    for wrapper in (wrap, Wrap, functools.partial, functools.cache):
        seen.clear()
        first, second = racy(), racy()
        for body in (lambda x: x, first, second, first):
            warn_about_races(wrapper(body))
        assert len(seen) == 2


def test_a_wrapper_remembers_nothing_of_a_dead_body_whose_id_another_may_get(seen):
    def wrap(fn):
        return lambda x: fn(x)

    for _ in range(5):
        warn_about_races(wrap(racy()))
        gc.collect()
        assert warn._warned_about(wrap(None).__code__) == {}
    assert len(seen) == 5


def test_a_repeat_is_not_analysed_again(seen, monkeypatch):
    analysed = []
    monkeypatch.setattr(warn, "analyse", lambda *_: analysed.append(1) or [])
    for n in range(5):
        warn_about_races(functools.partial(lambda a, x, n=n: x, [n]))
    assert analysed == [1]


def test_threads_that_arrive_together_get_one_warning(seen):
    bodies, barrier = [racy() for _ in range(10)], threading.Barrier(8)

    def arrive():
        for body in bodies:
            barrier.wait()
            warn_about_races(body)

    threads = [threading.Thread(target=arrive) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) == len(bodies)


def test_nothing_of_the_users_is_kept(seen):
    namespace = Case("", "class Job:\n    def run(self, x):\n        self.n += 1\n").load()
    job = namespace["Job"]()
    gc.collect()
    sizes = len(warn._checked), len(warn._warned)
    gc.disable()
    try:
        warn_about_races(job.run)
        instance, code = weakref.ref(job), weakref.ref(job.run.__code__)
        del job, namespace
        assert instance() is None  # at once: not even a cycle holds it
    finally:
        gc.enable()
    gc.collect()
    assert len(seen) == 1 and code() is None
    assert len(warn._checked) <= sizes[0] and len(warn._warned) <= sizes[1]


def test_an_error_filter_stops_a_racy_loop_every_time():
    body = racy()
    with warnings.catch_warnings(), Context(workers=1, check_races=True):
        warnings.simplefilter("error", ParallelSafetyWarning)
        for _ in range(2):
            with pytest.raises(ParallelSafetyWarning):
                parallel_for(body, [1])
    assert body.__globals__["out"] == [0]


def test_a_gap_is_shown_at_the_loop_and_stops_nothing(seen, monkeypatch):
    monkeypatch.setattr(warn, "_checked", {})
    warnings.simplefilter("error")
    with Context(workers=1, check_races=True):
        assert parallel_map(abs, [-1]) == parallel_map(abs, [1]) == [1]
    ((message, _, filename, _),) = seen
    assert "`abs` was not analysed" in str(message) and filename == __file__


def test_an_unknown_python_warns_once_for_all_bodies(seen, monkeypatch):
    monkeypatch.setattr(warn, "_checked", {})
    monkeypatch.setattr(bytecode, "_NEWEST", (3, 10))
    warnings.simplefilter("error")
    with Context(workers=1, check_races=True):
        for body in (racy(), abs, lambda x: x, racy()):
            assert parallel_map(body, [1]) == [1]
            gc.collect()
    ((message, *_),) = seen
    assert "here it checks no body" in str(message)


def test_a_fault_in_the_check_stops_nothing_and_leaves_nothing_behind(seen, monkeypatch):
    with Context(workers=1, check_races=True):
        with monkeypatch.context() as patch:
            patch.setattr(entry, "translate", lambda code: 1 / 0)
            assert parallel_map(racy(), [1]) == [1]
        parallel_for(racy(), [1])
    first, second = (str(message) for message, *_ in seen)
    assert "not analysed: the check failed with ZeroDivisionError" in first
    assert "`out`" in second


def test_a_filter_can_name_the_users_module(seen):
    warnings.filterwarnings("ignore", category=ParallelSafetyWarning, module=Case.__module__)
    warn_about_races(racy())
    assert seen == []
