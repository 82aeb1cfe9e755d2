"""The report of a campaign: counting runs, grouping incidents, and the stored form."""

import bisect
import dataclasses
from dataclasses import dataclass, field
from typing import Any

from stress._campaign.plans import Incident, Kind, Plan
from stress._campaign.rate import interval
from stress._diagnosis import REPORT_FORMAT

FORMAT = REPORT_FORMAT
VERSION = 1

_SEEDS_KEPT = 1000


@dataclass(kw_only=True)
class IncidentGroup:
    """Equal incidents. The lowest seed stands for all, so the order of arrival does not matter."""

    kind: Kind
    signature: str
    count: int = 0
    seeds: list[int] = field(default_factory=list)  # The lowest ones, in order.
    summary: str = ""
    detail: str = ""
    output: str = ""
    status: int | None = None
    diagnosis: dict[str, Any] | None = None
    repeat: str = ""
    evidence: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class CampaignResult:
    """The runs of one runtime, or of one command."""

    title: str
    settings: dict[str, Any]
    runs: int = 0
    seconds: float = 0.0
    groups: list[IncidentGroup] = field(default_factory=list)  # Hangs first, then by lowest seed.

    def count(self, *kinds: Kind) -> int:
        return sum(group.count for group in self.groups if group.kind in kinds)

    @property
    def hangs(self) -> int:
        return self.count("hang")

    @property
    def failures(self) -> int:
        return self.count("failure", "timeout")

    def add(self, incident: Incident, plan: Plan) -> IncidentGroup:
        key = (incident.kind, incident.signature)
        group = next((each for each in self.groups if (each.kind, each.signature) == key), None)
        if group is None:
            group = IncidentGroup(kind=incident.kind, signature=incident.signature)
            self.groups.append(group)
        self.runs += 1
        group.count += 1
        bisect.insort(group.seeds, incident.seed)
        del group.seeds[_SEEDS_KEPT:]
        if group.seeds[0] == incident.seed:
            group.summary, group.detail = incident.summary, incident.detail
            group.output, group.status = incident.output, incident.status
            group.diagnosis, group.repeat = incident.diagnosis, plan.repeat(incident.seed)
            self.groups.sort(key=lambda each: (each.kind != "hang", each.seeds[0]))
        return group


@dataclass(kw_only=True)
class CampaignReport:
    seed: int
    planned: int | None  # Runs asked for, of each campaign. None: until a hang.
    python: str
    campaigns: list[CampaignResult]
    stopped: str | None = None  # Why it ended early: "hang", "error", or the name of a signal.
    error: str | None = None

    @property
    def clean(self) -> bool:
        return not any(campaign.groups for campaign in self.campaigns)

    def to_json(self) -> dict[str, Any]:
        document = dataclasses.asdict(self)
        campaigns = [
            {**_counts([campaign]), **stored, **_rate(campaign)}
            for campaign, stored in zip(self.campaigns, document.pop("campaigns"), strict=True)
        ]
        head = {"format": FORMAT, "version": VERSION}
        return {**head, **_counts(self.campaigns), **document, "campaigns": campaigns}


def _counts(campaigns: list[CampaignResult]) -> dict[str, int]:
    return {
        "runs": sum(campaign.runs for campaign in campaigns),
        "hangs": sum(campaign.hangs for campaign in campaigns),
        "failures": sum(campaign.failures for campaign in campaigns),
        "timeouts": sum(campaign.count("timeout") for campaign in campaigns),
    }


def _rate(campaign: CampaignResult) -> dict[str, Any]:
    return {
        "hang_rate": campaign.hangs / campaign.runs if campaign.runs else None,
        "hang_rate_interval": list(interval(campaign.hangs, campaign.runs)),
    }
