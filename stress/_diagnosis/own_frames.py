"""The names of taskgroup's own frames, in every release.

Stored dumps hold the private names of the release that they were taken from. The diagnosis knows
only today's, so a module that moves needs a row here, and no row is ever removed.
"""

_MOVED_SINCE_0_1 = {
    "taskgroup._parking": "taskgroup._base.parking",
    "taskgroup._pool": "taskgroup._core.pool",
}


def current_name(module: str) -> str:
    return _MOVED_SINCE_0_1.get(module, module)
