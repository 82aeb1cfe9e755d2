"""Giving every run the same starting state: finding the program's data, and putting it back."""

from repro.explorer._state.owners import Owners, StateOwner
from repro.explorer._state.reachable import Reachable
from repro.explorer._state.saved import Saved, queue_items, save_container
from repro.explorer._state.snapshot import ManagedProgram, Snapshot

__all__ = [
    "ManagedProgram",
    "Owners",
    "Reachable",
    "Saved",
    "Snapshot",
    "StateOwner",
    "queue_items",
    "save_container",
]
