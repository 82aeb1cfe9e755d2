"""The workload that first hit the hang: a parallel IR verifier under a pass manager.

It is reached through `taskgroup-repro verify` and `compile`, and has no Python interface.
"""

from repro.compiler._generator import generate
from repro.compiler._ir import File
from repro.compiler._jobs import prepare
from repro.compiler._passes import Ran, run_passes
from repro.compiler._pressure import occupancy
from repro.compiler._printer import print_file
from repro.compiler._reader import read
from repro.compiler._rematerialize import Report, rematerialize
from repro.compiler._source import Diagnostic, InvalidIR, Source, encode, printable
from repro.compiler._verifier import verify
from repro.compiler._watchdog import Starved, run_watched

__all__ = [
    "Diagnostic",
    "File",
    "InvalidIR",
    "Ran",
    "Report",
    "Source",
    "Starved",
    "encode",
    "generate",
    "occupancy",
    "prepare",
    "print_file",
    "printable",
    "read",
    "rematerialize",
    "run_passes",
    "run_watched",
    "verify",
]
