"""Whose code a `with` block covers when it stands in a generator."""

import asyncio
import contextvars
import threading
from contextlib import ExitStack, asynccontextmanager, contextmanager

import pytest

from taskgroup import (
    Context,
    TaskGroup,
    cancelled,
    emit,
    ordered_diagnostics,
    parallel_for,
    parallel_imap,
    run_async,
)
from taskgroup._core import resolve


def size():
    """Which context a loop would use here. The one around every test has four workers."""
    return resolve(None).statistics().workers


@contextmanager
def own_context(workers):
    with Context(workers):
        yield


def plain():
    with Context(7):
        yield size()
        yield size()


def through_a_stack():
    with ExitStack() as stack:
        stack.enter_context(Context(7))
        yield size()
        yield size()


def through_a_context_manager():
    with own_context(7):
        yield size()
        yield size()


def through_a_helper():
    class Client(ExitStack):
        def __enter__(self):
            self.open()

        def open(self):
            self.enter_context(Context(7))

    with Client():
        yield size()
        yield size()


def delegating():
    yield from plain()


@pytest.mark.parametrize(
    "make", [plain, through_a_stack, through_a_context_manager, through_a_helper, delegating]
)
def test_a_generators_block_covers_its_body_and_not_its_consumer(make):
    generator = make()
    assert (next(generator), size()) == (7, 4)
    with Context(2):
        assert (size(), next(generator), size()) == (2, 7, 2)
        assert (list(generator), size()) == ([], 2)
    assert size() == 4


def test_a_consumers_loop_outlives_the_generators_context():
    def pages():
        with Context(8):
            yield from parallel_imap(str, range(100))

    stream = pages()
    next(stream)
    assert list(parallel_imap(int, stream)) == list(range(1, 100))


def test_a_context_manager_lends_its_block():
    def helper():
        with Context(6):
            yield

    @contextmanager
    def indirect():
        yield from helper()

    with own_context(5):
        assert size() == 5
        with indirect():
            assert size() == 6


def test_a_thread_that_the_generator_gave_its_variables_stays_in_the_block():
    seen = []

    def generator():
        with Context(7):
            run = contextvars.copy_context().run
            yield threading.Thread(target=run, args=(lambda: seen.append(size()),))

    for thread in generator():
        thread.start()
        thread.join()
    assert seen == [7]


def test_async_generators_and_async_context_managers():
    async def stream():
        with Context(7):
            yield await asyncio.gather(run_async(size), asyncio.to_thread(size))

    @asynccontextmanager
    async def lifespan():
        with Context(5):
            yield

    async def main():
        async with lifespan():
            return [(inside, size()) async for inside in stream()]

    assert asyncio.run(main()) == [([7, 7], 5)]


def test_a_generators_diagnostics_and_timeout_are_its_own_too():
    def generator():
        with ordered_diagnostics() as found, pytest.raises(TimeoutError), TaskGroup(timeout=0):
            emit("inside")
            yield found

    with ordered_diagnostics() as outer:
        for inner in generator():
            assert not cancelled()
            parallel_for(emit, ["outside"])
            assert (inner, outer) == (["inside"], ["outside"])


def test_a_block_that_a_generator_enters_for_its_callers_stack_is_the_callers():
    def opened(stack):
        yield stack.enter_context(Context(6))

    with ExitStack() as stack:
        next(stack.enter_context(Context(n)) for n in (5, 9))
        assert size() == 5
        list(opened(stack))
        assert size() == 6


def test_a_groups_timeout_stays_on_its_thread():
    seen = []
    with pytest.raises(TimeoutError), TaskGroup(timeout=0):
        run = contextvars.copy_context().run
        thread = threading.Thread(target=run, args=(lambda: seen.append(cancelled()),))
        thread.start()
        thread.join()
    assert seen == [False]
