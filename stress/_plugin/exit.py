"""Saying why the interpreter does not exit after the tests, and ending it."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from repro._support import printable
from stress._diagnosis import Diagnosis, Leftovers
from stress._plugin.ticker import Ticker

_GRACE_SECONDS = 3.0  # for threads that are not proved to be stuck
_HANDLERS_SECONDS = 30.0  # for the `atexit` handlers, which may hang as well


class ExitGuard:
    """Watches the interpreter's exit, if the tests have left threads for which it will wait.

    All of it runs on the main thread.
    """

    def __init__(self, leftovers: Leftovers) -> None:
        self._leftovers = leftovers
        self._ticker = Ticker()
        self._session: pytest.Session | None = None
        self._limit: float | None = None  # the longest timeout of any test
        # What started each thread. None for those that were there before pytest.
        self._origins: WeakKeyDictionary[threading.Thread, str | None] = WeakKeyDictionary()
        self._note_new_threads(None)
        self._began = 0.0  # when exit did
        self._explained = False
        atexit.register(self._ticker.stop)  # early, so that it runs after handlers that may hang

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collection_finish(self) -> None:
        self._note_new_threads("an import of the tests")

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        self._limit = max(self._limit or 0.0, settings.timeout)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            self._note_new_threads(item.nodeid)

    def pytest_unconfigure(self) -> None:
        self._note_new_threads("the test session")
        if hasattr(signal, "setitimer") and (self._leftovers.has_recorded or self._leaked()):
            # As concurrent.futures does. These run, newest first, before exit joins any thread.
            threading._register_atexit(self._begin)  # type: ignore[attr-defined]
        else:
            atexit.unregister(self._ticker.stop)

    def _note_new_threads(self, origin: str | None) -> None:
        for thread in threading.enumerate():
            self._origins.setdefault(thread, origin)

    def _leaked(self) -> list[threading.Thread]:
        return [t for t in threading.enumerate() if not t.daemon and self._origins.get(t)]

    def _begin(self) -> None:
        self._began = time.monotonic()
        self._ticker.start(self._check)

    def _check(self, number: int, frame: FrameType | None) -> None:
        waited = time.monotonic() - self._began
        timed_out = self._leftovers.has_recorded
        if not timed_out and (waited < _GRACE_SECONDS or not self._leaked()):
            return
        diagnosis = self._leftovers.look(frame)
        awaited = {t.ident for t in threading.enumerate() if not t.daemon} - {threading.get_ident()}
        hopeless = bool(awaited) and awaited <= diagnosis.stuck_threads
        if waited < _GRACE_SECONDS and not hopeless:
            return
        if timed_out and (hopeless or self._leftovers.hold_up_main(diagnosis)):
            self._end()  # The failure has the diagnosis already.
        if not self._leaked():
            return
        if not self._explained:
            self._explained = True
            self._explain(diagnosis)
        if hopeless or diagnosis.all_blocked or (self._limit is not None and waited > self._limit):
            self._end()

    def _explain(self, diagnosis: Diagnosis) -> None:
        lines = ["stress.pytest_plugin: the tests have ended, but exit waits for a thread."]
        lines += [
            printable(f"  {thread.name} was started by {self._origins[thread]}")
            for thread in self._leaked()
        ]
        print("\n".join([*lines, "", diagnosis.explain()]), file=sys.stderr, flush=True)

    def _end(self) -> None:
        # A run that would never have ended is no success, even if every test passed.
        status = int(self._session.exitstatus if self._session else 0) or 1

        def leave(*_: object) -> None:
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            os._exit(status)

        print("stress.pytest_plugin: not waiting for stuck threads", file=sys.stderr)
        signal.signal(signal.SIGALRM, leave)
        signal.setitimer(signal.ITIMER_REAL, _HANDLERS_SECONDS)
        atexit.unregister(self._ticker.stop)
        atexit._run_exitfuncs()  # coverage and logging, among others, write their files here
        leave()
