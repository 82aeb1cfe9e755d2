"""Every use that the executor makes of the standard library's private names."""

from taskgroup._executor.stdlib.attributes import StandardAttributes, hide_adjust_thread_count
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
from taskgroup._executor.stdlib.wrappers import is_standard, is_submit_wrapped

__all__ = [
    "LOGGER",
    "Future",
    "StandardAttributes",
    "before_threads_are_joined",
    "begin",
    "fail_after_fork",
    "hide_adjust_thread_count",
    "is_standard",
    "is_submit_wrapped",
    "locked_by_this_thread",
    "release_if_held",
    "run_callbacks",
    "set_inherited_daemon_flag",
    "settle",
]
