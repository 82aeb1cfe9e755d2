"""Names the cause of a hang.

Every source (`live`, `readers`) gives the same `model.Dump`. `stances` says what each thread is
doing, `causes` draws the conclusion, with `graph` where the probe saw the waits, and `report` puts
it in words. The conclusion depends on the dumps alone, so saved evidence gives the same answer.
"""

from stress._diagnosis.evidence import EVIDENCE_FORMAT, REPORT_FORMAT
from stress._diagnosis.leftovers import Leftovers
from stress._diagnosis.live import all_blocked, examine
from stress._diagnosis.report import Diagnosis, StuckSet

__all__ = [
    "EVIDENCE_FORMAT",
    "REPORT_FORMAT",
    "Diagnosis",
    "Leftovers",
    "StuckSet",
    "all_blocked",
    "examine",
]
