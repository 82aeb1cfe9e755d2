"""From dumps to hangs.

`processes` gives each thread's status. `waits` says who could end each wait, with `holders`
for locks. `findings` puts that in the wait-for graph and names each stuck set, in `advice`'s words.
"""

from stress._diagnosis.analysis.advice import awaited, describe, describe_running, names
from stress._diagnosis.analysis.findings import Hang, HangAnalysis
from stress._diagnosis.analysis.processes import AnyOf, DumpedProcess

__all__ = [
    "AnyOf",
    "DumpedProcess",
    "Hang",
    "HangAnalysis",
    "awaited",
    "describe",
    "describe_running",
    "names",
]
