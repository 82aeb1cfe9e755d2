"""Running code on the main thread while that thread is blocked."""

import signal
from collections.abc import Callable
from types import FrameType
from typing import Any

_TICK_SECONDS = 0.25

Handler = Callable[[int, FrameType | None], None]


class Ticker:
    """Calls a handler on the main thread, again and again, even while that thread is blocked."""

    def __init__(self) -> None:
        self._previous: Any = None  # the handler to restore; None while we do not tick

    def start(self, handler: Handler) -> None:
        def tick(number: int, frame: FrameType | None) -> None:
            __tracebackhide__ = True
            try:
                handler(number, frame)
            finally:  # not an interval timer: a slow handler must not interrupt itself
                if self._previous is not None:
                    signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS)

        previous = signal.signal(signal.SIGALRM, tick)
        if self._previous is None:
            self._previous = previous or signal.SIG_DFL
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS)

    def stop(self) -> None:
        previous, self._previous = self._previous, None
        if previous is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
