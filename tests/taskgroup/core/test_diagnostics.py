import asyncio
import io
import logging
import threading

import pytest
import tqdm

from taskgroup import (
    Context,
    OrderedHandler,
    TaskGroup,
    emit,
    ordered_diagnostics,
    parallel_for,
    parallel_imap,
    parallel_map,
    run_async,
)
from tests.taskgroup.loops.tools import Boom, boom, every_loop, meeting, reached


def backwards(size, action):
    """A body that calls `action` for its items from the last to the first."""
    done = [threading.Event() for _ in range(size + 1)]
    done[size].set()

    def body(x):
        reached(done[x + 1])
        try:
            action(x)
        finally:
            done[x].set()

    return body


@every_loop
def test_diagnostics_come_in_the_plain_loops_order_at_any_depth(loop):
    def nest(loop, path):
        emit(("enter", path))
        if len(path) < 3:
            list(loop(lambda i: nest(loop, (*path, i)), range(5)))
        emit(("leave", path))

    with ordered_diagnostics() as plain:
        nest(map, ())
    with ordered_diagnostics() as found:
        nest(loop, ())
        loop(backwards(4, emit), range(4))
    assert found == [*plain, 0, 1, 2, 3]


def test_quick_items_file_their_diagnostics_under_the_right_index():
    with ordered_diagnostics() as found:
        parallel_for(lambda x: x % 500 or parallel_for(emit, [x]), range(30_000))
    assert found == list(range(0, 30_000, 500))


@every_loop
def test_diagnostics_above_the_failing_item_are_dropped(loop):
    with ordered_diagnostics() as found, pytest.raises(Boom):
        loop(backwards(4, lambda x: emit(x) or (x == 1 and boom())), range(4))
    assert found == [0, 1]


@every_loop
def test_what_the_input_emits_falls_between_the_items(loop):
    def rows():
        for x in range(4):
            emit(f"read {x}")
            yield x
        emit("end")

    with Context(5), ordered_diagnostics() as found:
        loop(backwards(4, emit), rows())
    assert found == ["read 0", 0, "read 1", 1, "read 2", 2, "read 3", 3, "end"]


def test_imap_emits_an_items_diagnostics_with_its_result():
    with ordered_diagnostics() as found:
        for _ in parallel_imap(backwards(3, emit), range(3)):
            emit("consumer")
    assert found == [0, "consumer", 1, "consumer", 2, "consumer"]


def test_tasks_emit_in_spawn_order():
    body = backwards(4, emit)
    with ordered_diagnostics() as found, TaskGroup() as group:
        for x in range(4):
            group.spawn(body, x)
    assert found == [0, 1, 2, 3]


def test_the_nearest_block_collects():
    def body(x):
        with ordered_diagnostics() as inner:
            parallel_for(emit, [x, -x])
        return inner

    with ordered_diagnostics() as outer:
        assert parallel_map(body, [1, 2]) == [[1, -1], [2, -2]]
    assert outer == []


def test_diagnostics_cross_run_async():
    with ordered_diagnostics() as found:
        asyncio.run(run_async(parallel_for, backwards(3, emit), range(3)))
    assert found == [0, 1, 2]


def test_with_no_block_they_go_to_standard_error(capsys):
    parallel_for(backwards(3, emit), range(3))
    assert capsys.readouterr().err == "0\n1\n2\n"


def test_log_records_come_in_order_through_the_handler():
    stream, log, shared = io.StringIO(), logging.Logger("test"), []
    target = logging.StreamHandler(stream)
    target.setLevel(logging.INFO)
    log.addHandler(OrderedHandler(target))

    def body(x):
        shared.append(x)
        log.debug("below the target's level")
        log.info("%s saw %s", x, shared)

    log.info("at once")
    assert stream.getvalue() == "at once\n"
    with ordered_diagnostics() as found:
        parallel_for(lambda _: parallel_for(backwards(3, body), range(3)), [0])
    assert stream.getvalue().splitlines()[1:] == ["0 saw [2, 1, 0]", "1 saw [2, 1]", "2 saw [2]"]
    assert found == []


@every_loop
def test_a_tqdm_bar_counts_finished_items_failed_ones_too(loop, monkeypatch):
    monkeypatch.setattr(tqdm.tqdm, "monitor_interval", 0)
    with tqdm.tqdm(total=600, file=io.StringIO()) as bar, pytest.raises(ExceptionGroup):
        loop(lambda x: x % 9 or boom(), range(600), progress=bar, errors="collect")
    assert bar.n == 600


def test_a_bar_that_loops_share_is_never_entered_twice():
    class Bar:
        n, inside = 0, threading.Lock()

        def update(self, n):
            assert self.inside.acquire(blocking=False)
            threading.Event().wait(0.001)  # any other thread now has its chance to overlap
            self.n += n
            self.inside.release()

    bar, meet = Bar(), meeting(4)
    parallel_for(lambda _: parallel_for(meet, range(5), progress=bar, limit=1), range(4))
    assert bar.n == 20


def test_progress_moves_while_the_caller_is_stuck_in_an_item():
    main, moved, meet = threading.current_thread(), threading.Event(), meeting(2)

    class Bar:
        def update(self, n):
            moved.set()

    def body(_):
        meet()
        if threading.current_thread() is main:
            reached(moved)

    parallel_for(body, range(2), progress=Bar())
    assert moved.is_set()


def test_a_bar_that_raises_fails_the_loop():
    class Bar:
        update = staticmethod(boom)

    with pytest.raises(Boom):
        parallel_for(abs, range(9), progress=Bar(), errors="return")
