"""A spare thread races a worker, `cancel` and `shutdown` for one item, on every schedule."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import repro
from taskgroup._rescue.pools import run_on_spare_thread
from taskgroup._rescue.stdlib import StandardQueue

RIVALS = ["worker", "cancel", "cancel_futures"]


def race(rival):
    ran, gate = [], threading.Lock()
    gate.acquire()
    pool = ThreadPoolExecutor(1)
    pool._work_queue = queue.Queue()
    pool.submit(gate.acquire)
    future = pool.submit(ran.append, "once")
    work_queue = StandardQueue(pool._work_queue, *pool._threads)
    work = partial(run_on_spare_thread, work_queue, work_queue.items()[-1], [])
    spares = [work_queue.spare_thread("spare", work) for _ in range(1 + (rival == "another spare"))]
    for spare in spares:
        spare.start()
    gate.release()
    if rival == "cancel":
        future.cancel()
    pool.shutdown(cancel_futures=rival == "cancel_futures")
    assert future.done()
    assert ran == ([] if future.cancelled() else ["once"])
    for spare in spares:
        spare.join()
    assert ran == ([] if future.cancelled() else ["once"])


def search(rival, preemptions):
    program = partial(race, rival)
    return repro.explore(program, preemptions, races=False, early_timeouts=False, timeout=None)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "rival, preemptions",
    [
        *[(rival, 1) for rival in RIVALS],
        pytest.param("worker", 2, marks=pytest.mark.slow),
        pytest.param("another spare", 1, marks=pytest.mark.slow),
    ],
)
def test_the_task_runs_once_or_is_cancelled_before_shutdown_returns(rival, preemptions):
    result = search(rival, preemptions)
    assert result.verdict == "exhausted", result.explain()


def test_the_search_finds_the_bug_if_the_worker_does_not_wait_for_the_spare(monkeypatch):
    def run_only(unclaimed, spare, *context):
        return unclaimed and unclaimed.pop().run(*context)

    monkeypatch.setattr("taskgroup._rescue.stdlib._run_or_join", run_only)
    assert search("worker", 1).verdict == "failure"
