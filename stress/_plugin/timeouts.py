"""Adding the diagnosis to a test's timeout, and failing whatever waits for its threads next."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from types import FrameType
from typing import Any

import pytest

from stress._diagnosis import Leftovers
from stress._plugin.crashes import announce
from stress._plugin.ticker import Handler, Ticker


class TimeoutDiagnosis:
    """Wraps pytest-timeout's signal handler or timer, so that a timeout is diagnosed first.

    All of it runs on the main thread, except the timer of pytest-timeout's thread method.
    """

    def __init__(self, leftovers: Leftovers) -> None:
        self._leftovers = leftovers
        self._ticker = Ticker()
        self._in_phase = False  # a test's setup, call or teardown: where a failure may be raised
        self._timed_out: pytest.Item | None = None  # the latest test to do so
        self._limit = 0.0  # its timeout, in seconds
        self._headline = ""  # the first line of its diagnosis

    def pytest_report_header(self, config: pytest.Config) -> list[str]:
        if config.pluginmanager.has_plugin("timeout") or "pytest_timeout" in sys.modules:
            return []
        return ["stress.pytest_plugin needs pytest-timeout to diagnose a test that hangs"]

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_timeout_set_timer(
        self, item: pytest.Item, settings: Any
    ) -> Generator[None, Any, Any]:
        result = yield
        if settings.method == "signal" and threading.current_thread() is threading.main_thread():
            if callable(theirs := signal.getsignal(signal.SIGALRM)):
                signal.signal(signal.SIGALRM, self._on_timeout(item, settings.timeout, theirs))
            return result
        for timer in threading.enumerate():
            if isinstance(timer, threading.Timer) and timer.name == f"pytest_timeout {item.nodeid}":
                timer.function = self._before_abort(item, timer.function)
        return result

    def _on_timeout(self, item: pytest.Item, limit: float, theirs: Handler) -> Handler:
        def handler(number: int, frame: FrameType | None) -> None:
            __tracebackhide__ = True
            # Now, not from the report: unwinding cancels futures, and so hides the cause.
            explanation = self._explain(frame)
            try:
                theirs(number, frame)  # returns if a debugger is attached
            except pytest.fail.Exception as failure:
                failure.msg = f"{failure.msg}\n\n{explanation}"
                self._timed_out, self._limit = item, limit
                self._headline = explanation.partition("\n")[0]
                if self._in_phase:
                    self._guard(item)
                raise

        return handler

    def _before_abort(
        self, item: pytest.Item, theirs: Callable[..., object]
    ) -> Callable[..., None]:
        def fire(*args: object) -> None:
            with suppress(Exception):
                announce(item, self._explain(None))
            theirs(*args)  # ends the process

        return fire

    def _explain(self, frame: FrameType | None) -> str:
        try:
            return self._leftovers.record(frame).explain()
        except Exception as error:  # the timeout must be reported whatever happens here
            return f"stress.pytest_plugin could not diagnose this: {error!r}"

    def _guard(self, item: pytest.Item) -> None:
        """Fail this phase of the test again whenever it waits for the stuck threads."""
        deadline = time.monotonic() + self._limit

        def check(number: int, frame: FrameType | None) -> None:
            __tracebackhide__ = True
            nonlocal deadline
            if sys.modules["pytest_timeout"].is_debugging():
                return
            diagnosis = self._leftovers.look(frame)
            ours = item is self._timed_out or self._leftovers.hold_up_main(diagnosis)
            if diagnosis.main_is_stuck or (ours and time.monotonic() > deadline):
                deadline = time.monotonic() + self._limit
                pytest.fail(f"Timeout, and then blocked again: {self._headline}")

        self._ticker.start(check)

    def _phase(self) -> Generator[None, None, None]:
        self._in_phase = True
        try:
            return (yield)
        finally:
            self._in_phase = False
            self._ticker.stop()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        return (yield from self._phase())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        return (yield from self._phase())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        # pytest-timeout cancels its timer when a test fails, and leaves the teardown unguarded.
        if self._timed_out and not signal.getitimer(signal.ITIMER_REAL)[0]:
            self._guard(item)
        return (yield from self._phase())
