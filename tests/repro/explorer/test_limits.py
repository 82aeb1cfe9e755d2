"""Budgets, programs out of control, bad arguments, replay, and what a search leaves behind."""

import _thread
import atexit
import concurrent.futures as futures
import gc
import itertools
import logging
import os
import pickle
import queue
import re
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import psutil
import pytest

import repro
import taskgroup
from repro.explorer._runtime import scheduler
from tests.repro.explorer import classics
from tests.repro.explorer.classics import together
from tests.support import ROOT, script


def test_a_spent_budget_is_inconclusive_and_an_exact_one_is_not():
    program = classics.lock_cycle_corrected
    needed = repro.explore(program, prune=False).schedules
    assert repro.explore(program, max_schedules=needed, prune=False).verdict == "exhausted"
    short = repro.explore(program, max_schedules=needed - 1, prune=False)
    assert (short.verdict, short.schedules) == ("inconclusive", needed - 1)
    assert "all with up to 1 preemption are covered" in short.reason
    assert repro.explore(program, timeout=1e-9).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("difference", "told"),
    [
        ("steps", r"step 0 on: main is about to acquire a lock at test_limits.py:\d+ \(with locks"),
        ("locks", r"step 0 on: main is about to acquire a lock at .* \(a different one\)"),
        ("raises", r"step \d+ on: main raises AssertionError.*, where before main went on to"),
    ],
)
def test_a_program_that_differs_from_run_to_run_is_told_where(difference, told):
    calls = itertools.count()

    def program():
        call = next(calls)
        locks = [threading.Lock(), threading.Lock()]
        for _ in range(call if difference == "steps" else 1):
            with locks[call % 2 if difference == "locks" else 0]:
                pass
        together(int, int)
        assert difference != "raises" or call == 0

    result = repro.explore(program, races=False)
    assert (result.verdict, result.schedule) == ("inconclusive", None)
    assert re.search(f"behaves differently on the same schedule, from {told}", result.reason)


def test_a_loop_of_steps_that_never_ends(monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_STEPS", 5000)

    def beat():
        while True:
            time.sleep(1)

    result = repro.explore(lambda: together(beat))
    assert result.verdict == "inconclusive"
    assert "Thread-1 (beat) may spin or poll for ever" in result.reason
    assert "(time.sleep(1)), while main cannot run" in result.reason


@pytest.mark.slow
def test_a_spin_and_a_real_block_are_told_apart_in_bounded_time():
    out = script(
        """
        import os, threading, repro
        from tests.repro.explorer.test_lines import two_lines
        from repro.explorer._search import session as _session
        _session.STALL_SECONDS, _session._UNWIND_SECONDS = 0.5, 30

        def spin():
            while True:
                pass

        print(repro.explore(spin).reason, threading.active_count())
        _session._UNWIND_SECONDS = 0.5  # only this thread uses it up
        print(repro.explore(lambda: os.read(os.pipe()[0], 1)).reason)
        _session.STALL_SECONDS, _session._UNWIND_SECONDS = 5, 2
        print(repro.explore(lambda: two_lines(), lines=[two_lines]).verdict)
    """,
        cwd=ROOT,
    )
    spin, block, after = out.splitlines()
    assert spin.startswith("main spins at <string>")
    assert spin.endswith("module. 1")
    assert block.startswith("main is blocked outside the explorer's control at <string>")
    assert block.endswith("(1 thread could not be stopped)")
    assert after == "failure"


def test_other_threads_keep_real_locks_and_a_real_clock():
    asked, answered = os.pipe(), os.pipe()
    seen = []

    def outsider():
        os.read(asked[0], 1)
        seen.extend([type(threading.Lock()), time.monotonic()])
        os.write(answered[1], b".")

    def program():
        time.sleep(10**6)
        os.write(asked[1], b".")
        os.read(answered[0], 1)

    thread = threading.Thread(target=outsider)
    thread.start()
    assert "finished" in repro.replay(program, "v1-0").reason
    thread.join()
    for end in (*asked, *answered):
        os.close(end)
    assert seen[0] is type(threading.Lock())
    assert seen[1] <= time.monotonic()


def stubborn():
    event = threading.Event()
    while True:
        try:
            event.wait()
        except BaseException:
            continue


def state_of_the_process():
    spaces = (threading, threading.Thread, threading.Condition, threading.Event, time, queue)
    spaces += (futures.Future, futures.thread, futures._base, futures.ThreadPoolExecutor, os)
    spaces += (_thread, atexit, logging.Handler, logging.Logger, subprocess, subprocess.Popen)
    return (
        [dict(vars(space)) for space in spaces],
        set(sys._current_frames()),
        threading.enumerate(),
        gc.isenabled(),
        psutil.Process().cpu_affinity() if sys.platform == "linux" else None,
        os.sched_getscheduler(0) if sys.platform == "linux" else None,
    )


@pytest.mark.parametrize(
    "program", [classics.starvation, classics.philosophers, classics.lock_cycle_corrected, stubborn]
)
def test_a_search_leaves_no_thread_and_no_patch_behind(program, caplog):
    repro.explore(int)
    before = state_of_the_process()
    assert "could not be stopped" not in repro.explore(program).reason
    assert state_of_the_process() == before
    assert caplog.records == []


@pytest.mark.parametrize("make", [futures.ThreadPoolExecutor, taskgroup.ThreadPoolExecutor])
def test_finished_runs_are_freed(make):
    threads = []

    def program():
        with make(1) as pool:
            threads.append(weakref.ref(pool.submit(threading.current_thread).result()))

    repro.explore(program, strategy="random", max_schedules=30)
    gc.collect()
    assert [thread() for thread in threads] == [None] * 30


def test_ctrl_c_cleans_up_and_says_what_was_covered():
    out = script(
        """
        import os, signal, sys, threading, repro
        from tests.repro.explorer.classics import philosophers_corrected
        signal.signal(signal.SIGINT, signal.default_int_handler)
        real, calls = threading.Thread.start, []

        def program():
            calls.append(1)
            if len(calls) == 30:
                os.kill(os.getpid(), signal.SIGINT)
            philosophers_corrected(6)

        try:
            repro.explore(program)
        except KeyboardInterrupt as interrupt:
            print(*interrupt.__notes__, len(sys._current_frames()), threading.Thread.start is real)
        """,
        cwd=ROOT,
    )
    assert out.startswith("The search was interrupted after ")
    assert out.endswith(" 1 True\n")


def test_a_first_import_inside_a_run_takes_no_steps_and_keeps_the_real_names(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text(
        "from threading import Lock\nfrom time import sleep\nlock = Lock()\nwith lock: pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def program():
        import imported_late

        with imported_late.lock:
            classics.lock_cycle()

    assert repro.explore(program).verdict == "deadlock"
    late = sys.modules.pop("imported_late")
    assert (late.Lock, late.sleep) == (threading.Lock, time.sleep)
    assert late.lock.acquire(blocking=False)


def test_a_search_inside_a_search_is_refused():
    assert "cannot explore another" in str(repro.explore(lambda: repro.explore(int)).error)


def test_a_stored_version_1_schedule_replays():
    result = repro.replay(classics.philosophers, "v1-3t2.5t1.7t3")
    assert (result.verdict, result.schedules, result.preemptions) == ("deadlock", 1, 1)


def test_a_result_that_an_earlier_release_pickled_still_explains_itself():
    result = pickle.loads(Path(__file__).with_name("released_result.pickle").read_bytes())
    assert (type(result), result.verdict) == (repro.Result, "deadlock")
    assert "stuck.py:3  threading.Event().wait()" in result.explain()


def test_a_replay_that_finishes_is_no_pass():
    assert repro.replay(classics.philosophers, "v1-0").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("schedule", "complaint"),
    [
        ("", "not a schedule"),
        ("v1-3t1.2t1", "out of order"),
        ("v1-0-A0123abcd", "not a schedule"),
        ("v2-0-A0123", "not a schedule"),
        ("v3-0", "version 3"),
        ("v1-1t9", "does not fit"),
        ("v1-9999t1", "does not fit"),
    ],
)
def test_a_bad_schedule_is_refused(schedule, complaint):
    with pytest.raises(ValueError, match=complaint):
        repro.replay(classics.philosophers, schedule)


@pytest.mark.parametrize(
    "options",
    [
        {"preemptions": -1},
        {"preemptions": 1.5},
        {"strategy": "dfs"},
        {"max_schedules": 0},
        {"timeout": float("nan")},
        {"lines": ["no.such.module"]},
        {"lines": [sys]},
    ],
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        repro.explore(int, **options)


async def coroutine():
    raise AssertionError


@pytest.mark.parametrize("program", [None, coroutine, lambda: (yield), lambda needed: None])
def test_what_a_call_would_not_run_is_refused(program):
    with pytest.raises(TypeError, match="the program"):
        repro.explore(program)


def test_a_coroutine_that_is_returned_is_no_pass():
    assert "returned a coroutine" in repro.explore(lambda: coroutine()).reason


def test_importing_the_package_is_light_and_its_names_are_these():
    assert script("import repro, sys; print([m for m in sys.modules if 'repro.' in m])") == "[]\n"
    assert repro.__all__ == ["Result", "explore", "replay"]
    assert isinstance(repro.explore(int), repro.Result)
