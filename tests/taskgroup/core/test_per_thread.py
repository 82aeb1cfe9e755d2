import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

from taskgroup import PerThread, parallel_for, parallel_map
from tests.taskgroup.loops.tools import Boom, boom, meeting


def test_each_thread_gets_one_and_all_are_exited_at_the_end():
    log, meet = [], meeting(4)

    @contextmanager
    def session():
        log.append("open")
        yield threading.get_ident()
        log.append("close")

    def item(x):
        if x < 4:
            meet()
        return each.get() == threading.get_ident()

    with PerThread(session) as each:
        assert log == []
        assert all(parallel_map(item, range(100)))
        assert log == ["open"] * 4
    assert log == ["open"] * 4 + ["close"] * 4


def test_a_thread_never_inherits_a_dead_ones_object():
    with PerThread(object) as each:
        seen = []
        for _ in range(5):
            thread = threading.Thread(target=lambda: seen.append(each.get()))
            thread.start()
            thread.join()
    assert len(set(seen)) == 5


@pytest.mark.parametrize("on_exit", [lambda: True, boom], ids=["suppresses", "raises"])
def test_every_one_is_told_of_the_blocks_error_and_none_hides_it(on_exit):
    told, meet = [], meeting(3)

    class Resource:
        def __enter__(self):
            return self

        def __exit__(self, kind, error, traceback):
            told.append(kind)
            return on_exit()

    with pytest.raises((KeyError, Boom)) as caught, PerThread(Resource) as each:
        parallel_for(lambda _: (meet(), each.get()), range(3))
        raise KeyError
    assert told == [KeyError] * 3
    error = caught.value
    while type(error) is Boom:
        error = error.__context__
    assert type(error) is KeyError


def test_a_factory_that_failed_is_tried_again():
    attempts = iter([boom, list])
    with PerThread(lambda: next(attempts)()) as each:
        with pytest.raises(Boom):
            each.get()
        assert each.get() is each.get()


def test_the_manuals_way_with_sqlite():
    with PerThread(lambda: closing(sqlite3.connect(":memory:", check_same_thread=False))) as db:
        meet = meeting(2)
        connections = parallel_map(lambda _: (meet(), db.get())[1], range(2))
    for connection in connections:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.execute("select 1")


def test_misuse():
    each = PerThread(list)
    with pytest.raises(RuntimeError, match="open block"):
        each.get()
    with each:
        each.get()
    with pytest.raises(RuntimeError, match="open block"):
        each.get()
    with pytest.raises(RuntimeError, match="one `with` block"), each:
        pass
    with pytest.raises(TypeError, match="factory must be callable"):
        PerThread([])
