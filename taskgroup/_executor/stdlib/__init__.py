"""Every use that the executor makes of the standard library's private names."""

from taskgroup._executor.stdlib.attributes import StandardAttributes, configure, is_standard
from taskgroup._executor.stdlib.futures import (
    LOGGER,
    Future,
    before_threads_are_joined,
    begin,
    fail_after_fork,
    locked_by_this_thread,
    release_if_held,
    run_callbacks,
    set_inherited_daemon_flag,
    settle,
)

__all__ = [
    "LOGGER",
    "Future",
    "StandardAttributes",
    "before_threads_are_joined",
    "begin",
    "configure",
    "fail_after_fork",
    "is_standard",
    "locked_by_this_thread",
    "release_if_held",
    "run_callbacks",
    "set_inherited_daemon_flag",
    "settle",
]
