"""Programs that log, register exit hooks or start processes."""

import asyncio
import atexit
import io
import logging
import os
import subprocess
import sys
import threading

import pytest

import repro
from tests.repro.explorer.classics import together
from tests.support import script


@pytest.fixture
def log():
    return logging.Logger("explored")


@pytest.mark.parametrize("always", [True, False])
def test_a_program_may_set_up_its_logging_in_each_run_or_in_the_first(log, always):
    def program():
        if always or not log.handlers:
            log.addHandler(logging.StreamHandler(io.StringIO()))
        together(lambda: log.error("a"), lambda: log.error("b"))

    assert repro.explore(program).verdict == "exhausted"
    (handler,) = log.handlers
    assert type(handler.lock) is type(threading.RLock())


def test_a_cycle_through_a_handlers_lock_is_found(log):
    log.addHandler(logging.StreamHandler(io.StringIO()))

    def program():
        lock, changed = threading.Lock(), threading.Event()

        class Account:
            def __repr__(self):
                with lock:
                    return "account"

        def change():
            with lock:
                changed.set()
                log.error("changed")

        together(change, lambda: (changed.wait(), log.error("%r", Account())))

    result = repro.explore(program)
    assert result.reason.startswith("lock cycle")
    assert "waits for Lock of a handler" in repro.replay(program, result.schedule).explain()


def test_exit_hooks_run_in_their_own_run_and_can_hang_it():
    def program(cancel):
        hook = atexit.register(threading.Event().wait)
        if cancel:
            atexit.unregister(hook)

    assert repro.explore(lambda: program(False)).verdict == "deadlock"
    assert repro.explore(lambda: program(True)).verdict == "exhausted"


def test_a_child_process_is_awaited_on_the_real_clock():
    def program():
        subprocess.run([sys.executable, "-Sc", "pass"], timeout=50, check=True)

    assert repro.explore(program).verdict == "exhausted"


def test_an_event_loop_keeps_the_real_clock():
    assert repro.explore(lambda: asyncio.run(asyncio.sleep(0.05))).verdict == "exhausted"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_not_controlled():
    out = script("""
        import multiprocessing, sys, threading, repro
        sys.unraisablehook = lambda error: print(error, flush=True)

        def child():
            thread = threading.Thread()
            thread.start()
            thread.join()

        def program():
            threading.Thread().start()
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join()
            assert process.exitcode == 0

        print(repro.explore(program).verdict)
    """)
    assert out == "exhausted\n"


def test_a_run_that_ends_inside_a_finalizer_prints_only_the_programs_own_errors(monkeypatch):
    class Stuck:
        def __del__(self):
            threading.Event().wait()

    class Broken:
        def __del__(self):
            raise KeyError

    def program():
        Broken()
        Stuck()

    ignored = set()
    monkeypatch.setattr(sys, "unraisablehook", lambda error: ignored.add(error.exc_type))
    assert repro.explore(program).verdict == "deadlock"
    assert ignored == {KeyError}


def test_a_cycle_through_the_lock_that_guards_the_loggers_is_found():
    class Forwarding(logging.Handler):
        def emit(self, record):
            logging.getLogger("transport")

    def program():
        handler = Forwarding()

        def configure():
            with logging._lock, handler.lock:  # as `dictConfig` does, to flush each handler
                pass

        together(lambda: handler.handle(logging.makeLogRecord({})), configure)

    assert "waits for Lock of logging" in repro.explore(program).explain()
    assert "transport" not in logging.root.manager.loggerDict


def test_a_librarys_exit_hook_belongs_to_the_run_that_set_the_library_up(write_module):
    source = "import atexit, threading\ndef start(): atexit.register(threading.Event().wait)"
    library = write_module("exiting_library", source, installed=True)()
    assert repro.explore(library.start).verdict == "deadlock"


def test_two_threads_can_both_find_that_a_logger_has_no_handler():
    def program():
        log = logging.Logger("explored")
        together(*[lambda: log.handlers or log.addHandler(logging.NullHandler())] * 2)
        assert len(log.handlers) == 1

    assert repro.explore(program).verdict == "failure"


def test_a_handler_can_be_removed_while_a_record_is_on_its_way():
    def program():
        logger, first, got = logging.Logger("moving"), logging.NullHandler(), []
        logger.addHandler(first)
        logger.addHandler(second := logging.Handler())
        second.emit = got.append
        together(lambda: logger.error("lost"), lambda: logger.removeHandler(first))
        assert got

    # Later releases of Python replace the list, and so leave a walk over it alone.
    logger, handler = logging.Logger("probe"), logging.NullHandler()
    logger.addHandler(handler)
    before = logger.handlers
    logger.removeHandler(handler)
    due = "failure" if logger.handlers is before else "exhausted"
    assert repro.explore(program).verdict == due
