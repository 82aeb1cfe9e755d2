"""Code that the interpreter runs by itself is watched, and its reads disturb no program."""

import gc
import importlib.util
import logging
import sys
import weakref
from unittest import mock

import repro
from repro.explorer import Run, Session
from repro.explorer._access.written import SPECIAL
from tests.repro.explorer.access.test_kinds import child_logger, new
from tests.repro.explorer.classics import together


def test_a_standard_module_that_is_loaded_lazily_is_watched(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)

    def program():
        spec = importlib.machinery.PathFinder.find_spec("colorsys")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        together(*[lambda: module.ONE_THIRD] * 2)

    # CPython gave the loader a lock in these releases.
    is_fixed = (3, 11, 9) <= sys.version_info < (3, 12) or sys.version_info >= (3, 12, 3)
    result = repro.explore(program)
    assert result.verdict == ("exhausted" if is_fixed else "failure"), result.explain()
    assert is_fixed or isinstance(result.error, AttributeError)


def test_a_class_body_races_on_a_global():
    def program():
        space = {"size": 0}
        exec("def define():\n class C:\n  a, b = size, size\n assert C.a == C.b", space)
        together(space["define"], lambda: space.update({"size": 1}))

    assert repro.explore(program).verdict == "failure"


def test_implicit_reads_run_no_code_of_a_metaclass_and_keep_no_class_alive():
    def program():
        seen = []

        class Spying(type):
            __hash__ = None

            def __getattribute__(cls, name):
                seen.append(name)
                return super().__getattribute__(name)

        def work():
            type(new()).__len__ = int  # which turns implicit reads on
            cls = type("S", (), {"__slots__": ()})
            (lambda *_: None)(cls(), spied, instance)
            reference = weakref.ref(cls)
            del cls
            gc.collect()
            assert reference() is None

        spied = Spying("C", (), {})
        instance = spied()
        together(work)
        assert seen == []

    assert repro.explore(program).verdict == "exhausted"


def test_mocks_and_log_lines_add_no_switch_point_and_no_implicit_reads():
    def program():
        logger = child_logger()
        together(
            lambda: (mock.MagicMock(), logger.debug("a"), logger.getEffectiveLevel()),
            lambda: logger.parent.addHandler(logging.NullHandler()),
        )

    with Session(program) as session:
        session.monitor.watch(learn=True)
        assert [session.execute(Run({})) for _ in range(3)] == ["finished"] * 3
        assert not session.monitor.findings.points
        assert SPECIAL not in session.monitor.findings.written.on_classes
