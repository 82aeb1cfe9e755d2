"""Who waits for whom in a deadlock, and what kind of hang that makes."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import takewhile
from typing import Any

from repro._support import WaitGraph, listed
from repro.explorer._record.holdings import Holdings
from repro.explorer._record.paths import attributes_of, resource_in
from repro.explorer._record.pools import Stacks, starved_pools
from repro.explorer._record.reentry import calls_since
from repro.explorer._record.trace import Hang, ThreadState, ThreadWait, own_frame
from repro.explorer._runtime import ControlledThread, Op, Resource, Run
from repro.explorer._sync import awaited_at_exit

# The functions that wait for futures, by name, since subclasses of Future override the first two.
# Each has a variable that holds the future or futures.
_FUTURES_IN = {"result": "self", "exception": "self", "wait": "fs", "as_completed": "pending"}
_UNFINISHED = ("PENDING", "RUNNING")  # Future.done() would need the future's lock
_MAX_FUTURES_LISTED = 4


class Deadlock:
    """Reads a run that has ended in a deadlock, before its threads are unwound."""

    def __init__(
        self,
        run: Run,
        threads: Sequence[ThreadState],
        stacks: Stacks,
        holdings: Holdings,
        names: Mapping[Resource, str],
    ) -> None:
        self._run = run
        self._threads = threads
        self._stacks = stacks
        self._holdings = holdings
        self._names = names
        self._pools = starved_pools(run, stacks)
        self._stuck = [thread for thread in run.live if thread.deadline is None]

    def explain(self) -> Hang:
        waits = {thread.index: self._with_holds(self._wait(thread)) for thread in self._stuck}
        ordered = tuple(waits.values())
        at_locks = [thread.index for thread in self._stuck if self._holdings.holders(thread)]
        if cycle := _cycle(waits, at_locks):
            if len(cycle) > 1:
                return Hang("lock cycle", self._chain(cycle), ordered)
            lower = " lower on its own stack" if waits[cycle[0]].calls else ""
            summary = f"{self._named(cycle)} waits for a lock that it holds{lower}"
            return Hang("lock cycle", summary, ordered)
        for pool in self._pools:
            count = len(pool.tasks)
            summary = (
                f"every worker ({self._named(pool.workers)}) waits inside a task, and only a "
                f"worker could run the {'task' if count == 1 else f'{count} tasks'} still queued"
            )
            return Hang("pool starvation", summary, ordered)
        if cycle := _cycle(waits, waits):
            return Hang(None, self._chain(cycle), ordered)
        ends = [w.thread for w in ordered if not w.idle and not any(i in waits for i in w.on)]
        summary = f"no thread that could wake {self._named(ends or waits)} can run any more"
        return Hang("a wait that nobody can end", summary, ordered)

    def _named(self, threads: Iterable[int], between: str = ", ") -> str:
        return between.join(self._threads[index].name for index in threads)

    def _chain(self, cycle: Sequence[int]) -> str:
        return f"each waits for the next: {self._named([*cycle, cycle[0]], ' -> ')}"

    def _wait(self, thread: ControlledThread) -> ThreadWait:
        index, state = thread.index, self._threads[thread.index]
        on = tuple(other.index for other in self._holdings.providers(thread))
        if thread.op is Op.EXIT:
            return ThreadWait(index, f"at exit for {self._named(on)}", on)
        if isinstance(thread.target, ControlledThread):
            return ThreadWait(index, f"for {state.target} to finish", on)
        if holders := self._holdings.holders(thread):
            return self._wait_for_holders(thread, holders)
        busy = any(index in pool.workers for pool in self._pools)
        idle = not busy and index != 0 and thread not in awaited_at_exit(self._run.threads[0])
        if futures := self._awaited_futures(index):
            wait = self._wait_for_futures(index, futures)
            return replace(wait, idle=idle and not wait.on)
        what = f"in {state.call} on {state.target}" if state.call else f"on {state.target}"
        if thread.op is Op.ACQUIRE:
            what = f"for another thread to release {state.target}"
        if len(self._pools) == 1 and not idle:
            return ThreadWait(index, what, self._pools[0].workers, queued=True)
        return ThreadWait(index, what, (), idle)

    def _wait_for_holders(
        self, thread: ControlledThread, holders: Sequence[ControlledThread]
    ) -> ThreadWait:
        state = self._threads[thread.index]
        who = [
            "itself"
            if holder is thread
            else self._threads[holder.index].name + ", which has finished" * holder.done
            for holder in holders
        ]
        what = f"for {state.target}, held by {listed(who)}"
        wait = ThreadWait(thread.index, what, tuple(holder.index for holder in holders))
        for hold in self._holdings.all() if holders == [thread] else ():
            if hold[:2] == (thread.target, thread) and (
                calls := calls_since(hold, self._stacks[thread.index], state.frames)
            ):
                return replace(wait, what=f"{what} lower on its own stack", calls=calls)
        return wait

    def _awaited_futures(self, index: int) -> list[Any]:
        """The unfinished futures that the thread waits for."""
        frames = zip(self._stacks[index], self._threads[index].frames, strict=False)
        for frame, _ in takewhile(lambda pair: pair[1].library, reversed(list(frames))):
            value = frame.f_locals.get(_FUTURES_IN.get(frame.f_code.co_name, ""))
            held = value if isinstance(value, set) else [value]
            if futures := [each for each in held if isinstance(each, Future)]:
                return [future for future in futures if future._state in _UNFINISHED]
        return []

    def _wait_for_futures(self, index: int, futures: Sequence[Any]) -> ThreadWait:
        phrases: list[str] = []
        on: set[int] = set()
        queued = False
        for future in futures:
            lock = resource_in(future)
            name = self._names.get(lock, "a Future") if lock else "a Future"
            pools = (pool for pool in self._pools if _holds_future(pool.tasks, future))
            if (runner := self._runner(future, lock)) is not None:
                who = "itself" if runner == index else self._threads[runner].name
                phrases.append(f"{name}, run by {who}")
                on.add(runner)
            elif (pool := next(pools, None)) is not None:
                phrases.append(f"{name}, which is still queued")
                on.update(pool.workers)
                queued = True
            else:
                phrases.append(f"{name}, which no thread is known to run")
        phrases.sort()  # They came from a set.
        if len(phrases) > _MAX_FUTURES_LISTED:
            phrases[_MAX_FUTURES_LISTED:] = [f"and {len(phrases) - _MAX_FUTURES_LISTED} more"]
        call = self._threads[index].call
        where = f"in {call}() " if call in ("wait", "as_completed") else ""
        what = f"{where}for {'; '.join(phrases)}"
        return ThreadWait(index, what, tuple(sorted(on)), queued=queued)

    def _runner(self, future: object, lock: Resource | None) -> int | None:
        if lock in self._holdings.runners:
            return self._holdings.runners[lock].index
        # Some executors start a future without a step. Their worker's first frames have its task.
        for index, stack in self._stacks.items():
            frames = zip(stack, self._threads[index].frames, strict=False)
            for frame, _ in takewhile(lambda pair: pair[1].library, frames):
                if _holds_future(frame.f_locals.values(), future):
                    return index
        return None

    def _with_holds(self, wait: ThreadWait) -> ThreadWait:
        """Add where the thread took each lock that some thread waits for."""
        wanted = {thread.target for thread in self._stuck if self._holdings.holders(thread)}
        holds = (
            (
                self._names.get(hold.resource, "a lock"),
                own_frame(hold.stack) or hold.stack[hold.depth],
            )
            for hold in self._holdings.all()
            if hold.thread.index == wait.thread and hold.resource in wanted and hold.stack
        )
        return replace(wait, holds=tuple(holds))


def _holds_future(tasks: Iterable[object], future: object) -> bool:
    return any(attributes_of(task).get("future") is future for task in tasks)


def _cycle(waits: Mapping[int, ThreadWait], starts: Iterable[int]) -> tuple[int, ...]:
    """A cycle through one of `starts`, among threads that no other thread could free."""
    graph = WaitGraph[int]()
    for index, wait in waits.items():
        # Any of several workers could run a queued task. That is starvation, and not a cycle.
        on = [] if wait.queued and len(wait.on) > 1 else [i for i in wait.on if i in waits]
        # One of several holders of a semaphore waits for the others, more than for itself.
        graph.wait_for_any(index, [i for i in on if i != index] or on)
    deadlocks = graph.deadlocks()
    cycles = (graph.cycle(start, each) for start in starts for each in deadlocks if start in each)
    cycle = next(filter(None, cycles), ())
    first = cycle.index(min(cycle)) if cycle else 0
    return cycle[first:] + cycle[:first]
