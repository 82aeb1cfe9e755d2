"""Campaigns: many runs of a workload or a command, on real threads, each watched for a hang.

    taskgroup-stress --- a supervisor for each job --- the workload's process, or the user's command

`plans` says what to repeat, and `results` counts what happened. `run` starts and watches the
processes, `workload` is the code inside the workload's process, and `report` shows and stores the
results.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stress._campaign.plans import CommandPlan, Passthrough, Plan, WorkloadPlan
    from stress._campaign.report import (
        ReportFiles,
        check_file,
        load_report,
        progress,
        show_groups,
        show_report,
    )
    from stress._campaign.results import CampaignReport, CampaignResult
    from stress._campaign.run import (
        EvidenceFolder,
        Jobs,
        StopSignals,
        connect,
        new_report,
        run_campaigns,
        run_locally,
        run_on_cluster,
    )

__all__ = [
    "CampaignReport",
    "CampaignResult",
    "CommandPlan",
    "EvidenceFolder",
    "Jobs",
    "Passthrough",
    "Plan",
    "ReportFiles",
    "StopSignals",
    "WorkloadPlan",
    "check_file",
    "connect",
    "load_report",
    "new_report",
    "progress",
    "run_campaigns",
    "run_locally",
    "run_on_cluster",
    "show_groups",
    "show_report",
]


def __getattr__(name: str) -> object:
    # Loaded on first use: the workload's process starts anew after each hang, and needs none of it.
    if name in __all__:
        for part in ("plans", "results", "run", "report"):
            if name in vars(module := importlib.import_module(f"{__name__}.{part}")):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
