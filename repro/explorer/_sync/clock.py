"""The virtual clock. It jumps to the deadline when a timed wait expires.

A real thread can also be held up at any point while the clock moves on. So before a read of the
clock, the search may choose to delay the thread by a second. If a longer timed wait has been seen
to follow that read, its timeout may be the time left until a deadline. Then the search also tries a
delay that uses all of it up.
"""

import ctypes
import gc
import sys
import time
from _thread import get_ident
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, tzinfo
from types import FrameType
from typing import Any

from repro.explorer._runtime import CONTROLLED, UNWATCHED_STATE, ControlledThread, Op, is_standard

_CLOCKS = ("monotonic", "perf_counter", "time")
# Captured in a dict, where the search for aliases does not look.
REAL_CLOCK: dict[str, Any] = {
    name: getattr(time, name) for clock in _CLOCKS for name in (clock, f"{clock}_ns", "sleep")
}
# In seconds. Each is offered at every read, so that a schedule names one by the offer's number.
_DELAYS = tuple(2**power + 0.001 for power in range(13))
# Each read by the program takes this long, so that it never measures a duration of zero.
_TICK = 2**-20
# After this many reads with no step between them, no more delays are offered.
_DELAYED_READS = 8
# After this many, the thread is taken to be waiting for the clock to move.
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


def _offer_delay(me: ControlledThread, place: tuple[str, int]) -> None:
    run = me.run
    run.clock_reads += 1
    # A delay before the program's first read would only move the origin.
    if run.clock_reads == 1 or len(run.live) == 1 or me.clock_reads > _DELAYED_READS:
        return

    def note_wait(timeout: float) -> None:
        me.on_timed_wait = None
        if _DELAYS[0] < timeout < _DELAYS[-1]:
            run.watched.add((place, next(delay for delay in _DELAYS if delay > timeout)))

    me.on_timed_wait = note_wait
    run.watched.add(UNWATCHED_STATE)  # It matters whether a read comes before a delay.
    for delay in _DELAYS:
        if run.offer(me, "delay", delay == _DELAYS[0] or (place, delay) in run.watched):
            run.now += delay


class Clocks:
    """Every run of a session starts at the same instant. Files that start with one of `library`
    are trusted to cope with a delay, like the standard library."""

    def __init__(self, library: tuple[str, ...]) -> None:
        self._library = library
        self._origins = {name: int(REAL_CLOCK[name]()) + 1 for name in _CLOCKS}

    def _elapsed(self, me: ControlledThread, caller: FrameType) -> float:
        run = me.run
        run.time_reads += 1
        me.clock_reads += not me.atomic
        if me.clock_reads > _BUSY_READS:
            sleep(max(0.001, run.now / 8))  # A loop that watches the clock must see it move.
        elif run.version > 1 and not me.atomic:
            file = caller.f_code.co_filename
            if not is_standard(file) and not file.startswith(self._library):
                _offer_delay(me, (file, caller.f_lineno))
        return run.now + run.clock_reads * _TICK

    def _reader(self, name: str) -> Callable[[], float]:
        real, origin = REAL_CLOCK[name], self._origins[name.removesuffix("_ns")]

        def read() -> Any:
            me = CONTROLLED.get(get_ident())
            if me is None or _caller_needs_real_time():
                return real()
            elapsed = self._elapsed(me, sys._getframe(1))
            return (
                origin * 10**9 + round(elapsed * 1e9) if name.endswith("_ns") else origin + elapsed
            )

        return read

    def replacements(self) -> list[tuple[object, object]]:
        new = {name: sleep if name == "sleep" else self._reader(name) for name in REAL_CLOCK}
        # Like a built-in function, a static method is not bound when it is a class's attribute.
        return [(REAL_CLOCK[name], staticmethod(new[name])) for name in new]

    def control_datetime(self, undo: ExitStack) -> None:
        """`datetime.now` asks the operating system, and would not see a sleep pass."""
        real: Any = {name: vars(datetime)[name] for name in ("now", "utcnow")}

        def now(cls: type[datetime], tz: tzinfo | None = None) -> Any:
            if (me := CONTROLLED.get(get_ident())) is None:
                return real["now"](cls, tz)
            elapsed = self._elapsed(me, sys._getframe(1))
            return cls.fromtimestamp(self._origins["time"] + elapsed, tz)

        def utcnow(cls: type[datetime]) -> Any:
            if (me := CONTROLLED.get(get_ident())) is None:
                return real["utcnow"](cls)
            elapsed = self._elapsed(me, sys._getframe(1))
            return cls.fromtimestamp(self._origins["time"] + elapsed, UTC).replace(tzinfo=None)

        undo.callback(_update_datetime, real)
        _update_datetime({"now": classmethod(now), "utcnow": classmethod(utcnow)})


def _update_datetime(methods: dict[str, Any]) -> None:
    """The class is immutable, and a subclass in its place would not be the class of its results."""
    (space,) = gc.get_referents(vars(datetime))
    # The interpreter's caches borrow the old methods, so they must outlive the call below.
    old = [space[name] for name in methods]
    space.update(methods)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))
    del old
