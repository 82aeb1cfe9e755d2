"""Conducting campaigns: from plans to a report."""

import contextlib
import platform
import sys
import time
from collections.abc import Callable, Generator, Sequence

from repro._support import InputError
from stress._campaign.files import EvidenceFolder
from stress._campaign.plans import Incident, Plan, Result, WorkloadPlan
from stress._campaign.results import Report, Tally
from stress._campaign.seeds import Seeds
from stress._campaign.wakeups import Wakeups

# Where seeds are run: `run_locally` or `run_on_cluster`.
Jobs = Callable[[Plan, Seeds, Wakeups], Generator[Result, None, None]]

# More copies of one hang would only fill the disk.
_EVIDENCE_PER_GROUP = 20


def conduct(
    plans: Sequence[Plan],
    jobs: Jobs,
    wakeups: Wakeups,
    *,
    seed: int,
    runs: int | None,
    until_hang: bool,
    evidence: EvidenceFolder,
    show: Callable[[Tally], object],
) -> Report:
    """Give each plan in turn the same seeds. A signal or an error ends it with what it has."""
    tallies = [Tally(title=plan.title, settings=plan.settings()) for plan in plans]
    python = f"{platform.python_version()}{'t' if 't' in sys.abiflags else ''}"
    report = Report(seed=seed, planned=runs, python=python, campaigns=tallies)
    for plan, tally in zip(plans, tallies, strict=True):
        started = time.monotonic()
        try:
            with contextlib.closing(jobs(plan, Seeds(seed, runs), wakeups)) as results:
                for result in results:
                    _count(result, plan, tally, evidence)
                    tally.seconds = round(time.monotonic() - started, 3)
                    show(tally)
                    if until_hang and tally.hangs:
                        report.stopped = "hang"
                        break
        except InputError as error:
            report.stopped, report.error = "error", str(error)
        if wakeups.stop:
            report.stopped, report.error = wakeups.stop.name, None
        if report.stopped not in (None, "hang"):
            break
    return report


def _count(result: Result, plan: Plan, tally: Tally, evidence: EvidenceFolder) -> None:
    if not isinstance(result, Incident):
        tally.runs += result
        return
    group = tally.add(result, plan)
    if result.evidence is None or len(group.evidence) >= _EVIDENCE_PER_GROUP:
        return
    subject = plan.runtime if isinstance(plan, WorkloadPlan) else "exec"
    run = {"seed": result.seed, "repeat": plan.repeat(result.seed), **plan.settings()}
    found = {"diagnosis": result.diagnosis, "output": result.output, **result.evidence}
    if path := evidence.save(f"{result.kind}-{subject}-seed-{result.seed}", run | found):
        group.evidence.append(str(path))
