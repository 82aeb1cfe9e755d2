"""Which threads are asleep in a wait for another thread, seen from outside them."""

import gc
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from taskgroup._stalls.calls import is_waiting_call


class WaitSample(NamedTuple):
    """One wait of one thread. Two samples are equal only if the thread has not left it."""

    frame: FrameType  # Holding it keeps a later wait from getting the same address.
    offset: int
    cpu_time: int | None

    def stack(self) -> Iterator[tuple[str, FrameType]]:
        """The thread's frames with the names of their modules, innermost first."""
        frame: FrameType | None = self.frame
        while frame:
            yield _module(frame), frame
            frame = frame.f_back


class _Sample(NamedTuple):
    cpu_time: int | None
    is_final: bool  # `wait` holds for as long as the CPU time is the same
    wait: WaitSample | None


class WaitSampler:
    """Samples threads in rounds. It belongs to the one thread that does the sampling.

    Without the GIL it is unsafe to read a frame that its thread is leaving. So where the system
    gives a thread's CPU time, only threads that have not run since the last round are read, and
    each only until its state is known. No variable of any frame is ever read.
    """

    def __init__(self) -> None:
        self._previous: dict[threading.Thread, _Sample] = {}
        self._current: dict[threading.Thread, _Sample] = {}
        self._frames: dict[int, FrameType] | None = None

    def wait_of(self, thread: threading.Thread) -> WaitSample | None:
        """The wait that `thread` is in, or None if it runs, sleeps, does I/O or has just moved."""
        cpu_time = _cpu_time(thread)
        sample = self._previous.get(thread, _Sample(None, False, None))
        if cpu_time != sample.cpu_time:
            sample = _Sample(cpu_time, False, None)
        elif not sample.is_final:
            sample = self._read(thread, cpu_time)
        self._current[thread] = sample
        return sample.wait

    def _read(self, thread: threading.Thread, cpu_time: int | None) -> _Sample:
        if self._frames is None:
            self._frames = _top_frames()
        frame = self._frames.get(thread.ident or 0)
        if frame is None or _cpu_time(thread) != cpu_time:
            return _Sample(cpu_time, False, None)
        offset, module = frame.f_lasti, _module(frame)
        # These modules make a new frame for each wait. Any other frame may loop over many waits,
        # which only the CPU time tells apart.
        if cpu_time is None and module.partition(".")[0] not in ("threading", "taskgroup"):
            return _Sample(cpu_time, False, None)
        # A clock that counts in whole milliseconds, as in some sandboxes, misses a short run.
        is_final = cpu_time is not None and cpu_time % 1_000_000 != 0
        is_waiting = offset >= 0 and is_waiting_call(frame.f_code, offset, module)
        if is_waiting is None or (is_waiting and module != "threading"):
            # The spelling is only a guess: `with connection` may be a commit that does I/O.
            on_futex = _sleeps_on_futex(thread)
            if on_futex is None:
                # A thread can stay on Linux's run queue for a while after it falls asleep. Its
                # wait gets a name only then, and without its CPU time changing.
                is_final = False
            else:
                is_waiting = on_futex
        wait = WaitSample(frame, offset, cpu_time) if is_waiting else None
        return _Sample(cpu_time, is_final, wait)

    def end_round(self) -> None:
        """Drop the frames, which would keep the variables of finished calls alive."""
        self._previous, self._current, self._frames = self._current, {}, None


def _sleeps_on_futex(thread: threading.Thread) -> bool | None:
    """Whether Linux has the thread in a wait for a lock, and not in a sleep or I/O.

    None if the system does not say, or not yet. True is not enough by itself, because C libraries
    also wait like that for their own I/O threads.
    """
    try:
        with open(f"/proc/self/task/{thread.native_id}/wchan", "rb") as file:
            function = file.read()
    except OSError:
        return None
    return None if function in (b"", b"0") else b"futex" in function


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _cpu_time(thread: threading.Thread) -> int | None:
    """The nanoseconds that a thread has run, on Linux. None elsewhere, or if it has ended."""
    if sys.platform != "linux" or thread.native_id is None:
        return None
    try:
        # This is the kernel's id for the thread's clock. `time.pthread_getcpuclockid` gives the
        # same, but may crash if the thread has ended.
        return time.clock_gettime_ns(~thread.native_id << 3 | 6)
    except OSError:
        return None


def _top_frames() -> dict[int, FrameType]:
    # Python 3.11 can deadlock if the collector runs inside this call (python/cpython#106883).
    pause_collector = sys.version_info < (3, 12) and gc.isenabled()
    try:
        if pause_collector:
            gc.disable()
        return sys._current_frames()
    finally:
        if pause_collector:
            gc.enable()
