import asyncio
import functools
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import taskgroup
from taskgroup import (
    Context,
    TaskGroup,
    parallel_for,
    parallel_imap,
    parallel_map,
    parallel_reduce,
    run_async,
    set_default_context,
)
from tests.support import script
from tests.taskgroup.loops.tools import every_loop, meeting, reached, until


def threads_of(size, **options):
    """The threads that run `size` items which must all run together."""
    meet = meeting(size)
    return set(
        parallel_map(lambda _: (meet(), threading.current_thread())[1], range(size), **options)
    )


def test_threads_start_lazily_count_the_caller_and_end_with_the_context():
    with Context(3) as context:
        parallel_for(abs, [1])
        assert context.statistics().threads == 0
        threads = threads_of(3)
        parallel_for(
            lambda _: parallel_for(lambda _: parallel_for(abs, range(5)), range(5)), range(5)
        )
        assert context.statistics().threads == 2
    assert [thread for thread in threads if thread.is_alive()] == [threading.current_thread()]


@every_loop
def test_one_worker_is_the_calling_thread_alone(loop):
    with Context(1):
        assert set(loop(lambda _: threading.get_ident(), range(600))) == {threading.get_ident()}


def test_statistics():
    with Context(3) as context:
        threads_of(3)
        with TaskGroup() as group:
            active = group.spawn(lambda: context.statistics().active)
            group.spawn(int)
        until(lambda: context.statistics().idle == 2)
        seen = context.statistics()
    assert active.result() == 1
    assert (seen.workers, seen.threads, seen.active) == (3, 2, 0)
    assert (seen.loops, seen.groups, seen.tasks) == (1, 1, 2)


def test_statistics_count_what_the_workers_open(context):
    meet = meeting(4)

    def item(_):
        with TaskGroup() as group:
            meet()
            active = context.statistics().active
            meet()
            group.spawn(parallel_for, abs, [1])
        return active

    assert parallel_map(item, range(4)) == [5] * 4
    seen = context.statistics()
    assert (seen.loops, seen.groups, seen.tasks, seen.active) == (5, 4, 4, 0)


def test_the_nearest_context_is_used(context):
    def item(_):
        parallel_for(abs, [1])  # the work's context, not the block around the outer call
        with Context(1) as innermost:
            parallel_for(abs, [1])
        return innermost.statistics().loops

    given = Context(2)
    assert parallel_map(item, range(3), context=given) == [1, 1, 1]
    assert (given.statistics().loops, context.statistics().loops) == (4, 0)


def test_the_default_context_serves_every_thread():
    out = script("""
        import threading, taskgroup
        assert threading.active_count() == 1
        mine = taskgroup.Context(2)
        assert taskgroup.set_default_context(mine) is None
        handler = threading.Thread(target=taskgroup.parallel_for, args=(abs, [1]))
        handler.start(), handler.join()
        assert taskgroup.set_default_context(None) is mine
        taskgroup.parallel_for(abs, [1])
        print(mine.statistics().loops)
    """)
    assert out == "1\n"


def test_an_asyncio_task_that_outlives_a_block_falls_back(context):
    async def later():
        return await run_async(parallel_map, abs, [-1])

    async def main():
        with Context(2):
            task = asyncio.create_task(later())
        return await task

    assert asyncio.run(main()) == [1]
    assert context.statistics().loops == 1


def test_a_dropped_context_frees_its_threads():
    (worker,) = threads_of(2, context=Context(2)) - {threading.current_thread()}
    # Not `join`: without the GIL, what the worker drops last is freed only while this thread runs.
    until(lambda: not worker.is_alive())


def test_closing_lets_running_work_finish_with_its_inner_loops():
    context = Context(2)
    rows = parallel_map(
        lambda x: context.close() or parallel_map(abs, [-x]), range(9), context=context
    )
    assert rows == [[x] for x in range(9)]


def test_the_default_size_follows_the_cpus_and_the_variable(monkeypatch):
    monkeypatch.delenv("TASKGROUP_WORKERS", raising=False)
    monkeypatch.setenv("PYTHON_CPU_COUNT", "5")
    assert Context().statistics().workers == 5
    monkeypatch.setenv("TASKGROUP_WORKERS", "1")
    assert Context().statistics().workers == 1
    assert Context(2).statistics().workers == 2
    monkeypatch.setenv("TASKGROUP_WORKERS", "lots")
    with pytest.raises(ValueError, match=r"TASKGROUP_WORKERS.*'lots'"):
        Context()


def test_on_one_cpu_a_task_starts_without_being_waited_for(monkeypatch):
    monkeypatch.delenv("TASKGROUP_WORKERS", raising=False)
    monkeypatch.setenv("PYTHON_CPU_COUNT", "1")
    with Context(), TaskGroup() as group:
        until(group.spawn(int).done)


def test_a_context_names_its_threads():
    with Context(3, name="fetch"):
        names = {thread.name for thread in threads_of(3) - {threading.current_thread()}}
    assert names == {"fetch-worker-1", "fetch-worker-2"}
    with pytest.raises(TypeError, match="name must be a string"):
        Context(name=3)


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, taskgroup.ThreadPoolExecutor])
def test_a_borrowed_pool_lends_its_threads_and_gets_them_back(kind):
    with kind(3, "mine") as pool:
        with Context(executor=pool):
            for _ in range(20):
                names = {thread.name[:4] for thread in threads_of(4)}
                assert names == {"Main", "mine"}
            assert len(list(pool.map(meeting(3), range(3)))) == 3
        assert pool.submit(abs, -1).result() == 1


@every_loop
def test_a_saturated_or_shut_down_pool_holds_nothing_up(loop):
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(reached, release)
        with Context(4, executor=pool):
            assert loop(lambda n: sum(loop(abs, range(n))), range(5)) == [0, 0, 1, 3, 6]
        release.set()
    with Context(4, executor=pool):
        assert loop(abs, range(5)) == [0, 1, 2, 3, 4]


@every_loop
@pytest.mark.parametrize("allowed", [0, 1])
def test_a_refused_thread_means_fewer(loop, allowed, monkeypatch):
    start, tickets = threading.Thread.start, [None] * allowed

    def limited(thread):
        if not tickets:
            raise RuntimeError("can't start new thread")
        tickets.pop()
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    with Context(8) as context:
        assert len(loop(meeting(allowed + 1), range(allowed + 1))) == allowed + 1
        assert loop(abs, range(300)) == list(range(300))
    assert (tickets, context.statistics().threads) == ([], 0)


async def coroutine(_):
    pass


class AsyncCallable:
    async def __call__(self, _):
        pass


def reduce(fn, items, **options):
    return parallel_reduce(fn, items, combine=max, initial=0, **options)


@pytest.mark.parametrize("call", [parallel_for, parallel_map, parallel_imap, reduce])
@pytest.mark.parametrize(
    ("args", "options", "error", "words"),
    [
        (([1], abs), {}, TypeError, "function comes first"),
        ((abs, 5), {}, TypeError, r"range\(5\)"),
        ((coroutine, [1]), {}, TypeError, "async def"),
        ((functools.partial(coroutine), [1]), {}, TypeError, "async def"),
        ((AsyncCallable(), [1]), {}, TypeError, "async def"),
        ((AsyncCallable().__call__, [1]), {}, TypeError, "async def"),
        ((abs, [1]), {"limit": 0}, ValueError, "limit must be at least 1"),
        ((abs, [1]), {"limit": 1.5}, TypeError, "limit must be a whole number"),
        ((abs, [1]), {"errors": "ignore"}, ValueError, "'ignore'"),
        ((abs, [1]), {"timeout": "5"}, TypeError, "timeout must be seconds"),
        ((abs, [1]), {"timeout": float("nan")}, ValueError, "NaN"),
        ((abs, [1]), {"progress": True}, TypeError, r"update\(n\)"),
        ((abs, [1]), {"context": 4}, TypeError, "taskgroup.Context"),
    ],
)
def test_bad_arguments_are_refused_at_once(call, args, options, error, words):
    with pytest.raises(error, match=words):
        call(*args, **options)


def test_other_misuse_is_refused_at_once():
    with pytest.raises(ValueError, match="workers must be at least 1"):
        Context(0)
    with pytest.raises(ValueError, match="buffersize"):
        parallel_imap(abs, [1], buffersize=0)
    with ProcessPoolExecutor(1) as pool, pytest.raises(TypeError, match="ProcessPoolExecutor"):
        Context(executor=pool)
    with TaskGroup() as group, pytest.raises(TypeError, match="async def"):
        group.spawn(coroutine, 1)
    with Context(2) as closed:
        pass
    for use in (
        lambda: parallel_for(abs, [], context=closed),
        lambda: parallel_imap(abs, [], context=closed),
        lambda: TaskGroup(context=closed),
        lambda: set_default_context(closed),
        closed.__enter__,
    ):
        with pytest.raises(RuntimeError, match="is closed"):
            use()
