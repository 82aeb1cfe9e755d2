"""The virtual clock. It moves only when a timed wait expires, and then jumps to its deadline."""

import sys
import time
from _thread import get_ident
from collections.abc import Callable
from typing import Any

from repro.explorer._runtime import CONTROLLED, Op

# Captured in a dict, where the search for aliases does not look.
REAL_CLOCK: dict[str, Any] = {
    name: getattr(time, name)
    for clock in ("monotonic", "perf_counter", "time")
    for name in (clock, f"{clock}_ns", "sleep")
}
_BUSY_READS = 100
# These wait for the world outside, which runs on the real clock.
_REAL_TIME_MODULES = ("subprocess", "asyncio.base_events")


def real_time() -> float:
    return float(REAL_CLOCK["monotonic"]())


def _caller_needs_real_time() -> bool:
    return sys._getframe(2).f_globals.get("__name__") in _REAL_TIME_MODULES


def sleep(seconds: float, /) -> None:
    me = CONTROLLED.get(get_ident())
    if me is None or not seconds >= 0 or _caller_needs_real_time():
        REAL_CLOCK["sleep"](seconds)
    elif seconds == 0:
        me.run.polled_in_vain()
        me.run.step(me, Op.SLEEP, me)
    else:
        me.run.step(me, Op.SLEEP, me, bool, seconds)  # bool() is never true


def _reader(name: str, origin: int) -> Callable[[], float]:
    real = REAL_CLOCK[name]

    def read() -> Any:
        me = CONTROLLED.get(get_ident())
        if me is None or _caller_needs_real_time():
            return real()
        me.clock_reads += not me.atomic
        if me.clock_reads > _BUSY_READS:
            sleep(max(0.001, me.run.now / 8))  # A loop that watches the clock must see it move.
        if name.endswith("_ns"):
            return origin * 10**9 + round(me.run.now * 1e9)
        return origin + me.run.now

    return read


def replacements() -> dict[str, Callable[..., object]]:
    """What to put in `time`. Every run of a session starts at the same instant."""
    clocks = {
        name: _reader(name, int(REAL_CLOCK[name.removesuffix("_ns")]()) + 1)
        for name in REAL_CLOCK
        if name != "sleep"
    }
    return {**clocks, "sleep": sleep}
