"""Rescue of thread pools that have starved. docs/internals/rescue.md says how it works."""

from taskgroup._rescue.handle import PoolRescue, rescue_pools

__all__ = ["PoolRescue", "rescue_pools"]
