"""The names of taskgroup's own frames, in every release.

Stored dumps hold the private names of the release that they were taken from. The diagnosis knows
only today's, so a module that moves needs a row here, and no row is ever removed.
"""

from stress._diagnosis.libraries import Call, WorkerLoop

_MOVED_SINCE_0_1 = {
    "taskgroup._parking": "taskgroup._base.parking",
    "taskgroup._pool": "taskgroup._core.pool",
}


def current_name(module: str) -> str:
    return _MOVED_SINCE_0_1.get(module, module)


PARK = ("taskgroup._base.parking", "park")
# As the tables of the same names in `libraries`.
BLOCKERS: dict[Call, str] = {
    PARK: "items",
    ("taskgroup.llvm._latch", "sync"): "latch",
    ("taskgroup._executor.waiting", "sleep"): "task",
    ("taskgroup._executor.condition", "sleep"): "task",
}
WORKER_LOOPS: dict[Call, WorkerLoop] = {
    ("taskgroup.llvm._executor", "_work"): WorkerLoop("port", "taskgroup.llvm's executor", "self"),
    ("taskgroup._executor.worker", "_worker"): WorkerLoop("own-executor", "a taskgroup executor"),
}
IDLERS: frozenset[Call] = frozenset(
    [
        ("taskgroup.llvm._executor", "_take"),
        ("taskgroup._executor.worker", "_sleep_while_idle"),
        ("taskgroup._executor.worker", "_rest"),  # its name in 0.1
    ]
)
# The threads that give a stalled pool a spare thread, with the families of pools that they watch.
RESCUERS: dict[Call, tuple[str, ...]] = {
    ("taskgroup._rescue.watcher", "_watch"): ("executor", "own-executor"),
    ("taskgroup._executor.watcher", "_watch"): ("own-executor",),
}
# The two innermost frames of an idle worker of a context.
IDLE_PAIRS = frozenset(
    ((PARK[0], park), ("taskgroup._core.pool", "_sleep")) for park in ("park", "park_for")
)


def is_executors(module: str) -> bool:
    return module.startswith("taskgroup._executor")
