"""The context: the owner of a pool."""

import concurrent.futures
import itertools
import os
import sys
from dataclasses import dataclass
from types import TracebackType
from typing import Self

from taskgroup._base import is_second_interrupt, usable_cpus
from taskgroup._core.arguments import check_count
from taskgroup._core.blocks import Block, Blocks
from taskgroup._core.pool import Pool
from taskgroup._core.shards import listed
from taskgroup._core.thread_state import this_thread

blocks: Blocks["Context"] = Blocks("taskgroup.context")


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """A snapshot of a context, from `Context.statistics()`. Later releases may add fields.

    workers: its size, which counts the caller.
    threads: the threads that it has started or borrowed, and still holds.
    idle:    those of them that have nothing to do.
    active:  the loops and groups that have begun and not ended.
    loops, groups, tasks: how many of each have begun, in all.

        assert context.statistics().active == 0
    """

    workers: int
    threads: int
    idle: int
    active: int
    loops: int
    groups: int
    tasks: int


class Context:
    """A pool of threads on which loops and groups nest to any depth without starving it.

    workers:     how many threads run a loop's items, counting the caller. So at most `workers - 1`
                 start, as work calls for them. The default is TASKGROUP_WORKERS, else the number
                 of usable CPUs but at least 2. Choose more for I/O.
    executor:    a `concurrent.futures` pool to borrow threads from while there is work. The context
                 starts none of its own and never shuts the pool down. The default size is then
                 that pool's, plus the caller.
    check_races: put each loop's body through `find_races`, as TASKGROUP_CHECK_RACES=1 does.
    name:        names its threads `NAME-worker-1` and so on. Borrowed threads keep their names.

    In a `with` block it is the current context, and it is closed at the block's end. Raises
    TypeError or ValueError for a bad argument.

        with Context(32, name="fetch"):
            pages = parallel_map(fetch, urls)
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        executor: concurrent.futures.Executor | None = None,
        check_races: bool = False,
        name: str | None = None,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string or None, not {type(name).__name__}")
        if executor is not None:
            _check_executor(executor)
        size = _default_size(executor) if workers is None else check_count("workers", workers)
        asked = os.environ.get("TASKGROUP_CHECK_RACES", "").strip().lower()
        self._check_races = check_races or asked not in ("", "0", "false", "no", "off")
        self._blocks: list[Block[Context]] = []
        self._pool = Pool(size, executor, name or "taskgroup")
        self._pool.abandon_with(self)

    def statistics(self) -> Statistics:
        """Return a Statistics: what the context is doing now, and has done so far.

        It never blocks or raises, and works from any thread and on a closed context. The fields are
        read one after another, so they may disagree while work is running.

            print(context.statistics().idle, "workers have nothing to do")
        """
        pool = self._pool
        return Statistics(
            workers=pool.size,
            threads=len(pool.workers),
            idle=len(pool.idle),
            active=sum(len(shard.open) for shard in pool.shards),
            loops=sum(_peek(shard.loops) for shard in pool.shards),
            groups=sum(_peek(shard.groups) for shard in pool.shards),
            tasks=sum(_peek(shard.tasks) for shard in pool.shards),
        )

    def close(self) -> None:
        """Refuse new loops and groups, and wait for the context's threads to end.

        Those already running finish, nested ones included, but an outermost `parallel_imap` that is
        still open is cancelled. Called from the context's own work, it does not wait. Closing again
        does nothing, and a new loop then raises RuntimeError.

            atexit.register(context.close)
        """
        self._close(wait=not self._runs_here())

    def _close(self, *, wait: bool) -> None:
        pool = self._pool
        if sys.is_finalizing():
            pool.forget_workers()
        try:
            for shard in pool.shards:
                for work in listed(shard.open):
                    work.context_closed()
            pool.close(wait=wait)
        except BaseException:
            pool.close(wait=False)  # Ctrl-C may have come before every worker was told
            raise

    def __enter__(self) -> Self:
        self._check_open()
        self._blocks.append(blocks.enter(self, this_thread().frame_for_block()))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        blocks.exit(self._blocks.pop())
        self._close(wait=not (is_second_interrupt(error) or self._runs_here()))

    def __repr__(self) -> str:
        return f"<taskgroup.Context workers={self._pool.size}{' closed' * self._pool.closed}>"

    def _runs_here(self) -> bool:
        """Whether the calling thread is inside work of this context."""
        frame = this_thread().frame
        scope = None if frame is None else frame.scope
        while scope is not None and scope.context is not self:
            scope = scope.parent
        return scope is not None

    def _check_open(self) -> None:
        if self._pool.closed and not self._runs_here():
            raise RuntimeError(
                "this taskgroup.Context is closed (a `with` block closes it at its end, and a "
                "loop closes the one that its workers= made): make a new one"
            )


def _peek(counter: "itertools.count[int]") -> int:
    """Read a counter without advancing it, which only its repr allows."""
    return int(repr(counter).removeprefix("count(").removesuffix(")"))


def _default_size(executor: concurrent.futures.Executor | None) -> int:
    if text := os.environ.get("TASKGROUP_WORKERS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"TASKGROUP_WORKERS must be a whole number from 1 up, not {text!r}")
        return int(text)
    lent = getattr(executor, "_max_workers", None)  # executors have no public name for their size
    # Even on one CPU there is a worker, or a task would not start until its block waits for it.
    return lent + 1 if isinstance(lent, int) else max(2, usable_cpus())


def _check_executor(executor: object) -> None:
    kinds = {kind.__name__ for kind in type(executor).__mro__}  # by name, to import neither
    apart = kinds & {"ProcessPoolExecutor", "InterpreterPoolExecutor"}
    if apart or not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor must be a concurrent.futures pool of this interpreter's threads, "
            f"not {type(executor).__name__}"
        )
