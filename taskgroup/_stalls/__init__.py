"""Telling when a pool has stalled: every worker stays in the same wait for another thread.

The drop-in executor and `rescue_pools` share this. docs/internals/rescue.md has the reasoning.
"""

from taskgroup._stalls.timer import PoolSample, StallTimer
from taskgroup._stalls.waits import WaitSample, WaitSampler

__all__ = ["PoolSample", "StallTimer", "WaitSample", "WaitSampler"]
