"""The report of a campaign: counting runs, grouping incidents, and the stored form."""

import bisect
import dataclasses
from dataclasses import dataclass, field
from typing import Any

from stress._campaign.plans import Incident, Kind, Plan
from stress._campaign.rate import interval
from stress._diagnosis.evidence import REPORT_FORMAT

FORMAT = REPORT_FORMAT
VERSION = 1

_SEEDS_KEPT = 1000


@dataclass(kw_only=True)
class Group:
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
class Tally:
    """The runs of one runtime, or of one command."""

    title: str
    settings: dict[str, Any]
    runs: int = 0
    seconds: float = 0.0
    groups: list[Group] = field(default_factory=list)  # Hangs first, then by lowest seed.

    def count(self, *kinds: Kind) -> int:
        return sum(group.count for group in self.groups if group.kind in kinds)

    @property
    def hangs(self) -> int:
        return self.count("hang")

    @property
    def failures(self) -> int:
        return self.count("failure", "timeout")

    def add(self, incident: Incident, plan: Plan) -> Group:
        key = (incident.kind, incident.signature)
        group = next((each for each in self.groups if (each.kind, each.signature) == key), None)
        if group is None:
            group = Group(kind=incident.kind, signature=incident.signature)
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
class Report:
    seed: int
    planned: int | None  # Runs asked for, of each campaign. None: until a hang.
    python: str
    campaigns: list[Tally]
    stopped: str | None = None  # Why it ended early: "hang", "error", or the name of a signal.
    error: str | None = None

    @property
    def clean(self) -> bool:
        return not any(tally.groups for tally in self.campaigns)

    def to_json(self) -> dict[str, Any]:
        document = dataclasses.asdict(self)
        campaigns = [
            {**_counts([tally]), **stored, **_rate(tally)}
            for tally, stored in zip(self.campaigns, document.pop("campaigns"), strict=True)
        ]
        head = {"format": FORMAT, "version": VERSION}
        return {**head, **_counts(self.campaigns), **document, "campaigns": campaigns}


def _counts(tallies: list[Tally]) -> dict[str, int]:
    return {
        "runs": sum(tally.runs for tally in tallies),
        "hangs": sum(tally.hangs for tally in tallies),
        "failures": sum(tally.failures for tally in tallies),
        "timeouts": sum(tally.count("timeout") for tally in tallies),
    }


def _rate(tally: Tally) -> dict[str, Any]:
    return {
        "hang_rate": tally.hangs / tally.runs if tally.runs else None,
        "hang_rate_interval": list(interval(tally.hangs, tally.runs)),
    }
