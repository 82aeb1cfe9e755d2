"""The demo, and the recordings of the real code that it shares with the lesson."""

from repro._demo.locked_game import LOCKED_SHAPE, LockedGame, LockedState, LockedThread
from repro._demo.moves import GameState, Graph, Move, every_move
from repro._demo.port_game import PortGame, PortMove, PortState
from repro._demo.program import SHAPE, WORKERS, item_name, loop_name, thread_name
from repro._demo.screen import lines
from repro._demo.session import SharedSession
from repro._demo.story import PREEMPTIONS, find_hang, leave_source
from repro._demo.timeline import UNEVEN, run_timeline
from repro._demo.wording import (
    brief,
    doing,
    goes_wrong,
    next_move,
    opens_on_worker,
    sentence,
    why_stuck,
)

__all__ = [
    "LOCKED_SHAPE",
    "PREEMPTIONS",
    "SHAPE",
    "UNEVEN",
    "WORKERS",
    "GameState",
    "Graph",
    "LockedGame",
    "LockedState",
    "LockedThread",
    "Move",
    "PortGame",
    "PortMove",
    "PortState",
    "SharedSession",
    "brief",
    "doing",
    "every_move",
    "find_hang",
    "goes_wrong",
    "item_name",
    "leave_source",
    "lines",
    "loop_name",
    "next_move",
    "opens_on_worker",
    "run_timeline",
    "sentence",
    "thread_name",
    "why_stuck",
]
