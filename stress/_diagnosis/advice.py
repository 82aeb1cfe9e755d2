"""The cures, and the other explanations that go with an inferred cause."""

from collections.abc import Sequence

from stress._diagnosis.model import Dump
from stress._diagnosis.status import State, ThreadStatus

LOCK_TYPES = ("_thread.lock", "_thread.RLock")

_MORE_WORKERS = "More workers only put the hang off until the load is higher."
STARVATION_CURES = {
    "executor": "Do not wait, inside a task, for a future that needs the same pool. Replace the"
    " executor with taskgroup.ThreadPoolExecutor, which allows it, or use taskgroup.parallel_map,"
    f" or give the inner tasks a pool of their own. {_MORE_WORKERS}",
    "thread-pool": "Do not call a ThreadPool from its own tasks. Use taskgroup.parallel_map, which"
    f" nests, or give the inner tasks a pool of their own. {_MORE_WORKERS}",
    "port": 'A nested group ran in parallel. Use guard="fixed", which waits for a group\'s tasks'
    " before it lowers the counter, or taskgroup.parallel_for, whose inner loops stay parallel.",
    "llvm": "A nested TaskGroup ran in parallel. LLVM 9 to 13.0.0 lower the nesting counter before"
    " they wait for a group's tasks; 13.0.1 waits first (review D109914). Upgrade, or make the"
    " inner loop serial, or run with one thread.",
    "llvm-pool": "Do not wait, inside a task, for a future of the same llvm::ThreadPool. Make the"
    " inner loop serial, or wait on a ThreadPoolTaskGroup (LLVM 15), which runs tasks meanwhile.",
}
BACKLOG_CURE = (
    "Tasks that wait for each other must all run at once: give each a thread, or make the pool"
    " as large as their number."
)
LOCK_CURE = (
    "Take the locks in one order everywhere, or use one lock. A thread that takes the same lock"
    " twice needs an RLock."
)
CYCLE_CURE = (
    "Remove one of these waits, or release the lock before waiting. No number of workers helps."
)
EXIT_CURE = (
    "Tell the thread to stop, and join it, before the program ends; or make it a daemon thread if"
    " its work may be cut short."
)
BLOCKED_CURE = (
    "Find what should have ended each wait above. Often it is a thread that died of an exception"
    " before it could set the result."
)
PIPE_CURE = (
    "Read a child's output while it runs, and close its input before waiting for it."
    " `Popen.communicate()` does both."
)

BY_DESIGN = "The program may be waiting, as designed, for a signal or a timeout."
NOT_THE_QUEUED = "The workers may wait for something that the queued tasks would not do either."
HOLDER = (
    "Who wants which lock, and who holds a plain Lock, is read from the code. Another thread may"
    " hold or release one, or a thread may stand in another call on its line."
)
WILL_FINISH = "The thread may only be slow. If it finishes, so does the process."
MAY_BE_WOKEN = "A timeout, a signal or another thread may yet end the thread's wait."
_TIMEOUT = "Some of the waits have a timeout, so they will end, most likely in an error."
_USE_PROBE = "Run it under `taskgroup-stress exec`, whose probe sees where each task sits."


def doubts(stuck: Sequence[ThreadStatus]) -> list[str]:
    """Why a cycle that the probe saw is no proof."""
    unsure = [s for s in stuck if s.thread.wait and not s.thread.wait.certain]
    found = [_TIMEOUT] if any(s.timed for s in stuck) else []
    if any(s.awaits == "lock" for s in unsure):
        found.append(HOLDER)
    if any(s.awaits == "future" for s in unsure):
        found.append("The wait leads through an event loop, which may cancel the coroutine.")
    return found or ["A result may be on its way to one of the waiters."]


def instead_of_starvation(
    suspects: Sequence[ThreadStatus], others: Sequence[ThreadStatus]
) -> list[str]:
    found = []
    if any(s.awaits != "latch" for s in suspects):
        busy = [s for s in others if s.state is not State.IDLE]
        where = f", such as the one in which {busy[0].name} works" if busy else " or process"
        found.append(f"The awaited tasks may belong to another pool{where}, and only be slow.")
        found.append("The awaited results may belong to no pool, with nobody left to set them.")
    else:
        found.append("A dump is one instant: the last task may just have woken one of the workers.")
    if any(s.member and s.member.key is None for s in suspects):
        found.append("The dump does not say which worker belongs to which pool.")
    if any(s.timed for s in suspects):
        found.append(_TIMEOUT)
    return found


def instead_of_blocked(
    dump: Dump, stances: Sequence[ThreadStatus], pools: Sequence[Sequence[ThreadStatus]]
) -> list[str]:
    found = []
    unknown = [s for s in stances if s.state is State.UNKNOWN]
    if unknown:
        doing = "computing, " if any(s.thread.activity is None for s in unknown) else ""
        found.append(
            f"The dump does not show calls into C: a thread may be {doing}asleep or in I/O."
        )
    if len(unknown) + sum(s.awaits == "lock" for s in stances) > 1:
        found.append("It may be a lock cycle: each thread holds a lock that another wants.")
    if any(s.awaits == "future" and s.thread.wait and not _located(s) for s in stances):
        found.append("No pool that the probe knows holds the future: nobody may ever set it.")
    empty = {pool.id for pool in dump.pools if not pool.queued}
    if any(all(s.awaits and s.thread.pool not in empty for s in pool) for pool in pools):
        found.append("It may be starvation, if the workers wait for something a queued task does.")
    if any(s.state is State.LOOP for s in stances):
        found.append("The event loop may have a timer set, or get input, and then wake the rest.")
    found.append(BY_DESIGN)
    return found


def _located(stance: ThreadStatus) -> bool:
    places = stance.thread.wait.places if stance.thread.wait else ()
    return any(place.pool or place.thread for place in places)


def instead_of_running(
    stances: Sequence[ThreadStatus], suspects: Sequence[ThreadStatus]
) -> list[str]:
    states = {s.state for s in stances}
    found = []
    if suspects:
        found.append(
            "It may be starvation: a pool's workers all wait for results, and those may not be"
            f" the ones that the busy threads work on. {_USE_PROBE}"
        )
    if any(s.state is State.WAITING and not s.timed for s in stances):
        found.append("The waiting threads may be stuck, if the others never do what they wait for.")
    if State.UNKNOWN in states:
        found.append("The dump does not show calls into C: a thread may be blocked on a lock.")
    if states & {State.IO, State.LOOP, State.CHILD, State.IDLE} and State.RUNNING not in states:
        found.append("It may wait for input, or for another process, that never comes.")
    found.append("It may be in a loop that never ends.")
    return found
