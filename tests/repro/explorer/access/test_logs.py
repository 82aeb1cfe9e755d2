"""Whether a line is logged races with a change to the settings that decide it."""

import contextlib
import gc
import io
import itertools
import logging
import logging.handlers
import os
import queue
import threading
import unittest
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

import repro
from tests.repro.explorer.access.test_kinds import child_logger
from tests.repro.explorer.classics import together

# What silences the logger, and what undoes that.
SILENCERS = {
    "level": ("log.setLevel(50)", "log.setLevel(0)"),
    "parent's level": ("log.parent.setLevel(50)", "log.parent.setLevel(0)"),
    "assigned level": ("handler.level = 50", "handler.level = 0"),
    "handler's level": ("handler.setLevel(50)", "handler.setLevel(0)"),
    "setattr": ("setattr(handler, 'level', 50)", "setattr(handler, 'level', 0)"),
    "alias of setLevel": ("set_level(50)", "set_level(0)"),
    "manager": ("log.manager.disable = 50", "log.manager.disable = 0"),
    "disable": ("logging.disable()", "logging.disable(0)"),
    "alias of disable": ("switch_off()", "switch_off(0)"),
    "disabled": ("log.disabled = True", "log.disabled = False"),
    "propagate": ("log.propagate = False", "log.propagate = True"),
    "filter": ("log.addFilter(refuse)", "log.removeFilter(refuse)"),
    "handler's filter": ("handler.addFilter(refuse)", "handler.removeFilter(refuse)"),
    "filters": ("log.filters.append(refuse)", "log.filters.clear()"),
    "handlers": ("log.parent.handlers = []", "log.parent.handlers = [handler]"),
    "list of handlers": ("log.parent.handlers.clear()", "log.parent.handlers.append(handler)"),
}
LINES = {
    "method": "log.warning('a')",
    "alias": "warn('a')",
    "adapter": "logging.LoggerAdapter(log).warning('a')",
    "log": "log.log(30, 'a')",
}

PROGRAM = """
def program():
    log, lock, switch_off = child_logger(), make_lock(), logging.disable
    handler, count = make_handler()
    log.addHandler(logging.NullHandler())
    log.parent.addHandler(handler)
    warn, set_level = log.warning, log.setLevel
    logging.disable(0)

    def silence():
        with lock:
            {}
            {}

    def write():
        with lock:
            {}

    together(silence, write)
    assert count() == 1
"""


def text_handler():
    return logging.StreamHandler(text := io.StringIO()), lambda: text.getvalue().count("\n")


def stream_handler():
    lines = []
    return logging.StreamHandler(SimpleNamespace(write=lines.append)), lines.__len__


def queue_handler():
    return logging.handlers.QueueHandler(records := queue.SimpleQueue()), records.qsize


def own_handler():
    class Keeping(logging.Handler):
        def emit(self, record):
            records.append(record)

    records = []
    return Keeping(), records.__len__


def silenced(silencer, line="method", make_handler=text_handler, make_lock=contextlib.nullcontext):
    space = {"logging": logging, "child_logger": child_logger, "together": together}
    space.update(make_handler=make_handler, make_lock=make_lock, refuse=lambda record: False)
    exec(compile(PROGRAM.format(*SILENCERS[silencer], LINES[line]), "logs.py", "exec"), space)
    return space["program"]


def assert_is_lost(program):
    result = repro.explore(program, 1)
    assert isinstance(result.error, AssertionError), result.explain()
    assert "Contested" in result.explain()
    assert repro.replay(program, result.schedule).verdict == "failure"


@pytest.mark.slow
@pytest.mark.parametrize("silencer", SILENCERS)
def test_a_line_is_lost_while_another_thread_silences_its_logger(silencer):
    assert_is_lost(silenced(silencer))
    locked = silenced(silencer, make_lock=lambda: threading.Lock())
    assert repro.explore(locked, 1).verdict == "exhausted"


@pytest.mark.parametrize(
    "line, make_handler",
    [
        ("method", text_handler),
        ("alias", queue_handler),
        ("adapter", own_handler),
        ("log", stream_handler),
    ],
)
def test_that_holds_however_the_line_is_logged_and_kept(line, make_handler):
    assert_is_lost(silenced("level", line, make_handler))


class Coloured(logging.StreamHandler):
    pass


@pytest.mark.parametrize(
    "make", [logging.StreamHandler, Coloured, partial(logging.FileHandler, os.devnull, delay=True)]
)
def test_lines_that_are_only_printed_or_filed_race_with_nothing(make):
    result = repro.explore(silenced("level", "log", lambda: (make(), lambda: 1)))
    assert result.verdict == "exhausted"
    assert "contest data (nowhere)" in result.assumptions[0]


def test_assert_logs_shows_a_lost_line():
    def program():
        log = child_logger()
        with unittest.TestCase().assertLogs(log):
            together(lambda: (log.setLevel(50), log.setLevel(0)), lambda: log.warning("a"))

    assert_is_lost(program)


@pytest.mark.parametrize("made_before", [False, True])
def test_the_order_of_lines_is_tried_under_assert_logs_and_with_an_earlier_handler(made_before):
    log, text = child_logger(), io.StringIO()
    log.addHandler(logging.StreamHandler(text) if made_before else logging.NullHandler())

    def write():
        together(*[lambda: (log.warning("a"), log.warning("b"))] * 2)

    def with_earlier_handler():
        start = text.tell()
        write()
        assert text.getvalue()[start:].split() == [*"abab"]

    def under_assert_logs():
        with unittest.TestCase().assertLogs(log) as logs:
            write()
        assert [record.msg for record in logs.records] == [*"abab"]

    program = with_earlier_handler if made_before else under_assert_logs
    assert [repro.explore(program, bound).verdict for bound in (0, 1)] == ["exhausted", "failure"]


def test_a_static_method_and_a_mock_for_handlers_are_no_trouble():
    def program():
        log, shout = child_logger(), staticmethod(str.upper)
        log.handlers, log.level = mock.Mock(), 50
        together(*[lambda: log.debug(shout("a"))] * 2)

    assert repro.explore(program).verdict == "exhausted"


def test_the_collectors_switch_is_watched_under_any_name():
    def program():
        off, on, is_on = gc.disable, gc.enable, gc.isenabled
        seen = []
        on()
        together(lambda: (off(), on()), lambda: seen.append(is_on()))
        assert seen == [True]

    assert_is_lost(program)


@pytest.mark.parametrize("removes", [True, False])
def test_a_line_may_fall_on_either_side_of_a_new_handler(removes):
    def program():
        log, (handler, count) = child_logger(), text_handler()
        log.addHandler(logging.NullHandler())

        def capture():
            log.addHandler(handler)
            if removes:
                log.removeHandler(handler)

        together(*(capture, lambda: log.warning("a"))[::order])
        assert count() == expected

    for order, expected in itertools.product((1, -1), (0, 1)):
        assert repro.explore(program).verdict == "failure", (order, expected)
