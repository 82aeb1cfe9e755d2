"""What the probe concludes about real programs."""

import json
import os
import pickle
import signal

import pytest

from stress._diagnosis import DetailedDiagnosis, examine, live, pyspy
from stress._diagnosis.readers import read
from tests.stress.diagnosis.programs import TRUTH
from tests.stress.diagnosis.support import (
    at_rest,
    hanging_line,
    needs_proc,
    program,
    started,
)

pytestmark = needs_proc


QUICK = {"waits_on_sleeping_pool", "waits_on_bare_future", "starved_until_timeout", "port"}
QUICK |= {"rlock_cycle", "tries_a_lock_and_sleeps", "first_completed_has_a_way_out"}


def quick_or_slow(name):
    return pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK))


@pytest.mark.parametrize("name", [quick_or_slow(name) for name in TRUTH])
def test_cause_and_certainty(name, tmp_path):
    with program(name, probes=tmp_path) as process:
        diagnosis = at_rest(process, tmp_path)
    assert (diagnosis.cause, diagnosis.certainty) == TRUTH[name], diagnosis.explain()
    report = diagnosis.to_dict()
    assert bool(report["alternatives"]) == (diagnosis.certainty == "inferred")
    assert DetailedDiagnosis(read(json.dumps(diagnosis.evidence()).encode())).to_dict() == report


def test_says_who_waits_for_whom_and_where(tmp_path):
    with program("nested_submit", probes=tmp_path) as process:
        diagnosis = at_rest(process, tmp_path)
        assert diagnosis.all_blocked
    text = diagnosis.explain()
    assert "ThreadPoolExecutor-0_0 and ThreadPoolExecutor-0_1 wait at" in text
    assert f"programs.py:{hanging_line()} in nested_submit.<locals>.crawl" in text
    assert "queued in the waiter's own pool" in text
    assert "taskgroup.ThreadPoolExecutor" in text
    assert diagnosis.main_is_stuck
    assert len(diagnosis.to_dict()["threads"]) == 3  # the probe's own is not among them
    assert pickle.loads(pickle.dumps(diagnosis)).explain() == text


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["starved_beside_sleeping_pool", "starved_until_timeout", "process_pool_sleeps"]
)
def test_a_sleep_or_a_timeout_is_not_all_blocked(name, tmp_path):
    with program(name, probes=tmp_path) as process:
        assert not at_rest(process, tmp_path).all_blocked


def test_a_pool_that_can_still_grow_is_not_proved_starved(tmp_path):
    source = """if True:
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(2)
        def task():
            pool._idle_semaphore.release()  # as if a worker were idle, so that none is started
            child = pool.submit(int)
            print(flush=True)
            child.result()
        pool.submit(task).result()
    """
    with started("-c", source, probes=tmp_path) as process:
        diagnosis = at_rest(process, tmp_path)
    assert diagnosis.dumps[0].pools[0].queued == 1
    assert diagnosis.certainty == "inferred"


def test_a_lock_is_no_proof_if_the_thread_may_stand_in_another_call_on_its_line(tmp_path):
    with program("waits_beside_a_lock", probes=tmp_path) as process:
        assert at_rest(process, tmp_path).certainty == "inferred"


def test_a_forked_child_is_diagnosed_beneath_its_waiting_parent(tmp_path):
    source = """if True:
        import os
        from tests.stress.diagnosis.programs import nested_submit
        os.wait() if os.fork() else nested_submit()
    """
    with started("-c", source, probes=tmp_path) as process:
        diagnosis = at_rest(process, tmp_path)
        assert diagnosis.all_blocked
        assert not examine([process.pid], tmp_path, py_spy=False).all_blocked
    assert (diagnosis.cause, diagnosis.certainty) == ("pool-starvation", "proved")
    assert len(diagnosis.dumps) == 2


def test_answers_while_an_exit_handler_hangs(tmp_path):
    source = """if True:
        import atexit, threading
        thread = threading.Thread(target=threading.Event().wait, daemon=True)
        thread.start()
        atexit.register(lambda: print(flush=True) or thread.join())
    """
    with started("-c", source, probes=tmp_path) as process:
        assert at_rest(process, tmp_path).cause == "exit-join"


def test_goes_on_where_py_spy_may_not_attach(tmp_path, monkeypatch):
    refusing = tmp_path / "py-spy"
    refusing.write_text("#!/bin/sh\necho 'Permission Denied: Try running again' >&2; exit 1\n")
    refusing.chmod(0o755)
    monkeypatch.setattr(pyspy, "find", lambda: str(refusing))
    with program("nested_submit", probes=tmp_path) as process:
        at_rest(process, tmp_path)
        diagnosis = examine([process.pid], tmp_path)
    assert diagnosis.certainty == "proved"
    (note,) = diagnosis.notes
    assert "ptrace_scope" in note and "SYS_PTRACE" in note


def test_a_process_that_was_killed_is_no_error(tmp_path):
    with program("waits_on_event", probes=tmp_path) as process:
        pass
    assert examine([process.pid], tmp_path).notes == ("The process had ended.",)


@pytest.mark.slow
def test_a_probe_that_cannot_answer_is_reported(tmp_path, monkeypatch):
    with program("waits_on_event", probes=tmp_path) as process:
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        with monkeypatch.context() as patch:
            patch.setattr(live, "_QUICK_SECONDS", 0.2)
            silent, stopped = examine([process.pid], tmp_path, py_spy=False).notes
        assert "did not answer" in silent and "is stopped" in stopped
        os.kill(process.pid, signal.SIGCONT)
        assert at_rest(process, tmp_path).cause == "blocked"


@pytest.mark.slow
def test_healthy_nesting_is_never_called_starved(tmp_path):
    """Every worker but one waits for a queued task, again and again, as the probe looks."""
    source = """if True:
        import time
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(3)
        def parent(n):
            return sum(pool.submit(time.sleep, n % 4 / 100).result() or 1 for _ in range(3))
        print(flush=True)
        for n in range(10**9):
            list(pool.map(parent, [n, n + 1]))
    """
    with started("-c", source, probes=tmp_path) as process:
        causes = [examine([process.pid], tmp_path, py_spy=False).cause for _ in range(25)]
        assert process.poll() is None
    assert set(causes) == {"running"}
