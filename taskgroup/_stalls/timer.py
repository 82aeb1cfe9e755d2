"""When a stalled pool should get its next rescue."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_MAX_DOUBLINGS = 6
# A worker counts as freed by a rescue if it woke at most this long before or after the rescued task
# ended. A worker that wakes at another time was waiting for something else.
_EARLY_SECONDS, _LATE_SECONDS = 0.05, 1.0
# After this many rescues that ended and freed nobody, the workers may be waiting for many tasks at
# once, as in `Queue.join`. Rescues then come in batches, or backing off would never get through.
_SINGLE_RESCUES = 4
_FIRST_BATCH, _BATCH_GROWTH = 4, 8
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.004, 0.5


class PoolSample(NamedTuple):
    """One look at a pool."""

    waits: Mapping[object, object]  # for each worker, what identifies its wait; None if it moves
    queued: int
    rescue_ended: bool  # the task that the last rescue started has ended


@dataclass
class _Rescue:
    """The latest rescue, for as long as it is not known to have freed a worker."""

    time: float
    waits: Mapping[object, object]
    left_queued: int
    ended_at: float | None = None
    woke_at: float | None = None  # when a worker left the wait that it was stalled in


class StallTimer:
    """Times one pool's stalls, and learns from each rescue how soon the next should come.

    - After a rescue that freed a worker, the next stall is rescued at once.
    - After one that did not, the pool must stall for twice as long, up to 64 times `after`.
    - If the rescued task submitted work and then waited, the nesting is only deeper than one
      rescue reaches. That is not counted against it.

    Only the watching thread uses it. Call `observe` at each look, then `is_due`, and `record` if a
    rescue was made.
    """

    def __init__(self) -> None:
        self._stall: PoolSample | None = None  # the first look at the present stall
        self._stalled_at = 0.0
        self._queued = 0
        self._last: _Rescue | None = None
        self._freed_at: float | None = None
        self._failures = 0  # rescues, or batches of them, since one freed a worker
        self._batch_left = 0

    @property
    def follows_a_rescue(self) -> bool:
        """Whether `observe` needs the workers' waits even if nothing is queued."""
        return self._last is not None

    def observe(self, now: float, sample: PoolSample) -> None:
        self._queued = sample.queued
        if self._last:
            self._judge_last_rescue(self._last, now, sample)
        if not sample.queued or None in sample.waits.values():
            self._stall = None
        elif not self._stall or self._stall.waits != sample.waits:
            self._stall, self._stalled_at = sample, now

    def _judge_last_rescue(self, last: _Rescue, now: float, sample: PoolSample) -> None:
        if last.ended_at is None and sample.rescue_ended:
            last.ended_at = now
        if last.woke_at is None and any(sample.waits.get(k) != v for k, v in last.waits.items()):
            last.woke_at = now
        if last.woke_at is None:
            return
        if last.ended_at is not None and last.woke_at - last.ended_at <= _LATE_SECONDS:
            self._last, self._freed_at, self._failures, self._batch_left = None, now, 0, 0
        elif last.ended_at is not None or now - last.woke_at > _EARLY_SECONDS:
            self._last, self._batch_left = None, 0

    def is_due(self, now: float, after: float, *, awaited: bool = False) -> bool:
        """Whether to rescue now. `awaited` says that a worker seems to wait for the next task."""
        if not self._stall:
            return False
        if self._freed_at is not None and self._stalled_at - self._freed_at <= after:
            return True
        if self._ended() and (awaited or self._batch_left):
            return True
        if self._went_deeper():
            return awaited or now - self._stalled_at >= after
        return now - self._stalled_at >= after * (1 << min(self._failures, _MAX_DOUBLINGS))

    def record(self, now: float, *, awaited: bool = False) -> None:
        """Note that a rescue has been made. It counts as a failure until it frees a worker."""
        assert self._stall is not None
        if self._ended() and self._batch_left:
            self._batch_left -= 1
        elif not (self._went_deeper() or (awaited and self._ended())):
            batches = min(self._failures - _SINGLE_RESCUES, _MAX_DOUBLINGS)
            in_batches = batches >= 0 and self._ended()
            self._batch_left = _FIRST_BATCH * _BATCH_GROWTH**batches - 1 if in_batches else 0
            self._failures += 1
        self._last = _Rescue(now, self._stall.waits, self._queued - 1)
        self._stall = self._freed_at = None

    def seconds_to_next_look(self, now: float, after: float) -> float:
        """Looks come often just after a rescue, and then ever more rarely."""
        events = [self._last.time, self._last.ended_at] if self._last else [self._freed_at]
        since = [now - each for each in events if each is not None]
        return min(max(min([after, *since]) / 4, _SHORTEST_SLEEP), _LONGEST_SLEEP)

    def _ended(self) -> bool:
        return self._last is not None and self._last.ended_at is not None

    def _went_deeper(self) -> bool:
        """Whether the queue grew while the rescued task ran, and not since it began to wait."""
        if not self._last or not self._stall or self._ended():
            return False
        return self._last.left_queued < self._stall.queued == self._queued
