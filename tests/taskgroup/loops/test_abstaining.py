"""An iterator's reader, after an item of its own has left the workers without input."""

import threading
import time
import types
from functools import partial

import pytest

from taskgroup import Context, parallel_for, parallel_imap
from taskgroup._loops import stream
from taskgroup._loops.plan import Plan
from tests.taskgroup.loops.tools import LOOPS, meeting, until


@pytest.fixture
def abstaining(monkeypatch):
    """Makes each reader abstain from the start, for the given seconds. Gives the loops."""
    loops, init = [], stream.StreamLoop.__init__

    def set_up(seconds):
        def __init__(self, *args):
            init(self, *args)
            self.abstain_until = time.monotonic() + seconds
            loops.append(self)

        monkeypatch.setattr(stream.StreamLoop, "__init__", __init__)
        return loops

    return set_up


@pytest.mark.parametrize(
    ("workers", "seconds", "waiting", "left", "pause"),
    [(4, 1, 8, 0, 4), (4, 1, 8, 1, 0), (4, 1, 4, 0, 0), (2, 1, 8, 0, 0), (4, 3600, 8, 0, 30)],
)
def test_the_pause_follows_the_loss(workers, seconds, waiting, left, pause, monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(stream, "time", clock)
    body = partial(setattr, clock, "now")
    plan = Plan(body, (), (), Context(workers), None, None, "raise", None, None)
    loop = stream.StreamLoop(plan, iter([seconds] * 9), None, False)
    loop.shared = False  # so that no worker takes an item
    loop.read(waiting, bool, offer=False)
    loop.take_turn(range(waiting - left))
    assert max(loop.abstain_until - clock.now, 0) == pause


def test_the_reader_takes_no_item_while_all_the_others_are_at_work(abstaining, context):
    loops, meet, first = abstaining(1000), meeting(3), {}
    parallel_for(meeting(4), range(4))
    until(lambda: context.statistics().idle == 3)

    def items():
        yield from range(3)
        until(lambda: len(first) == 3)
        yield from range(3, 99)

    def body(item):
        first.setdefault(item, threading.current_thread())
        if item < 3:
            until(lambda: loops[0].waiters and len(loops[0].waiting) > 8)
            started = len(first)
            meet()
            return started

    assert LOOPS["map-iterator"](body, items())[:3] == [3, 3, 3]


@pytest.mark.parametrize("name", ["map-iterator", "imap-unordered"])
def test_the_reader_joins_in_when_the_pause_ends(name, abstaining):
    abstaining(0.05)
    meet = meeting(4)
    assert LOOPS[name](lambda x: x < 4 and meet() and False, range(99)) == [False] * 99


def test_the_reader_does_not_abstain_when_the_workers_are_busy_elsewhere(abstaining):
    abstaining(1000)
    meet = meeting(4)

    def outer(item):
        meet()
        results = list(parallel_imap(abs, range(99), ordered=False)) if item else None
        return results and sorted(results)

    with Context(4):
        assert LOOPS["map"](outer, range(4)) == [None, *[list(range(99))] * 3]
