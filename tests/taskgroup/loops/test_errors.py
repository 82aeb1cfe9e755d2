import dataclasses
import threading
import traceback
import types

import pytest

from taskgroup import Context, cancelled, parallel_for, parallel_imap, parallel_map, parallel_reduce
from tests.taskgroup.loops.tools import (
    Boom,
    boom,
    every_loop,
    meeting,
    notes,
    reached,
    until_cancelled,
)


@every_loop
def test_the_lowest_failure_wins_though_it_comes_last(loop):
    meet, recorded, lowest = meeting(3), threading.Event(), Boom("lowest")

    def body(x):
        meet()
        if x == 1:
            raise KeyError("first in time")
        if x == 2:
            until_cancelled()
            recorded.set()
            raise OSError("late")
        reached(recorded)
        assert not cancelled()
        raise lowest

    with pytest.raises(Boom) as caught:
        loop(body, range(3))
    assert caught.value is lowest
    assert traceback.extract_tb(lowest.__traceback__)[-1].line == "raise lowest"
    assert "raised by item 0" in lowest.__notes__[0]
    assert "item 1 " in lowest.__notes__[1] and "KeyError: 'first in time'" in lowest.__notes__[1]
    assert "item 2 " in lowest.__notes__[2] and "OSError: late" in lowest.__notes__[2]


@every_loop
def test_no_higher_item_starts_after_a_failure(loop):
    meet, ran = meeting(4), []

    def body(x):
        ran.append(x)
        meet()
        boom() if x == 0 else until_cancelled()

    with pytest.raises(Boom):
        loop(body, range(1000))
    assert sorted(ran) == [0, 1, 2, 3]


@every_loop
@pytest.mark.parametrize("failing", [0, 255, 256, 3000, 5999])
def test_every_lower_item_still_runs_with_its_inner_loops(loop, failing):
    ran = []

    def body(x):
        if x == failing:
            boom(x)
        parallel_for(ran.append, [x]) if x % 500 == 0 else ran.append(x)

    with pytest.raises(Boom) as caught:
        loop(body, range(6000))
    assert f"item {failing} of" in notes(caught.value)
    assert sorted(x for x in ran if x < failing) == list(range(failing))


def test_a_failure_in_a_cancelled_inner_loop_is_not_lost():
    inner_running = threading.Event()

    def inner(_):
        inner_running.set()
        until_cancelled()
        raise OSError("while cleaning up")

    def outer(x):
        parallel_for(inner, [0]) if x else reached(inner_running) or boom()

    with pytest.raises(Boom) as caught:
        parallel_for(outer, range(2))
    assert "OSError: while cleaning up" in notes(caught.value)


def test_a_nested_failure_notes_its_index_at_each_level():
    with pytest.raises(Boom) as caught:
        parallel_for(
            lambda i: parallel_for(lambda j: (i, j) == (2, 1) and boom(), [0, 1]), range(3)
        )
    assert [note.split(" of ")[0] for note in caught.value.__notes__] == [
        "raised by item 1",
        "raised by item 2",
    ]


@every_loop
def test_collect_runs_everything_and_groups_failures_in_order(loop):
    ran = []
    with pytest.raises(ExceptionGroup) as caught:
        loop(lambda x: ran.append(x) or (x % 100 == 7 and boom(x)), range(1000), errors="collect")
    assert [error.args[0] for error in caught.value.exceptions] == list(range(7, 1000, 100))
    assert len(ran) == 1000


@pytest.mark.parametrize("kind", [list, iter])
def test_return_puts_each_exception_in_its_place(kind):
    def odd_fails(x):
        return boom(x) if x % 2 else x

    results = parallel_map(odd_fails, kind(range(4)), errors="return")
    assert list(map(repr, results)) == ["0", "Boom(1)", "2", "Boom(3)"]
    results = parallel_for(odd_fails, kind(range(3)), errors="return")
    assert list(map(repr, results)) == ["None", "Boom(1)", "None"]


@every_loop
@pytest.mark.parametrize("errors", ["raise", "collect", "return"])
@pytest.mark.parametrize("urgent", [KeyboardInterrupt, SystemExit])
def test_no_mode_swallows_ctrl_c_or_an_exit_on_a_worker(loop, errors, urgent):
    meet, main = meeting(2), threading.current_thread()

    def body(_):
        meet()
        if threading.current_thread() is not main:
            raise urgent

    with pytest.raises(urgent):
        loop(body, range(2), errors=errors)


@pytest.mark.parametrize("index", [0, 2000])
def test_stop_iteration_does_not_end_a_loop_quietly(index):
    with pytest.raises(StopIteration):
        parallel_map(lambda x: x == index and next(iter(())), range(3000))


def test_an_exception_that_takes_no_notes_is_still_raised():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    def body(x):
        raise Frozen(x)

    with pytest.raises(Frozen):
        parallel_for(body, range(4))


def test_an_exception_keeps_the_context_that_it_had_in_its_item():
    def body(_):
        try:
            raise KeyError
        except KeyError:
            boom()

    try:
        raise OSError
    except OSError:
        with pytest.raises(Boom) as caught:
            parallel_for(body, [0])
    assert isinstance(caught.value.__context__, KeyError)


def test_a_failing_combine_reaches_the_caller():
    with pytest.raises(Boom):
        parallel_reduce(int, range(10), combine=lambda a, b: boom(), initial=0)


@every_loop
def test_nothing_runs_after_the_loop_has_raised(loop):
    meet, ended = meeting(4), []

    def body(x):
        meet()
        boom() if x == 0 else until_cancelled()
        ended.append(sum(range(100_000)))

    with pytest.raises(Boom):
        loop(body, range(4))
    assert len(ended) == 3


@pytest.mark.parametrize("extra", range(7))
def test_runaway_recursion_is_a_recursion_error_and_not_a_hang(extra):
    def descend(_):
        parallel_for(descend, [0])

    def padded(frames):
        padded(frames - 1) if frames else parallel_for(descend, [0, 1])

    with Context(2):
        with pytest.raises(RecursionError):
            padded(extra)
        assert sorted(parallel_map(meeting(2), range(2))) == [0, 1]


def test_a_returned_error_names_its_item_where_its_position_does_not():
    results = parallel_imap(lambda n: 1 / n, [3, 0, 5], ordered=False, errors="return")
    (error,) = [result for result in results if isinstance(result, Exception)]
    assert notes(error).startswith("raised by item 1 ")
    error = parallel_reduce(boom, [0], combine=lambda a, b: b, initial=0, errors="return")
    assert notes(error).startswith("raised by item 0 ")


def test_notes_are_capped(clock):
    shared = Boom()

    def raises_the_same(_):
        raise shared.with_traceback(None)

    with pytest.raises(ExceptionGroup) as group:
        parallel_for(raises_the_same, range(500), errors="collect")
    assert len(group.value.exceptions) == 500
    assert len(shared.__notes__) == 51

    def fails(x):
        clock.now = x
        raise group.value

    with Context(1), pytest.raises(TimeoutError) as caught:
        parallel_for(fails, range(999), errors="collect", timeout=99)
    assert caught.value.__notes__[20:] == ["and 80 more failed"]
    assert notes(caught.value).count("\n") < 1000


def test_one_exception_that_many_items_raise_is_described_once(clock):
    shown = []

    class Shared(Exception):
        def __str__(self):
            return shown.append(self) or "shared"

    def body(item, error=Shared()):  # noqa: B008
        clock.now = item
        raise error

    with Context(1), pytest.raises(TimeoutError) as caught:
        parallel_for(body, range(999), errors="collect", timeout=99)
    assert notes(caught.value).count(f"also failed at {__file__}:") == 20
    assert len(shown) == 1


def test_a_progress_bar_that_raises_is_named():
    with pytest.raises(Boom) as caught:
        parallel_for(abs, [1], progress=types.SimpleNamespace(update=boom))
    assert "raised by the progress bar's update(1)" in notes(caught.value)
