"""Watching what threads read and write, and finding the accesses that race.

lines      the modules between whose lines the user wants switches
operands   reading an instruction's operands from its frame
written    the names that threads have written, and so the reads that need watching
memory     variables, and which of them an operation touches
calls      the same for calls of built-in code
lifetimes  the same for an object's death, and the weak references that show it
trusted    what the program can see of objects whose code is not watched
log_lines  the same for the settings that decide whether a line is logged
sites      an instruction that may touch shared data, and what it touches
implicit   what the interpreter reads there besides, such as special methods
decode     finding the sites in a function's bytecode
scope      whose code is watched
finalizers where a collection could disturb a thread's own work
loops      letting others run beside a loop that may wait for them
step_races the steps before which a preemption can matter
findings   what the runs so far have shown
detector   happens-before in one run, and the accesses that it does not order
monitor    getting called at those instructions, on each version of Python
"""

from repro.explorer._access.detector import Access, Conflict, Detector
from repro.explorer._access.finalizers import TOO_LONG
from repro.explorer._access.findings import Findings
from repro.explorer._access.lifetimes import contest_drops, note_contested_access
from repro.explorer._access.lines import Source, tags_for
from repro.explorer._access.log_lines import note_handlers
from repro.explorer._access.loops import PATIENCE, patience_for
from repro.explorer._access.memory import WRITE
from repro.explorer._access.monitor import Monitor
from repro.explorer._access.sites import Site
from repro.explorer._access.step_races import next_branch

__all__ = [
    "PATIENCE",
    "TOO_LONG",
    "WRITE",
    "Access",
    "Conflict",
    "Detector",
    "Findings",
    "Monitor",
    "Site",
    "Source",
    "contest_drops",
    "next_branch",
    "note_contested_access",
    "note_handlers",
    "patience_for",
    "tags_for",
]
