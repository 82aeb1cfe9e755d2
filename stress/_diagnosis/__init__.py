"""Names the cause of a hang.

Every source of stacks (`live`, `readers`) gives the same `model.Dump`, to which `source` adds what
the program's files say. `python_status` and `native` say what each thread waits for and holds.
`analysis` builds the wait-for graph and names its stuck sets, and `report` puts them in words.
"""

from stress._diagnosis.api import diagnose
from stress._diagnosis.details import DetailedDiagnosis, StuckSet
from stress._diagnosis.evidence import EVIDENCE_FORMAT, REPORT_FORMAT
from stress._diagnosis.leftovers import Leftovers
from stress._diagnosis.live import examine
from stress._diagnosis.readers import MAX_MEGABYTES
from stress._diagnosis.report import Diagnosis, HangFinding, SourceLine
from stress._diagnosis.watchdog import Watchdog, watch

__all__ = [
    "EVIDENCE_FORMAT",
    "MAX_MEGABYTES",
    "REPORT_FORMAT",
    "DetailedDiagnosis",
    "Diagnosis",
    "HangFinding",
    "Leftovers",
    "SourceLine",
    "StuckSet",
    "Watchdog",
    "diagnose",
    "examine",
    "watch",
]
