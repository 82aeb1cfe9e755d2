"""`pytest -p repro.pytest_plugin`: run tests under the explorer.

A test is explored if it is marked `@pytest.mark.explore(...)`, or if pytest is given `--explore`.
Each schedule sets up the test's function-scoped fixtures, calls it, and tears them down.
"""

import itertools
import logging
import os
import shlex
import shutil
import sys
import unittest
from collections.abc import Generator, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Any, cast

import pytest

from repro._explore import explore, replay
from repro._support import InputError, release_package_names
from repro.explorer import (
    ManagedProgram,
    Result,
    explain,
    is_standard,
    order_log_lines,
    program_frames,
)

__all__: list[str] = []

_INCONCLUSIVE = "inconclusive"
_EXPLORER = "repro.explorer."
_TEST_RUNNERS = (__name__, _EXPLORER, "_pytest.", "pluggy.", "unittest.")
# The shortest timeouts that do not end early: the test's own, and those of code that it calls. They
# are a little under 1 and 10 seconds, since a queue waits for what is left of its timeout.
_OWN_SAFETY_NET, _CALLEES_SAFETY_NET = 0.99, 9.9
_TEST = pytest.StashKey["_ExploredTest"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    release_package_names()
    group = parser.getgroup("explore", "running tests under many thread schedules")
    group.addoption("--explore", action="store_true", help="Explore every selected test.")
    group.addoption(
        "--explore-replay",
        metavar="SCHEDULE",
        help="Run the selected test once, on a schedule that a search printed.",
    )
    group.addoption(
        "--explore-timeout",
        metavar="SECONDS",
        type=float,
        help="The budget of each search whose marker gives none. Default: 120.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "explore(**options): run the test under many thread schedules. The options are those of "
        "repro.explore.",
    )
    seconds = config.getoption("explore_timeout")
    if seconds is not None and not seconds > 0:
        raise pytest.UsageError(f"--explore-timeout must be a positive number, not {seconds}")


class _ExploredTest(ManagedProgram):
    """One test as a program. It takes the place of its item's `setup` and `runtest`.

    pytest has no public way to set up a test's fixtures again, so this uses the same private
    attributes as the plugins that rerun tests do.
    """

    def __init__(self, item: pytest.Function) -> None:
        self._item: Any = item
        self._stack = item.session._setupstate.stack
        self._shared: dict[str, object] = {}  # fixtures of a wider scope, by name
        self._roots: list[object] = []
        self._stash: dict[Any, object] = {}
        self._properties: list[tuple[str, object]] = []
        self._folder: Path | None = None  # the latest run's `tmp_path`
        self._marker = item.get_closest_marker("explore") or pytest.mark.explore.mark
        self._was_to_fail = False  # unittest expected a failure, and a run had none
        self.is_running = False
        self.result: Result | None = None
        self.report = ""

    def set_up_shared_fixtures(self) -> None:
        """Those of a wider scope are made once, on real threads, as for any other test."""
        item = self._item
        for name in item.fixturenames:
            definitions = item._fixtureinfo.name2fixturedefs.get(name, ())
            if definitions and definitions[-1].scope != "function":
                self._shared[name] = item._request.getfixturevalue(name)

    def search(self) -> None:
        item = self._item
        definitions = item._fixtureinfo.name2fixturedefs.values()
        self._roots = [
            *(self._shared, item.obj, item.cls),
            item.callspec.params if hasattr(item, "callspec") else None,
            *(vars(each) for overrides in definitions for each in overrides),
        ]
        # Each run has finalizers of its own. What other plugins have added waits for the end.
        outer = self._stack.pop(item)
        outer[0].remove(item.teardown)
        self._stash, self._properties = dict(item.stash._storage), list(item.user_properties)
        try:
            result = self.result = self._explore()
        except InputError as error:
            raise pytest.fail.Exception(f"cannot explore: {error}", pytrace=False) from None
        finally:
            outer[0].extend(self._stack.pop(item, [[]])[0])  # left by a thread that is stuck
            self._stack[item] = outer
            item.stash._storage.update(self._stash)
        if result.error is not None:
            _drop_runners_frames(result.error)
        self.report = explain(result, self._replay_command(result))
        if result.error is not None:
            __tracebackhide__ = True
            raise result.error
        if result.verdict != "exhausted":
            pytest.fail(self.report, pytrace=False)
        if self._was_to_fail:
            pytest.fail("Unexpected success", pytrace=False)

    def _explore(self) -> Result:
        config = self._item.config
        if (schedule := config.getoption("explore_replay")) is not None:
            return replay(self, schedule)
        seconds = config.getoption("explore_timeout")
        defaults = {} if seconds is None else {"timeout": seconds}
        result = explore(self, *self._marker.args, **{**defaults, **self._marker.kwargs})
        if not self._passes_on_the_main_thread(result):
            return result
        reason = (
            f"{result.reason} before it started a thread, but the test passes when it is not "
            "explored. It may need the interpreter's main thread, as a signal handler does, or a "
            "wider fixture's SQLite connection or thread-local data."
        )
        return replace(
            result, verdict="inconclusive", reason=reason, error=None, schedule=None, _trace=None
        )

    def _passes_on_the_main_thread(self, result: Result) -> bool:
        """Whether a failure that owes nothing to the schedule is the explorer's doing."""
        is_error = isinstance(result.error, Exception | pytest.fail.Exception)
        if not is_error or result.schedule != "v2-0" or len(cast(Any, result._trace).threads) > 1:
            return False
        self.prepare()
        with suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
            try:
                self()
            finally:
                self.tear_down()
            return True
        return False

    def _replay_command(self, result: Result) -> str:
        test = self._item.config.cwd_relative_nodeid(self._item.nodeid)
        return shlex.join(["pytest", "-p", __name__, f"--explore-replay={result.schedule}", test])

    def roots(self) -> Iterable[object]:
        return self._roots

    def shared(self) -> Mapping[str, object]:
        asked = self._item._fixtureinfo.argnames
        return {f"the fixture {name}": self._shared[name] for name in self._shared.keys() & asked}

    def is_safety_net(self, timeout: float) -> bool:
        """A test writes `join(timeout=5)` so as not to hang, and does not mean it to expire."""
        if timeout < _OWN_SAFETY_NET or "early_timeouts" in self._marker.kwargs:
            return False
        files = (frame.f_code.co_filename for frame in program_frames(sys._getframe(1)))
        callers = (file for file in files if not is_standard(file))
        return any(
            file == str(self._item.path) or os.path.basename(file) == "conftest.py"
            for file in itertools.islice(callers, 1 if timeout < _CALLEES_SAFETY_NET else None)
        )

    def prepare(self) -> None:
        """Forget the previous run, so that what pytest reports is the last one's."""
        item = self._item
        item.stash._storage.update(self._stash)
        item.user_properties[:] = self._properties
        if (capture := item.config.pluginmanager.getplugin("capturemanager")) is not None:
            capture.read_global_capture()
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
        item._initrequest()
        if item.cls is not None:  # Each run gets a new instance of the class.
            vars(item).pop("_instance", None)
            item._obj = None

    def __call__(self) -> None:
        item = self._item
        self.is_running = True
        self._stack[item] = [item.teardown], None
        _clear_captured_logs()
        type(item).setup(item)
        _clear_captured_logs()
        if isinstance(item.instance, unittest.TestCase):
            vars(item.instance)["subTest"] = _plain_block
            item.addUnexpectedSuccess = lambda *args: setattr(self, "_was_to_fail", True)
        type(item).runtest(item)
        if errors := vars(item).pop("_excinfo", None):  # unittest reports them, and does not raise
            raise errors[0].value

    def tear_down(self) -> None:
        """Run every finalizer, even once the run has ended and any that waits is interrupted."""
        self.is_running = False
        finalizers, _ = self._stack[self._item]
        errors = []
        while finalizers:
            try:
                finalizers.pop()()
            except BaseException as error:
                errors.append(error)
        del self._stack[self._item]
        vars(self._item).pop("_excinfo", None)
        if errors:
            raise errors[0]

    def around_fixture(
        self, definition: Any, request: pytest.FixtureRequest
    ) -> Generator[None, Any, object]:
        """Wraps the set-up of a fixture inside a run."""
        if definition.scope != "function":
            # The test asked for it at run time. Its threads end with the run, so it must too.
            self._item.addfinalizer(lambda: definition.finish(request))
        try:
            value = yield
        finally:
            # If the run ended halfway, pytest would take it that there is nothing to tear down.
            definition.cached_result = definition.cached_result or (None, None, None)
        match definition.func.__module__, definition.argname:
            case "_pytest.tmpdir", "tmp_path":
                self._folder = value
            case "_pytest.logging", "caplog":
                order_log_lines(value.handler)
            case _, "subtests" if hasattr(value, "test"):
                value.test = _plain_block
        return value


def _plain_block(*args: object, **kwargs: object) -> AbstractContextManager[None]:
    """Stands in for a subtest, which would keep its failure from the search."""
    return suppress(pytest.skip.Exception, unittest.SkipTest)


def _clear_captured_logs() -> None:
    for handler in logging.getLogger().handlers:
        if type(handler).__name__ == "LogCaptureHandler":
            handler.clear()  # type: ignore[attr-defined]


def _drop_runners_frames(error: BaseException) -> None:
    """Leave only the frames of the test and of what it called."""
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        module = str(entry.tb_frame.f_globals.get("__name__"))
        if not module.startswith(_EXPLORER if kept else _TEST_RUNNERS):
            kept.append(entry)
        entry = entry.tb_next
    for entry, following in itertools.zip_longest(kept, kept[1:]):
        entry.tb_next = following
    error.__traceback__ = kept[0] if kept else error.__traceback__


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    option = item.config.option
    chosen = option.explore or option.explore_replay is not None
    if not isinstance(item, pytest.Function) or not (chosen or item.get_closest_marker("explore")):
        return (yield)
    test = item.stash[_TEST] = _ExploredTest(item)
    vars(item).update(setup=test.set_up_shared_fixtures, runtest=test.search)
    try:
        return (yield)
    finally:
        del vars(item)["setup"], vars(item)["runtest"], item.stash[_TEST]


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: Any, request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    test = request._pyfuncitem.stash.get(_TEST, None)
    if test is None or not test.is_running:
        return (yield)
    return (yield from test.around_fixture(fixturedef, request))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    test = item.stash.get(_TEST, None)
    if test is None or test.result is None or call.when != "call":
        return report
    result = test.result
    if result.verdict == _INCONCLUSIVE:
        # Nor is it the failure that an `xfail` mark expects.
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", test.report
        vars(report)[_INCONCLUSIVE] = True  # An attribute reaches xdist's controller.
    elif result.verdict == "exhausted":
        report.sections.append(("explorer", test.report))
    elif result.error is not None and hasattr(report.longrepr, "addsection"):
        # Part of the traceback's text, which unlike the report's sections `--pdb` prints too.
        report.longrepr.addsection("explorer", test.report)  # type: ignore[union-attr]
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> pytest.TestShortLogReport | None:
    if getattr(report, _INCONCLUSIVE, False):
        return pytest.TestShortLogReport(_INCONCLUSIVE, "?", ("INCONCLUSIVE", {"yellow": True}))
    return None


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if reports := terminalreporter.stats.get(_INCONCLUSIVE):
        terminalreporter.section("INCONCLUSIVE", yellow=True)
        for report in reports:
            test = terminalreporter.config.cwd_relative_nodeid(report.nodeid)
            terminalreporter.line(f"INCONCLUSIVE {test}")
            terminalreporter.line(str(report.longrepr))
