"""How the user's code learns that it should stop."""

import time
from functools import partial

from taskgroup._base import CancelledError, new_wake_signal, park_for, wake
from taskgroup._core.arguments import check_seconds
from taskgroup._core.deadlines import earliest, reached, timed_blocks
from taskgroup._core.thread_state import local, this_thread


def cancelled() -> bool:
    """Whether the item or task that calls this should stop. It never blocks.

    It turns true after Ctrl-C, a timeout, a group's `cancel()` or failure, or the failure of a
    lower item, here or in any loop or group around this one, and then stays true. A loop's input
    and a group's block see that loop's or group's timeout. Elsewhere it is false.

        def search(seed):
            while not cancelled():
                ...
    """
    state = local.state or this_thread()
    frame = state.frame
    if frame is not None and frame.index > frame.scope.cutoff():
        return True
    if state.redirect is None and not timed_blocks.innermost_first():
        return False
    return reached(earliest(state.deadlines()))


def sleep(seconds: float) -> None:
    """Like `time.sleep`, but raise CancelledError as soon as `cancelled()` is true.

    Use it for back-off and polling, so that a stopped loop or group does not wait for the sleep.
    Let the error pass. The thread runs no other work meanwhile. Raises ValueError if `seconds` is
    negative.

        for pause in (1, 2, 4):
            if ready(url):
                break
            taskgroup.sleep(pause)
    """
    if check_seconds("the length of a sleep", seconds) < 0:
        raise ValueError(f"the length of a sleep must not be negative, but is {seconds}")
    state, end = this_thread(), time.monotonic() + float(seconds)
    on_stop = {} if state.frame is None else state.frame.scope.tree.on_stop
    over = False
    while not over:
        signal = new_wake_signal()
        try:
            on_stop[signal] = partial(wake, signal)
            if cancelled():
                break
            until = min(end, earliest(state.deadlines()))
            over = not park_for(signal, until - time.monotonic()) and until == end
        finally:
            on_stop.pop(signal, None)
    if cancelled():
        raise CancelledError("the sleep was cancelled")
