"""The workload that first hit the hang: a parallel IR verifier under a pass manager.

This is not public API. Users reach it through `taskgroup-repro verify` and `compile`. The names
below are only those that these commands, the table of workloads and the benchmark need.
"""

from repro.compiler._generator import generate
from repro.compiler._ir import File
from repro.compiler._jobs import prepare
from repro.compiler._passes import PassResult, run_passes
from repro.compiler._printer import print_file
from repro.compiler._reader import read
from repro.compiler._rematerialize import RematReport, rematerialize
from repro.compiler._source import Diagnostic, InvalidIR, Source, encode, escape
from repro.compiler._verifier import verify
from repro.compiler._watchdog import Starved, run_watched

__all__ = [
    "Diagnostic",
    "File",
    "InvalidIR",
    "PassResult",
    "RematReport",
    "Source",
    "Starved",
    "encode",
    "escape",
    "generate",
    "prepare",
    "print_file",
    "read",
    "rematerialize",
    "run_passes",
    "run_watched",
    "verify",
]
