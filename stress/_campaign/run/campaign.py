"""Running campaigns: from plans to a report."""

import contextlib
import platform
import sys
import time
from collections.abc import Callable, Generator, Sequence

from repro._support import InputError
from stress._campaign.plans import Incident, Plan, RunOutcome, WorkloadPlan
from stress._campaign.results import CampaignReport, CampaignResult
from stress._campaign.run.evidence_folder import EvidenceFolder
from stress._campaign.run.seeds import Seeds
from stress._campaign.run.signals import StopSignals

# Where seeds are run: `run_locally` or `run_on_cluster`.
Jobs = Callable[[Plan, Seeds, StopSignals], Generator[RunOutcome, None, None]]

# More copies of one hang would only fill the disk.
_EVIDENCE_PER_GROUP = 20


def new_report(plans: Sequence[Plan], seed: int, runs: int | None) -> CampaignReport:
    """The report of campaigns that have made no run yet."""
    campaigns = [CampaignResult(title=plan.title, settings=plan.settings()) for plan in plans]
    python = f"{platform.python_version()}{'t' if 't' in sys.abiflags else ''}"
    return CampaignReport(seed=seed, planned=runs, python=python, campaigns=campaigns)


def run_campaigns(
    report: CampaignReport,
    plans: Sequence[Plan],
    jobs: Jobs,
    signals: StopSignals,
    *,
    until_hang: bool,
    evidence: EvidenceFolder,
    show: Callable[[CampaignResult], object],
) -> None:
    """Give each plan in turn the same seeds, and count in `report` until a signal or an error."""
    for plan, campaign in zip(plans, report.campaigns, strict=True):
        seeds = Seeds(report.seed, report.planned)
        started = time.monotonic()
        try:
            with contextlib.closing(jobs(plan, seeds, signals)) as results:
                for result in results:
                    _count(result, plan, campaign, evidence)
                    campaign.seconds = round(time.monotonic() - started, 3)
                    show(campaign)
                    if until_hang and campaign.hangs:
                        report.stopped = "hang"
                        break
        except InputError as error:
            report.stopped, report.error = "error", str(error)
        if signals.stop:
            report.stopped, report.error = signals.stop.name, None
        if report.stopped not in (None, "hang"):
            break


def _count(
    result: RunOutcome, plan: Plan, campaign: CampaignResult, evidence: EvidenceFolder
) -> None:
    if not isinstance(result, Incident):
        campaign.runs += result
        return
    group = campaign.add(result, plan)
    if result.evidence is None or len(group.evidence) >= _EVIDENCE_PER_GROUP:
        return
    subject = plan.runtime if isinstance(plan, WorkloadPlan) else "exec"
    run = {"seed": result.seed, "repeat": plan.repeat(result.seed), **plan.settings()}
    found = {"diagnosis": result.diagnosis, "output": result.output, **result.evidence}
    if path := evidence.save(f"{result.kind}-{subject}-seed-{result.seed}", run | found):
        group.evidence.append(str(path))
