"""`pytest -p stress.pytest_plugin`: say why a test hit pytest-timeout's limit, and then end.

The failure gains the diagnosis. Stuck threads cannot be stopped, so whatever waits for them next
is interrupted too: the test's own `with pool:`, a fixture's teardown, and the interpreter's exit.
Until a test times out, the plugin changes nothing.
"""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from types import FrameType
from typing import Any

import pytest

# Our own `repro` must be found, even if the project has a repro.py in the current folder.
sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
try:
    from repro._support import release_package_names
    from stress._diagnosis import Leftovers
finally:
    del sys.path[0]

__all__: list[str] = []

_TICK_SECONDS = 0.25
_EXIT_GRACE_SECONDS = 3.0  # for threads that are not proved to be stuck

_Handler = Callable[[int, FrameType | None], None]


def pytest_addoption() -> None:
    release_package_names()


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Plugin(), "taskgroup-diagnosis")


class _Ticker:
    """Calls a handler on the main thread, again and again, even while that thread is blocked."""

    def __init__(self) -> None:
        self._previous: Any = None  # the handler to restore; None while we do not tick

    def start(self, handler: _Handler) -> None:
        def tick(number: int, frame: FrameType | None) -> None:
            __tracebackhide__ = True
            try:
                handler(number, frame)
            finally:  # not an interval timer: a slow handler must not interrupt itself
                if self._previous is not None:
                    signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS)

        previous = signal.signal(signal.SIGALRM, tick)
        if self._previous is None:
            self._previous = previous or signal.SIG_DFL
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS)

    def stop(self) -> None:
        previous, self._previous = self._previous, None
        if previous is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)


class _Plugin:
    """All of it runs on the main thread, except the timer of pytest-timeout's thread method."""

    def __init__(self) -> None:
        self._leftovers = Leftovers()
        self._ticker = _Ticker()
        self._in_phase = False  # a test's setup, call or teardown: where a failure may be raised
        self._timed_out: pytest.Item | None = None  # the latest test to do so
        self._limit = 0.0  # its timeout, in seconds
        self._headline = ""  # the first line of its diagnosis
        self._session: pytest.Session | None = None
        atexit.register(self._ticker.stop)  # early, so that it runs after handlers that may hang

    def pytest_report_header(self, config: pytest.Config) -> list[str]:
        if config.pluginmanager.has_plugin("timeout") or "pytest_timeout" in sys.modules:
            return []
        return ["stress.pytest_plugin does nothing without pytest-timeout"]

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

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

    def _on_timeout(self, item: pytest.Item, limit: float, theirs: _Handler) -> _Handler:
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
                explanation = self._explain(None)
                if capture := item.config.pluginmanager.getplugin("capturemanager"):
                    capture.suspend(in_=False)
                print(f"\n{explanation}", file=sys.__stdout__, flush=True)
                if capture:
                    capture.resume()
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

    def pytest_unconfigure(self) -> None:
        if self._timed_out is None:
            atexit.unregister(self._ticker.stop)
        else:
            # As concurrent.futures does. These run, newest first, before exit joins any thread.
            threading._register_atexit(self._guard_exit)  # type: ignore[attr-defined]

    def _guard_exit(self) -> None:
        deadline = time.monotonic() + _EXIT_GRACE_SECONDS
        status = int(self._session.exitstatus) if self._session else 1

        def leave(*_: object) -> None:
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            os._exit(status)

        def check(number: int, frame: FrameType | None) -> None:
            diagnosis = self._leftovers.look(frame)
            awaited = {t.ident for t in threading.enumerate() if not t.daemon}
            awaited.discard(threading.get_ident())
            hopeless = awaited and awaited <= diagnosis.stuck_threads
            overdue = time.monotonic() > deadline and self._leftovers.hold_up_main(diagnosis)
            if not (hopeless or overdue):
                return
            print("stress.pytest_plugin: not waiting for stuck threads", file=sys.stderr)
            signal.signal(signal.SIGALRM, leave)
            signal.setitimer(signal.ITIMER_REAL, 10 * _EXIT_GRACE_SECONDS)
            atexit._run_exitfuncs()  # coverage and logging, among others, write their files here
            leave()

        self._ticker.start(check)
