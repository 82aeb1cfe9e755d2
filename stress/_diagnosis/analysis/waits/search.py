"""The table from what a thread waits for to the search for its providers."""

from collections.abc import Callable
from dataclasses import replace

from stress._diagnosis.analysis.processes import AnyOf, DumpedProcess
from stress._diagnosis.analysis.waits import locks, pools, queues, system
from stress._diagnosis.analysis.waits.providers import Providers
from stress._diagnosis.status import TAKEN, ThreadStatus

_SEARCHES: dict[str, Callable[[ThreadStatus, DumpedProcess], Providers | None]] = {
    **dict.fromkeys(TAKEN, locks.taken),
    **dict.fromkeys(("future", "result"), pools.result),
    **dict.fromkeys(pools.OWN_WAITS, pools.own_work),
    **dict.fromkeys(queues.OPEN_WAITS, queues.open_wait),
    "put": queues.room,
    "task-done": queues.task_done,
    "return": queues.call_end,
    "reply": system.reply,
    "thread": system.thread_end,
    "exit": system.exit_join,
    "process": system.process_end,
    **dict.fromkeys(("read", "write"), system.pipe),
}


def providers_of(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    """Who could end the wait of one of the process's threads. None if the thread can move."""
    # A thread that polls a child runs now and then. Any other that ran has made progress.
    progressed = s.timed and s.thread.moved and s.awaits != "process"
    if s.awaits is None or s.thread.expected or progressed:
        return None
    found = pools.observed(s, process) or _SEARCHES[s.awaits](s, process)
    if found is None:
        return None
    queued_in = (node.pool for node in found.known if isinstance(node, AnyOf) and node.pool)
    timed = found.timed or s.timed or any(pool.family in process.rescued for pool in queued_in)
    return replace(found, timed=timed, proved=found.proved and not timed)
