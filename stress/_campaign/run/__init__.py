"""Running campaigns.

`campaign` deals seeds to supervisors, on this machine (`local`) or through Dask (`cluster`), and
counts what comes back. A `supervisor` is a process that makes one run at a time (`runners`),
decides whether it hangs (`detector`), and ends every process beneath it (`processes`).
"""

from stress._campaign.run.campaign import Jobs, new_report, run_campaigns
from stress._campaign.run.cluster import connect, run_on_cluster
from stress._campaign.run.evidence_folder import EvidenceFolder
from stress._campaign.run.local import run_locally
from stress._campaign.run.signals import StopSignals

__all__ = [
    "EvidenceFolder",
    "Jobs",
    "StopSignals",
    "connect",
    "new_report",
    "run_campaigns",
    "run_locally",
    "run_on_cluster",
]
