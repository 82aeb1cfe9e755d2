"""What the tests of the loops share."""

import operator
import threading
import time

import pytest

from taskgroup import cancelled, parallel_for, parallel_imap, parallel_map, parallel_reduce

PATIENCE = 30  # only ever used up by a test that fails


class Boom(Exception):
    pass


def boom(item=None):
    raise Boom(item)


def reached(event):
    assert event.wait(PATIENCE), "the other thread never got there"


def meeting(parties):
    """A function that returns only once `parties` threads are inside it together."""
    barrier = threading.Barrier(parties)
    return lambda *_: barrier.wait(PATIENCE)


def until(condition):
    """Wait for a state that no event announces."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.0002)


def until_cancelled(*_):
    until(cancelled)


def notes(error):
    return "\n".join(getattr(error, "__notes__", ()))


def _for(fn, items, **options):
    results = {}
    parallel_for(lambda item: results.__setitem__(item, fn(item)), items, **options)
    return [results[item] for item in sorted(results)]


def _imap(fn, items, **options):
    with parallel_imap(fn, items, **options) as results:
        return list(results)


def _unordered(fn, items, **options):
    pairs = _imap(lambda item: (item, fn(item)), items, ordered=False, **options)
    return [result for _, result in sorted(pairs)]


def _reduce(fn, items, **options):
    return parallel_reduce(lambda x: [fn(x)], items, combine=operator.add, initial=[], **options)


def _streamed(loop):
    return lambda fn, items, **options: loop(fn, iter(items), **options)


# Every kind of loop, as a function that maps over ascending items and gives a list.
LOOPS = {
    "for": _for,
    "for-iterator": _streamed(_for),
    "map": parallel_map,
    "map-iterator": _streamed(parallel_map),
    "imap": _imap,
    "imap-unordered": _unordered,
    "reduce": _reduce,
    "reduce-iterator": _streamed(_reduce),
}

every_loop = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
